"""CDFs, their complements and truncation: against SciPy in the bulk, and against mpmath where floats end."""

import numpy as np
import pytest
from scipy import integrate, stats

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.distributions import DISTRIBUTIONS, ParameterError
from hastings_sampler.distributions.truncation import Truncated, log_mass
from tests.sampler.exact_tails import exact_logs
from tests.sampler.harness import CHAINS, PROBABILITIES, assert_follows, weighted
from tests.sampler.test_distributions import KEY, ORDINARY, bind, by_lane, label, marginals

UNIVARIATE = [name for name, family in DISTRIBUTIONS.items() if not family.multivariate]
WHOLE = {"n", "low", "high", "successes", "failures"}
X = graph.placeholder("x")


def tails_at(name, params, x, *, known=True):
    return by_lane(graph.stack(bind(name, params, known=known).tails(X)), params, len(x), x=x).T


@pytest.mark.parametrize(("name", "params"), [case for case in ORDINARY if case[0] in UNIVARIATE], ids=label)
def test_the_bulk_matches_scipy(name, params):
    ((_, reference),) = marginals(name, params)
    x = reference.ppf(PROBABILITIES) + 0.5 * DISTRIBUTIONS[name].discrete
    expected = reference.cdf(np.floor(x) if DISTRIBUTIONS[name].discrete else x)
    # These two references are tables.
    tolerance = 1e-6 if name in ("von_mises", "wiener") else 1e-10
    np.testing.assert_allclose(
        np.exp(tails_at(name, params, x)), [expected, 1 - expected], atol=tolerance, rtol=0
    )


@pytest.mark.parametrize("name", UNIVARIATE)
def test_beyond_the_support_and_at_nan(name):
    example = DISTRIBUTIONS[name].example
    low, high = (float(graph.as_node(end).value) for end in bind(name, example).ends())
    lower, upper = tails_at(name, example, [-np.inf, low - 0.5, high, np.inf, np.nan], known=False)
    np.testing.assert_array_equal(lower, [-np.inf, -np.inf, 0, 0, np.nan])
    np.testing.assert_array_equal(upper, [0, 0, -np.inf, -np.inf, np.nan])


def assert_gradients_match_differences(name, params, x):
    discrete = DISTRIBUTIONS[name].discrete
    values = params | {"x": x}
    keys = sorted(set(values) - (WHOLE | {"x"} if discrete else set()))
    inputs = [graph.placeholder(key, np.shape(values[key])) for key in keys]
    lower, upper = bind(name, params, known=False).tails(X)
    slopes = dict(zip(keys, graph.gradient(lower - upper, inputs), strict=True))
    slopes = graph.evaluate(slopes, {key: [value] for key, value in values.items()})
    for key in keys:
        step = 1e-6 * np.where(np.equal(values[key], 0), 1, values[key])
        step = 1e-6 * np.array([1, 1, -2]) if (name, key) == ("categorical", "p") else step
        ends = by_lane(lower - upper, values, 2, **{key: np.stack([values[key] - step, values[key] + step])})
        expected = pytest.approx((ends[1] - ends[0]) / 2, rel=1e-4, abs=1e-13 * (1 + abs(ends[0])))
        assert np.sum(slopes[key] * step) == expected, key


@pytest.mark.parametrize("name", UNIVARIATE)
def test_gradients(name):
    """Also at the location, where the formulas for the two sides meet."""
    example = DISTRIBUTIONS[name].example
    centers = [example["loc"]] if "loc" in example and name != "lomax" else []
    for x in [*marginals(name, example)[0][1].ppf([0.3, 0.62] if name != "bernoulli" else [0.1]), *centers]:
        assert_gradients_match_differences(name, example, float(x))


