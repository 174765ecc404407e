"""Non-centred coordinates, offsets and multipliers leave the target as it is, however small the scale."""

import numpy as np
import pytest
from scipy import special, stats

from hastings_sampler import graph
from hastings_sampler.density.transforms import Unconstrained
from hastings_sampler.structure.latents import centrings
from hastings_sampler.targets import build_target
from hastings_sampler.targets.spec import TargetSpec
from tests.sampler.harness import Case, Tabulated, check

DATA = {"g": [0, 1, 1, 0], "u": [0.3, -1.1, 0.7, 2.9], "y": [3.1, -0.4, 1.7, 5.2]}
HAND = "target += -4 * log(s) - "
# Each has x drawn about something that m decides, at the scale s.
MODELS = {
    "plain": "x ~ normal(m[0], s)",
    "known location": "x ~ normal(1000, s)",
    "function": "target += normal_logpdf(x, m[0], s)",
    "groups": "target += normal_logpdf(x, m[g], s)",
    "regression": "target += normal_logpdf(x, m[0] + m[1] * u, s)",
    "curve": "target += student_t_logpdf(x, 4, exp(m[0] * u / 7), s)",
    "laplace": "target += laplace_logpdf(x, m[0], s)",
    "logistic": "target += logistic_logpdf(x, m[0], s)",
    "loop": "for i in range(4) { x[i] ~ normal(m[g[i]], s) }",
    "with data": "target += normal_logpdf(x, m[0], s); y ~ normal(x, 2)",
    "by mask": "target += where(g == 0, normal_logpdf(x, m[0], s), normal_logpdf(x, m[1], 2 * s))",
    "in parts": "target += normal_logpdf(x, m[0], s)[:2] + normal_logpdf(x[2:], m[1], 2 * s)",
    "term by term": HAND + "sum(((x - m[0] - m[1] * u) / s)^2) / 2",
    "backwards": HAND + "sum(((m[0] - x) / s)^2) / 2",
    "scaled first": HAND + "sum((x / s - m[0] / s)^2) / 2",
    "series": "x[0] ~ normal(m[0], s); x[1:] ~ normal(m[0] + 0.9 * (x[:-1] - m[0]), s)",
    "walk": "x[0] ~ normal(m[0], s); x[1:] ~ normal(x[:-1], s)",
    "nested": "x[:2] ~ normal(m[0], sqrt(s)); x[2:] ~ normal(x[:2], s)",
    "lognormal": "x ~ lognormal(m[0], s)",
}
DECLARED = {
    "wide bounds": ("x ~ normal(m[0], s)", {"lower": -1000, "upper": 1000}),
    "positive": ("x ~ normal(m[0], s)", {"lower": 0}),
    "half": ("x ~ normal(0, s)", {"lower": 0}),
    "above a variable": ("x ~ normal(m[0], s)", {"lower": "m[0] - 1"}),
    "log odds": (
        "target += normal_logpdf(logit(x), m[0], s) - log(x * (1 - x))",
        {"lower": 0, "upper": 1},
    ),
    "offset": ("x ~ normal(m[g], s)", {"offset": "m[g]", "multiplier": "s"}),
    "offset in a loop": (
        "t = 0; for i in range(4) { t = t / 2 + 1; target += t + normal_logpdf(x[i], m[g[i]], s) }",
        {"offset": "m[g]", "multiplier": "s"},
    ),
}


def hierarchy(model, **fields):
    variables = [
        {"name": "s", "lower": 0},
        {"name": "m", "shape": [2]},
        {"name": "x", "shape": [4], **fields},
    ]
    return {"variables": variables, "data": DATA, "model": model}


def far_down(fields, log_scales, location=3.7):
    """The density of the free coordinates, less the Jacobian of s, and its gradient."""
    target = build_target(TargetSpec.model_validate(fields))
    space, free = Unconstrained(target, max(centrings(target), key=len)), graph.placeholder("free", (7,))
    point = space.point(free)
    outputs = {"density": point["log_density"] - free[0], "back": space.unconstrain(point["position"])}
    [outputs["gradient"]] = graph.gradient(outputs["density"], [free])
    points = [[log_scale, location, 1.3, 0.4, -1.2, 0.8, 2.1] for log_scale in log_scales]
    return graph.evaluate(outputs, {"free": np.array(points)})


@pytest.mark.parametrize("name", [*MODELS, *DECLARED])
def test_the_density_and_its_gradient_level_off_as_the_scale_vanishes(name):
    model, fields = DECLARED.get(name) or (MODELS[name], {})
    found = far_down(hierarchy(model, **fields), [-18, -30, -36, -40, -92, -300, -700])
    np.testing.assert_allclose(found["density"], found["density"][0], atol=1e-5)
    np.testing.assert_allclose(found["gradient"][:-1] - found["gradient"][0], 0, atol=1e-5)
    assert abs(found["back"][:, 3:]).max() < 10


