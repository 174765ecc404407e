"""Known bad jobs get their finding from `sample()`, with the engine's own evidence."""

import pytest

from hastings_sampler import sample

NORMAL = {"name": "normal"}
NO_VARIANCE = {"variables": [{"name": "x", "lower": 0}], "density": "x^(-5/2) * exp(-2 / x)"}
TWO_MODES = {"density": "normal_pdf(x, -20, 1) + normal_pdf(x, 20, 1)"}


def walk(scale):
    return {"kind": "gaussian", "scale": scale}


def independent(name, **params):
    return {"kind": "distribution", "name": name, "params": params}


@pytest.mark.parametrize(
    ("target", "proposal", "start", "code", "words"),
    [
        (NORMAL, walk(0.003), [-1, 0, 1, 2], "not_converged", "too small"),
        (NORMAL, walk(3000), [-1, 0, 1, 2], "low_ess", "too large"),
        (NORMAL, walk(1e12), [-1, 0, 1, 2], "stuck_chain", "too large"),
        (TWO_MODES, walk(2), [-20, -20, 20, 20], "not_converged", "modes"),
        ({"log_density": "0 * x"}, walk(1), [-1, 0, 1, 2], "not_converged", "finite integral"),
        (NO_VARIANCE, independent("chi_squared", df=5), 1, "light_tailed_proposal", "heavier"),
        (NO_VARIANCE, independent("uniform", low=0, high=100), 1, "proposal_truncates_target", "cover"),
    ],
)
def test_a_bad_job_fails_and_says_why(target, proposal, start, code, words):
    result = sample({"target": target, "proposal": proposal, "start": start, "draws": 10_000, "seed": 1})
    assert not result.passed
    assert words in {finding["code"]: finding["message"] for finding in result.findings}[code]


@pytest.mark.parametrize(
    ("spec", "codes"),
    [
        ({"target": NO_VARIANCE}, ["heavy_tails"]),
        ({"target": NORMAL, "proposal": independent("normal", sd=30)}, []),
        ({"target": NORMAL, "proposal": walk(2), "start": 0}, ["identical_starts"]),
        ({"target": {"log_density": "log(x) - x"}, "proposal": walk(3)}, ["nan_density"]),
    ],
)
def test_a_sound_job_passes(spec, codes):
    result = sample(spec | {"draws": 10_000, "seed": 1})
    assert result.passed
    assert [finding["code"] for finding in result.findings] == codes


@pytest.mark.parametrize("draws", [2000, 300_000], ids=["exact", "streamed"])
@pytest.mark.parametrize(
    ("variable", "model", "lost"),
    [
        ({"lower": 0, "upper": 1}, "x ~ beta(2, 0.12)", True),
        ({}, "x ~ beta(2, 0.12)", True),
        ({"lower": 5}, "x - 5 ~ gamma(0.13, rate=1)", True),
        ({"lower": 0, "upper": 1}, "x ~ beta(0.12, 2)", False),
        ({"lower": 0, "upper": 1}, "x ~ beta(0.5, 0.5)", False),
        ({"lower": 0, "type": "integer"}, "x ~ poisson(0.5)", False),
    ],
)
def test_mass_that_floats_cannot_show_fails_a_job(variable, model, lost, draws):
    target = {"variables": [{"name": "x", **variable}], "model": model}
    result = sample({"target": target, "draws": draws, "seed": 1})
    assert ("mass_at_bound" in [finding["code"] for finding in result.findings]) == lost
    assert result.passed != lost