FAR = [
    ("normal", {}, [-1e5, 37]),
    ("cauchy", {}, [-1e100, 1e18]),
    ("laplace", {}, [-1e4, 600]),
    ("logistic", {}, [-1e4, 600]),
    ("gumbel", {}, [-30, 2000]),
    ("student_t", {"df": 3}, [-1e200, 1e-12, 1e30]),
    ("student_t", {"df": 1e12}, [-50, 0.3, 30]),
    ("student_t", {"df": 1e-6}, [-1e9]),
    ("skew_normal", {"loc": 0, "scale": 1, "slant": 5}, [-40, 0.01, 45]),
    ("skew_normal", {"loc": 0, "scale": 1, "slant": -3e3}, [-1e-5, 1e-3]),
    ("exp_mod_normal", {"loc": 0, "scale": 1, "rate": 1e-9}, [-50, 1, 1e12]),
    ("exp_mod_normal", {"loc": 0, "scale": 1, "rate": 1e4}, [-50, 50]),
    ("wiener", {"boundary": 1, "delay": 0, "bias": 0.3, "drift": 30}, [-0.2, 0.003, 0.3, 400]),
    ("wiener", {"boundary": 2, "delay": 0, "bias": 0.6, "drift": 0}, [-900, -1.5, 0.1]),
    ("half_normal", {}, [1e-200, 50]),
    ("half_cauchy", {}, [1e-200, 1e200]),
    ("exponential", {"rate": 1e-200}, [1e-200, 1e204]),
    ("weibull", {"shape": 40, "scale": 2}, [1e-20, 3]),
    ("frechet", {"shape": 40, "scale": 2}, [1, 1e20]),
    ("pareto", {"shape": 40, "scale": 2}, [2 + 1e-3, 1e20]),
    ("gamma", {"shape": 3, "rate": 1}, [1e-200, 4.9, 5.1, 1e200]),
    ("gamma", {"shape": 1e-30, "rate": 1}, [1e-100, 1.5, 900]),
    ("gamma", {"shape": 2900, "rate": 1}, [1000, 2899, 2903, 9000]),
    ("gamma", {"shape": 1e5, "rate": 1}, [8e4, 99_400, 1e5, 100_700, 2e5]),
    ("inverse_gamma", {"shape": 7.5, "scale": 2}, [1e-4, 1e80]),
    ("chi_squared", {"df": 0.1, "ncp": 1}, [1e-100, 3, 200]),
    ("beta", {"a": 40, "b": 2}, [1e-100, 0.9]),
    ("beta", {"a": 1e-20, "b": 3e-20}, [0.2, 0.9]),
    ("beta", {"a": 2e4, "b": 9e4}, [0.1, 0.181, 0.183, 0.4]),
    ("von_mises", {"loc": 2.5, "kappa": 30}, [-3.1, -0.6, 3.1]),
    ("binomial", {"n": 50, "logit": -900}, [0, 30]),
    ("binomial", {"n": 1e9, "logit": -18}, [0, 15, 900]),
    ("geometric", {"p": 1e-30}, [0, 1e33]),
    ("poisson", {"rate": 1e-30}, [0, 40]),
    ("poisson", {"rate": 5000}, [0, 5000, 20_000]),
    ("negative_binomial", {"mean": 3, "size": 1e-25}, [0, 7]),
    ("negative_binomial", {"mean": 900, "size": 1e15}, [0, 900, 5000]),
    ("beta_binomial", {"n": 300, "a": 1e12, "b": 3e12}, [0, 75, 299]),
    ("beta_binomial", {"n": 1100, "a": 0.4, "b": 300}, [1090]),
    ("beta_binomial", {"n": 36, "a": 3e-12, "b": 1e-12}, [0, 35]),
    ("beta_negative_binomial", {"size": 90, "a": 0.3, "b": 700}, [0, 150]),
    ("beta_negative_binomial", {"size": 0.01, "a": 400, "b": 2}, [0, 150]),
    ("hypergeometric", {"n": 400, "successes": 1e8, "failures": 9e9}, [0, 390]),
]


@pytest.mark.parametrize(("name", "params", "x"), FAR, ids=label)
def test_far_tails_and_extreme_parameters_keep_their_relative_accuracy(name, params, x):
    expected = [exact_logs(name, each, params) for each in x]
    np.testing.assert_allclose(tails_at(name, params, x, known=False).T, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "params", "x"),
    [
        # A whole shape ends the continued fraction early, but not that of its derivative.
        ("gamma", {"shape": 2, "rate": 1}, 5),
        ("beta", {"a": 3, "b": 1}, 0.4),
        ("gamma", {"shape": 1e-9, "rate": 1}, 0.3),
        ("gamma", {"shape": 1e4, "rate": 1}, 10_050),
        ("gamma", {"shape": 3, "rate": 1}, 1e9),
        ("negative_binomial", {"mean": 3, "size": 1e-25}, 0),
        ("beta", {"a": 2e4, "b": 9e4}, 0.181),
        ("beta_binomial", {"n": 1e6, "a": 2, "b": 30}, 9e4),
        ("skew_normal", {"loc": 0, "scale": 1, "slant": 0}, -45),
        ("von_mises", {"loc": 0, "kappa": 2}, 0),
    ],
    ids=label,
)
def test_gradients_in_each_method(name, params, x):
    assert_gradients_match_differences(name, params, x)


@pytest.mark.parametrize(("name", "lanes"), [("gamma", 1), ("beta", 4), ("beta_binomial", 4)])
def test_kernels_agree_with_the_evaluator_when_each_lane_takes_another_method(name, lanes):
    rows = [params | {"x": each} for other, params, x in FAR if other == name for each in x]
    inputs = {key: np.array([[row[key] for row in rows]], float) for key in rows[0]}
    nodes = {key: graph.placeholder(key, (len(rows),)) for key in inputs}
    lower, upper = (
        DISTRIBUTIONS[name].bind(named={k: v for k, v in nodes.items() if k != "x"}).tails(nodes["x"])
    )
    (slope,) = graph.gradient(graph.sum(lower - upper), [nodes["shape" if name == "gamma" else "b"]])
    outputs = {"all": graph.stack([lower, upper, slope])}
    np.testing.assert_allclose(
        Kernel(outputs, lanes)(inputs)["all"], graph.evaluate(outputs, inputs)["all"], rtol=1e-9
    )