@pytest.mark.parametrize("square", ["sum((x - m[0])^2) / s^2", "(x - m[0]) @ (x - m[0]) * s^-2"])
def test_so_does_a_square_that_is_scaled_afterwards_while_floats_hold_it(square):
    found = far_down(hierarchy(f"{HAND}{square} / 2"), [0, -40, -300])
    np.testing.assert_allclose(found["density"], -(0.4**2 + 1.2**2 + 0.8**2 + 2.1**2) / 2)


STAN = {
    "rows": ("vector[2]", "for (j in 1:2) x[j] ~ normal(m, s);"),
    "factor": ("vector[2]", "x ~ multi_normal_cholesky(m, s * [[1, 0], [0.6, 0.8]]);"),
    "scalars": (
        "vector<lower=0>[2]",
        "for (j in 1:2) for (k in 1:2) target += cauchy_lpdf(x[j, k] | m[k], s);",
    ),
    "offset": ("vector<offset=m, multiplier=s>[2]", "for (j in 1:2) x[j] ~ normal(m, s);"),
}


@pytest.mark.parametrize("name", STAN)
def test_so_does_a_stan_program(name):
    program = "parameters {{ real<lower=0> s; vector[2] m; array[2] {} x; }} model {{ {} }}".format(
        *STAN[name]
    )
    found = far_down({"stan": program}, [-18, -40, -300, -700])
    np.testing.assert_allclose(found["density"], found["density"][0], atol=1e-5)


OTHERS = {
    "rows": ("target += multivariate_normal_logpdf(x[[[0, 1], [2, 3]]], m, [[s + 1, 0.5], [0.5, 2]])", {}),
    "beta": ("x ~ beta(s, 2 * s)", {"lower": 0, "upper": 1}),
    "gamma": ("x ~ gamma(s, rate=exp(m[0]))", {"lower": 0}),
    "bounded lognormal": ("x ~ lognormal(m[0], s)", {"lower": 0.5, "upper": 9}),
    "untaken": ("target += where(m[0] > 0, sum(normal_logpdf(x, sqrt(m[0]), m[0] * s)), 0)", {}),
    "untaken factor": (
        "target += where(m[0] > 0, multivariate_normal_logpdf(x[:2], m, [[m[0], 0], [0, s]]), 0)",
        {},
    ),
}


@pytest.mark.parametrize("name", [*MODELS, *DECLARED, *OTHERS])
def test_at_usual_scales_the_density_is_as_written_and_the_jacobian_is_right(name):
    model, fields = (DECLARED | OTHERS).get(name) or (MODELS[name], {})
    target = build_target(TargetSpec.model_validate(hierarchy(model, **fields)))
    pieces = max(centrings(target), key=len)
    assert bool(pieces) != ("offset" in fields)
    point = Unconstrained(target, pieces).point(graph.placeholder("free", (7,)))
    point["as written"] = target.log_density(point["position"])
    for sign in (1, -1):
        free = sign * np.array([0.3, 0.6, 1.3, 0.4, -1.2, 0.8, 1.1]) + 1e-7 * np.eye(8, 7, -1)
        found = graph.evaluate(point, {"free": free})
        np.testing.assert_allclose(found["declared_density"], found["as written"], rtol=1e-12)
        log_jacobian = np.linalg.slogdet((found["position"][1:] - found["position"][0]) / 1e-7)[1]
        assert found["log_density"][0] - found["declared_density"][0] == pytest.approx(log_jacobian, abs=1e-4)


def test_a_covariance_factor_is_undone_too():
    model = "x ~ multivariate_normal(m[g], s^2 * ([[2, 1, 0, 0], [1, 2, 1, 0], [0, 1, 2, 1], [0, 0, 1, 2]]))"
    found = far_down(hierarchy(model), [0, -40, -300], location=1e9)
    np.testing.assert_allclose(found["density"], stats.norm.logpdf([0.4, -1.2, 0.8, 2.1]).sum())


Y, ERRORS = np.array([2.1, -0.6, 0.4, 3.3, 1.0, -1.8]), np.array([1.2, 0.9, 2.0, 1.6, 1.1, 1.4])


def log_marginal(log_scale):
    """Of Y, with the effects and their flat mean integrated out."""
    weights = 1 / (np.exp(2 * log_scale)[:, None] + ERRORS**2)
    mean = (weights * Y).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    return ((np.log(weights) - weights * (Y - mean) ** 2).sum(axis=1) - np.log(weights.sum(axis=1))) / 2


