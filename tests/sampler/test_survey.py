"""Modes far from any start, tails without an integral, and poles: each is sampled rightly or fails loudly."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.generated.trials import generate
from hastings_sampler import SamplingError, SpecError, sample
from tests.sampler.harness import assert_follows

RNG = np.random.default_rng(5)
TIMES = np.sort(RNG.uniform(0, 900, 50))
SIGNAL = RNG.normal(size=1300)
COUNTS = RNG.negative_binomial(2, 0.25, 40)
WALK = {"kind": "gaussian", "scale": 2}


def target(text, form="model", data=None, **variables):
    declared = [{"name": name, **fields} for name, fields in (variables or {"x": {}}).items()]
    return {"variables": declared, form: text, "data": data or {}}


def run(target, **spec):
    return sample({"target": target, "seed": 1, "until": {"max_seconds": 20}} | spec)


def failure(target, **spec):
    with pytest.raises(SamplingError) as caught:
        run(target, **spec)
    return caught.value


POSITIVE = {"lower": 0}
WAVE = {"t": TIMES, "y": 3 * np.sin(2 * np.pi * TIMES / 2.71 + 1) + RNG.normal(size=50)}
NEEDLES = {
    "a period": (
        target(
            "a ~ normal(0, 5); b ~ normal(0, 5); y ~ normal(a*sin(2*pi*t/P) + b*cos(2*pi*t/P), 1)",
            data=WAVE,
            P={"lower": 0.5, "upper": 400},
            a={},
            b={},
        ),
        2.71,
    ),
    "a frequency and its phase": (
        target(
            "w ~ half_normal(10); y ~ normal(3*sin(w*t + phase), 1)",
            data=WAVE,
            w=POSITIVE,
            phase={"type": "angle"},
        ),
        2 * np.pi / 2.71,
    ),
    "a lag": (
        target(
            "y ~ normal(s[k + arange(80)], 1)",
            data={"s": SIGNAL, "y": SIGNAL[777:857] + RNG.normal(size=80)},
            k={"type": "integer", "lower": 0, "upper": 1199},
        ),
        777,
    ),
    "a lag beside many reals": (
        target(
            "z ~ normal(0, 1); y ~ normal(s[k + arange(80)], 1)",
            data={"s": SIGNAL, "y": SIGNAL[777:857] + RNG.normal(size=80)},
            k={"type": "integer", "lower": 0, "upper": 1199},
            z={"shape": [14]},
        ),
        777,
    ),
    "a hierarchy far from zero": (
        target(
            "mu ~ normal(4e8, 1); tau ~ half_normal(0.01); z ~ normal(mu, tau); y ~ normal(z, 0.01)",
            data={"y": 4e8 + RNG.normal(0, 0.01, 7)},
            mu={},
            tau=POSITIVE,
            z={"shape": [7]},
        ),
        4e8,
    ),
}


@pytest.mark.parametrize("name", NEEDLES)
def test_a_narrow_mode_is_found(name):
    spec, truth = NEEDLES[name]
    np.testing.assert_allclose(run(spec).samples[..., 0], truth, rtol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "normal_pdf(x, 7e4, 5) * normal_pdf(y, -2e4, 5) + 3 * normal_pdf(x, 9e4, 50) * normal_pdf(y, 6e4, 1)",
        "normal_pdf(x, 0, 1) * normal_pdf(y, 0, 1) + 3 * normal_pdf(x, 9e4, 0.001) * normal_pdf(y, 0, 1)",
    ],
)
def test_far_modes_get_their_shares(text):
    result = run(target(text, "density", x={}, y={}), until={"ess": 20_000})
    assert_follows(1.0 * (result.samples[..., 0] > 8e4), stats.bernoulli(0.75))


def test_a_slab_is_found_round_a_spike_of_any_width():
    result = run(target("normal_pdf(x, 0, 1e-18) + normal_pdf(x, 0, 0.2)", "density"), until={"ess": 20_000})
    assert_follows(1.0 * (abs(result.samples[..., 0]) > 1e-9), stats.bernoulli(0.5))


def test_clusters_of_unequal_size_are_each_given_a_component():
    means = [-20, -8, 5, 16, 30]
    y = np.concatenate(
        [RNG.normal(mean, 1, size) for mean, size in zip(means, [12, 70, 15, 50, 30], strict=True)]
    )
    result = run({"name": "normal_mixture", "params": {"y": y.tolist(), "components": 5}})
    np.testing.assert_allclose(np.median(result.samples[..., 5:10], axis=(0, 1)), means, atol=1)


@pytest.mark.parametrize(
    ("spec", "proposal"),
    [
        (target("normal_pdf(x, 0, 1) + 0.05 * normal_pdf(x, -400, 0.01)", "density"), WALK),
        (target("normal_pdf(x, 0, 1) + normal_pdf(x, 0, 1e18)", "density"), WALK),
        (
            target("prod(normal_pdf(x, 0, 1)) + prod(normal_pdf(x, 40, 3))", "density", x={"shape": [6]}),
            {"kind": "hmc"},
        ),
        (
            target(
                "target += log(poisson_pdf(k, 3) + poisson_pdf(k, 900)); z ~ normal(0, 1)",
                k={"type": "integer", "lower": 0},
                z={"shape": [13]},
            ),
            {"kind": "componentwise"},
        ),
    ],
)
def test_a_proposal_that_runs_as_written_fails_if_it_misses_a_mode(spec, proposal):
    error = failure(spec, proposal=proposal)
    assert (error.code, error.result.findings[0]["code"]) == ("checks_failed", "missed_mass")


@pytest.mark.parametrize(
    "text",
    [
        "normal_pdf(x, 0, 1) + normal_pdf(x, 6, 1)",
        "normal_pdf(x, 0, 1) + 1e-5 * normal_pdf(x, 60, 1)",
        "exp(-x^2 / 8) * (1.1 + sin(9 * x))",
        "exp(-abs(x)) * abs(x)^-0.3",
    ],
)
def test_modes_that_are_reached_or_light_fail_nothing(text):
    assert run(target(text, "density"), proposal={"kind": "gaussian", "scale": 4}).passed


IMPROPER = {
    "k goes to infinity": target(
        "y ~ negative_binomial(mean=m, size=k)", data={"y": COUNTS}, k=POSITIVE, m=POSITIVE
    ),
    "size goes to infinity": target(
        "target += -log(size); y ~ negative_binomial(mean=6, size=size)", data={"y": COUNTS}, size=POSITIVE
    ),
    "lk goes to infinity": target("y ~ negative_binomial(mean=6, size=exp(lk))", data={"y": COUNTS}, lk={}),
    "tau goes to 0": target(
        "target += -log(tau); z ~ normal(0, tau); y ~ normal(z, 1)",
        data={"y": RNG.normal(0, 4, 10)},
        tau=POSITIVE,
        z={"shape": [10]},
    ),
    "p goes to 1": target(
        "(exp(-200 * (p - 0.3)^2) + 1e-30 / (1 - p))", "density", p={"lower": 0, "upper": 1}
    ),
    "a goes to infinity": target(
        "k ~ beta_binomial(20, a, b)",
        data={"k": RNG.binomial(20, RNG.beta(2, 3, 30))},
        a=POSITIVE,
        b=POSITIVE,
    ),
}


@pytest.mark.parametrize("words", IMPROPER)
def test_a_plateau_or_pole_in_a_tail_is_found_and_named(words):
    error = failure(IMPROPER[words])
    assert error.code == "improper_target"
    assert words in error.message


@pytest.mark.parametrize(
    "prior",
    ["k ~ gamma(0.001, rate=0.001)", "k ~ half_cauchy(5)", "k ~ lognormal(0, 30)", "require k < 1e4"],
)
def test_a_vague_prior_makes_a_plateau_proper(prior):
    text = f"{prior}; y ~ negative_binomial(mean=6, size=k)"
    assert run(target(text, data={"y": COUNTS}, k=POSITIVE)).passed


@pytest.mark.parametrize(
    "params",
    [
        {"name": "gamma", "params": {"shape": 0.001, "rate": 1}},
        {"name": "beta", "params": {"a": 2, "b": 0.01}},
    ],
)
def test_a_proper_target_that_floats_cannot_hold_fails_but_is_not_called_improper(params):
    assert failure(params).code == "precision_not_reached"


def test_a_strong_pole_inside_the_support_fails_and_is_named():
    error = failure(target("abs(x - 2)^-0.85 * exp(-x^2 / 4)", "density"))
    assert error.code == "checks_failed"
    assert "pole at x = 2," in error.message


def test_a_pole_far_from_the_mass_ends_nothing():
    result = run(
        target("where(x > 150, inf, -x^2 / 2)", "log_density"), start=list(np.linspace(-149, 149, 8))
    )
    assert_follows(result.samples[..., 0], stats.norm())


@pytest.mark.parametrize(
    ("spec", "draw", "words"),
    [
        (
            target("x ~ poisson(4)", x={"type": "integer", "lower": 0}),
            "current + 3 * discrete_uniform_rng(-2, 2)",
            "never leads",
        ),
        (
            target("x ~ poisson(4)", x={"type": "integer", "lower": 0, "shape": [2]}),
            "current + 2 * bernoulli_rng(0.5, size=2) - 1",
            "never leads",
        ),
        (target("x ~ normal(2, 1)"), "abs(current + normal_rng(0, 1))", "across 0"),
        (target("x ~ normal(2, 1)"), "3 + (current - 3) * exp(normal_rng(0, 1))", "across 3"),
    ],
)
def test_a_draw_that_cannot_reach_all_of_the_target_is_refused(spec, draw, words):
    with pytest.raises(SpecError, match=words):
        run(spec, proposal={"kind": "custom", "draw": draw, "symmetric": True})


@pytest.mark.parametrize("chance", ["exp(-exp(x / 3))", "100 * exp(-x) / (1 + exp(-x))"])
def test_a_derived_probability_has_a_mean_however_long_its_tail(chance):
    spec = {"target": {"name": "normal", "params": {"mean": 12, "sd": 4}}, "draws": 2000, "seed": 1}
    assert not sample(spec | {"derived": {"chance": chance}}).findings


@pytest.mark.parametrize(("lost", "codes"), [(0, []), (0.05, ["missed_mass"])])
def test_draws_that_lack_a_funnels_neck_fail(lost, codes):
    """`lost` is the share of sound draws, those with the least scale, that give way to others."""
    result = sample({"target": generate(31073).spec["target"], "seed": 1, "draws": 2000, "thin": 4})
    draws = result.samples
    in_neck = draws[..., 1] < np.quantile(draws[..., 1], lost)
    draws[in_neck] = np.random.default_rng(0).choice(draws[~in_neck], in_neck.sum())
    assert [finding["code"] for finding in result.findings] == codes
    assert all("Hardly any draws have s below" in finding["message"] for finding in result.findings)