@pytest.mark.parametrize(
    ("name", "params", "lower", "upper"),
    [
        ("normal", {"mean": 0, "sd": 1}, 50, 51),
        ("normal", {"mean": 0, "sd": 1}, -51, -50),
        ("normal", {"mean": 0.3, "sd": 1e17}, 0, 1),
        ("normal", {"mean": 0, "sd": 1}, 3, 3 + 1e-5),
        ("student_t", {"df": 3, "loc": 1, "scale": 2}, -1, 4),
        ("gamma", {"shape": 3, "rate": 2}, 500, 600),
        ("beta", {"a": 1e-6, "b": 1e-6}, 0.1, 0.8),
    ],
    ids=label,
)
def test_the_mass_between_two_bounds(name, params, lower, upper):
    bound = bind(name, params)
    top = float(np.max(bound.log_density(np.array([lower, upper])).value))
    area = integrate.quad(lambda x: np.exp(bound.log_density(x).value - top), lower, upper)[0]
    found = log_mass(bound, graph.data(float(lower)), graph.data(float(upper))).value
    assert found == pytest.approx(np.log(area) + top, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "params", "lower", "upper", "reference"),
    [
        ("normal", {"mean": 1, "sd": 2}, 91, None, stats.truncnorm(45, np.inf, 1, 2)),
        ("normal", {"mean": 1, "sd": 2}, -np.inf, 0, stats.truncnorm(-np.inf, -0.5, 1, 2)),
        ("exponential", {"rate": 1}, -3, 2, stats.truncexpon(2)),
        ("poisson", {"rate": 2}, 1, 4, weighted([0, *stats.poisson(2).pmf([1, 2, 3, 4])])),
        ("poisson", {"rate": 2}, 0.5, 4.5, weighted([0, *stats.poisson(2).pmf([1, 2, 3, 4])])),
        ("discrete_uniform", {"low": -9, "high": 9}, None, -2, stats.randint(-9, -1)),
    ],
    ids=label,
)
def test_a_truncated_distribution(name, params, lower, upper, reference):
    cut = Truncated(bind(name, params), lower, upper)
    x = graph.evaluate(
        {"x": cut.draw(graph.Random(KEY), (60,))}, {"key": graph.stream_keys(1, name, range(CHAINS))}
    )["x"]
    assert_follows(x, reference)
    points = np.array([*x[0], -20, 20])
    expected = reference.logpmf(points) if cut.discrete else reference.logpdf(points)
    np.testing.assert_allclose(cut.log_density(points).value, expected, rtol=1e-9)
    np.testing.assert_allclose(cut.cdf(points).value, reference.cdf(points), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "params"), [case[:2] for case in FAR if case[0] in ("poisson", "negative_binomial")], ids=label
)
def test_the_shortcut_for_a_count_truncated_at_one(name, params):
    found = by_lane(graph.stack(bind(name, params, known=False).tails(0.0)), params, 1)[0]
    np.testing.assert_allclose(found, exact_logs(name, 0, params), rtol=1e-12)


def test_infinite_bounds_leave_the_gradient_finite():
    sd, bounds = graph.placeholder("sd"), np.array([-np.inf, -1e9])
    for name in ("normal", "lognormal", "weibull"):
        cut = Truncated(DISTRIBUTIONS[name].bind([sd, sd]), bounds, np.inf)
        whole = DISTRIBUTIONS[name].bind([sd, sd]).log_density(np.ones(2))
        slopes = [
            graph.gradient(graph.simplify(graph.sum(each)), [sd])[0] for each in (cut.log_density(1.0), whole)
        ]
        np.testing.assert_allclose(*by_lane(graph.stack(slopes), {"sd": 2.0}, 1)[0])


@pytest.mark.parametrize(
    ("name", "lower", "upper", "message"),
    [
        ("dirichlet", 0, 1, "multivariate"),
        ("normal", 2, 1, "leave none"),
        ("gamma", None, -1, "leave none"),
        ("poisson", 1.2, 1.8, "leave none"),
        ("normal", np.zeros(2), np.ones(3), "don't fit"),
    ],
)
def test_a_truncation_that_makes_no_sense_is_refused(name, lower, upper, message):
    with pytest.raises(ParameterError, match=message):
        Truncated(bind(name, DISTRIBUTIONS[name].example), lower, upper)