def pooled(prior, shift=0.0, unit=1.0, statement="x ~ normal(m, s)", **fields):
    return {
        "variables": [{"name": "s", "lower": 0}, {"name": "m"}, {"name": "x", "shape": [6], **fields}],
        "data": {"y": (shift + unit * Y).tolist(), "e": (unit * ERRORS).tolist()},
        "model": f"{prior}; {statement}; y ~ normal(x, e)",
    }


def log_scale_is(log_prior, low, unit=1.0):
    truth = Tabulated(lambda u: np.exp(log_prior(u) + log_marginal(u)), low, 6)
    return [(lambda draws: np.log(draws[..., 0] / unit), truth)]


def half_normal(u):
    return u - np.exp(2 * u) / 2


SAMPLED = {
    "scale near zero": Case(
        pooled("s ~ gamma(0.05, rate=0.05)"), log_scale_is(lambda u: 0.05 * (u - np.exp(u)), -400)
    ),
    "as a function": Case(
        pooled("s ~ gamma(0.05, rate=0.05)", statement="target += normal_logpdf(x, m, s)"),
        log_scale_is(lambda u: 0.05 * (u - np.exp(u)), -400),
    ),
    "bounded effects": Case(
        pooled("s ~ half_normal(1)", lower=-500, upper=500), log_scale_is(half_normal, -20)
    ),
    "positive effects": Case(pooled("s ~ half_normal(1)", 30, lower=0), log_scale_is(half_normal, -20)),
}


@pytest.mark.parametrize("name", SAMPLED)
def test_a_hierarchy_is_sampled_to_the_end_of_its_neck(name):
    result = check(SAMPLED[name], {"kind": "auto"}, chains=16, thin=4)
    assert result.settings["proposal"]["tuned"]["non_centred"] == ["x"]


def test_a_hierarchy_far_from_zero_keeps_its_small_scales():
    case = Case(pooled("s ~ half_normal(1e-3)", 2e9, 1e-3), log_scale_is(half_normal, -20, 1e-3))
    check(case, {"kind": "auto"}, chains=16, thin=2, start={"m": 2e9, "x": 2e9, "s": 1e-3})


def test_effects_that_press_on_their_bounds_keep_their_distribution():
    model = (
        "s ~ lognormal(0, 2); x ~ normal(m, s); target += -log(normal_cdf((1 - m) / s) - normal_cdf(-m / s))"
    )
    variables = [{"name": "s", "lower": 0}, *({"name": name, "lower": 0, "upper": 1} for name in "mx")]
    case = Case({"variables": variables, "model": model}, [(0, stats.lognorm(2)), (1, stats.uniform())])
    assert check(case, {"kind": "auto"}, chains=16, thin=2).settings["proposal"]["tuned"]["non_centred"] == [
        "x"
    ]


def test_a_vector_that_sums_to_zero_takes_its_scale():
    variables = [{"name": "s", "lower": 0}, {"name": "x", "shape": [8], "type": "sum_to_zero_vector"}]
    model = "s ~ lognormal(0, 4); x ~ normal(0, s); target += log(s)"
    assert check(
        Case({"variables": variables, "model": model}, [(0, stats.lognorm(4))]), {"kind": "auto"}
    ).passed


COUNTS = np.array([6, 4, 5, 7, 5, 4])


def beta_binomial(u):
    a, b = 0.25 * np.exp(u)[:, None], 0.75 * np.exp(u)[:, None]
    return (special.betaln(a + COUNTS, b + 20 - COUNTS) - special.betaln(a, b)).sum(axis=1)


def gamma_poisson(u):
    return stats.nbinom.logpmf(COUNTS, np.exp(u)[:, None], 1 / (1 + 5 * np.exp(-u)[:, None])).sum(axis=1)


@pytest.mark.parametrize(
    ("model", "bounds", "marginal"),
    [
        ("x ~ beta(0.25 * k, 0.75 * k); n ~ binomial(20, x)", {"upper": 1}, beta_binomial),
        ("x ~ gamma(k, rate=k / 5); n ~ poisson(x)", {}, gamma_poisson),
    ],
    ids=["beta", "gamma"],
)
def test_groups_that_look_alike_are_sampled_to_a_large_concentration(model, bounds, marginal):
    variables = [{"name": "k", "lower": 0}, {"name": "x", "shape": [6], "lower": 0, **bounds}]
    target = {
        "variables": variables,
        "data": {"n": COUNTS.tolist()},
        "model": f"k ~ lognormal(4, 3); {model}",
    }
    truth = Tabulated(lambda u: np.exp(marginal(u) - (u - 4) ** 2 / 18), -6, 20)
    result = check(Case(target, [(lambda draws: np.log(draws[..., 0]), truth)]), {"kind": "auto"}, chains=16)
    assert result.passed
