"""Known bad runs get their finding, and sound ones don't."""

import numpy as np
import pytest
from scipy import special, stats

from hastings_sampler.diagnostics import probe_proposal
from hastings_sampler.rounds import Until
from tests.sampler.diagnostics.runs import autoregression, findings, random_walk, summarise, with_rejections

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:hastings_sampler")

SOUND = autoregression(0, (4, 1000, 1), 0.3)
# x^(-5/2) exp(-2/x), which has no variance.
NO_VARIANCE = stats.invgamma(1.5, scale=2)


def normal(x):
    return -(x**2) / 2


@pytest.mark.parametrize(
    ("shape", "correlation", "runs"),
    [
        ((1, 5000, 1), 0.6, 100),
        ((8, 500, 1), 0.6, 100),
        ((8, 250, 1000), 0.3, 3),
        ((4, 1000, 300), 0.6, 3),
        ((1024, 100, 1), 0.8, 10),
        ((256, 20, 30), 0.3, 10),
    ],
)
def test_sound_runs_pass(shape, correlation, runs):
    failures = sum(not summarise(autoregression(seed, shape, correlation))["passed"] for seed in range(runs))
    assert failures <= 0.05 * runs


def test_until_sets_the_limits():
    summary = summarise(SOUND)
    assert findings(SOUND, until=Until(summary["ess"], summary["rhat"])) == {}
    assert set(findings(SOUND, until=Until(summary["ess"] + 1, 1.01))) == {"low_ess"}
    assert set(findings(SOUND, until=Until(10, summary["rhat"] - 1e-6))) == {"not_converged"}


@pytest.mark.parametrize(("scale", "advice"), [(0.01, "too small"), (300, "too large")])
def test_a_badly_scaled_walk_is_told_which_way_to_go(scale, advice):
    draws, known = random_walk(normal, [-1, 0, 1, 2], scale, 3000)
    assert advice in findings(draws, **known)["low_ess"]


def test_a_well_scaled_walk_has_no_findings():
    draws, known = random_walk(normal, [-1, 0, 1, 2], 2.4, 3000)
    assert findings(draws, **known) == {}


def test_a_walk_that_never_moves_is_stuck():
    draws, known = random_walk(normal, [0] * 4, 1e9, 500)
    assert "too large" in findings(draws, **known)["stuck_chain"]
    assert "x0" in findings(np.ones((4, 500, 1)), acceptance_rates=[1] * 4, steps=500)["stuck_chain"]


def test_one_stuck_chain_among_many_is_named():
    draws = autoregression(1, (500, 300, 1), 0.3)
    draws[123] = 0.5
    rates = np.where(np.arange(500) == 123, 0, 0.4).tolist()
    assert "Chain 123 " in findings(draws, acceptance_rates=rates, steps=300)["stuck_chain"]
    assert "stuck_chain" not in findings(draws, acceptance_rates=rates, steps=10)


def test_an_improper_target_does_not_converge():
    draws, known = random_walk(np.zeros_like, [0] * 8, 1, 3000)
    assert "finite integral" in findings(draws, **known)["not_converged"]


@pytest.mark.parametrize(("chains", "length"), [(2, 2000), (8, 500), (64, 100), (1024, 40)])
@pytest.mark.parametrize("fault", ["modes", "scales", "drift"])
def test_one_bad_column_among_many_is_named(chains, length, fault):
    draws = autoregression(1, (chains, length, 25), 0.3)
    if fault == "modes":
        draws[::8, :, 7] += 6
    elif fault == "scales":
        draws[::2, :, 7] *= 5
    else:
        draws[:, :, 7] += np.linspace(2, 0, length)
    assert "about x7:" in findings(draws)["not_converged"]


def test_a_rare_or_constant_outcome_is_not_low_ess():
    draws = np.concatenate([SOUND > 2.2, SOUND > -2.2, SOUND > 99], axis=2).astype(float)
    assert findings(draws, discrete=[True] * 3) == {}


@pytest.mark.parametrize(
    ("transform", "heavy"),
    [
        (NO_VARIANCE.ppf, True),
        (lambda level: -NO_VARIANCE.ppf(level), True),
        (stats.cauchy.ppf, True),
        (stats.expon.ppf, False),
        (stats.gamma(2.43).ppf, False),
        (stats.gamma(0.5).ppf, False),
        (stats.norm.ppf, False),
        (stats.geom(0.2).ppf, False),
        (lambda level: stats.norm.ppf(level) + 30 * (level > 0.9), False),
    ],
)
def test_heavy_tails(transform, heavy):
    values = transform(special.ndtr(autoregression(1, (8, 1500, 10), 0)))
    runs = (with_rejections(seed, values[:, :, seed, None], 0.3) for seed in range(10))
    assert sum(("heavy_tails" in findings(draws)) == heavy for draws in runs) >= 9


def test_a_walk_shows_a_heavy_tail():
    draws, known = random_walk(lambda x: -np.log1p(x**2), [-1, 0, 1, 2] * 2, 5, 10_000)
    assert "heavy_tails" in findings(draws, **known)


def probe(target, proposal, seed):
    points = proposal.rvs(4096, random_state=seed).reshape(4096, -1).astype(float)
    discrete = hasattr(target, "logpmf")

    def log_density(distribution):
        function = distribution.logpmf if discrete else distribution.logpdf
        return lambda points: function(points).reshape(-1) + 123

    return probe_proposal(points, log_density(target), log_density(proposal), [discrete] * points.shape[1])


def gaussian(sd):
    return stats.multivariate_normal(np.zeros(len(sd)), np.square(sd))


@pytest.mark.parametrize(
    ("target", "proposal", "expected"),
    [
        (NO_VARIANCE, stats.chi2(5), {"light_tailed_proposal"}),
        (stats.cauchy(), stats.norm(0, 3), {"light_tailed_proposal"}),
        (stats.norm(), stats.norm(0, 0.5), {"light_tailed_proposal"}),
        (stats.gamma(0.5), stats.gamma(3), {"light_tailed_proposal"}),
        (stats.beta(0.2, 1), stats.uniform(), {"light_tailed_proposal"}),
        (stats.geom(0.1), stats.poisson(8), {"light_tailed_proposal"}),
        (gaussian([3] + [1] * 9), gaussian([1.2] * 10), {"light_tailed_proposal"}),
        (NO_VARIANCE, stats.uniform(0, 100), {"proposal_truncates_target"}),
        (stats.poisson(4), stats.randint(1, 40), {"proposal_truncates_target"}),
        (NO_VARIANCE, stats.halfcauchy(scale=50), set()),
        (stats.norm(3, 0.01), stats.norm(0, 10), set()),
        (stats.cauchy(3, 0.1), stats.cauchy(0, 10), set()),
        (stats.gamma(2.43), stats.gamma(2), set()),
        (stats.chi2(5), stats.expon(scale=5), set()),
        (stats.t(5), stats.t(3, scale=2), set()),
        (stats.binom(20, 0.3), stats.randint(0, 21), set()),
        (stats.poisson(6), stats.poisson(7), set()),
        (stats.norm(), stats.norm(), set()),
        (gaussian([1] * 10), gaussian([2] * 10), set()),
        (gaussian([1] * 30), gaussian([1.3] * 30), set()),
    ],
)
def test_independence_proposals(target, proposal, expected):
    for seed in range(5):
        assert set(findings(SOUND, **vars(probe(target, proposal, seed)))) == expected, seed


@pytest.mark.parametrize(
    ("known", "code", "passed"),
    [
        ({"identical_starts": True}, "identical_starts", True),
        ({"modes": 2}, "several_modes", True),
        ({"nan_densities": 3}, "nan_density", True),
        ({"divergences": 40, "steps": 1000}, "divergences", False),
        ({"divergences": 6, "steps": 1000}, None, True),
        ({"weight_shape": 0.9}, "light_tailed_proposal", False),
        ({"truncation": "it stops at 100"}, "proposal_truncates_target", False),
    ],
)
def test_what_the_engine_saw_is_reported(known, code, passed):
    summary = summarise(SOUND, **known)
    assert [finding["code"] for finding in summary["findings"]] == ([code] if code else [])
    assert summary["passed"] == passed
