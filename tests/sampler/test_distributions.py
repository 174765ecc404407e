"""Each distribution's density and draws against scipy.stats, and against mpmath where that loses digits."""

from functools import partial, reduce
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from scipy import linalg, special, stats

from hastings_sampler import graph
from hastings_sampler.distributions import DISTRIBUTIONS, ParameterError
from tests.sampler.harness import (
    CHAINS,
    Case,
    Tabulated,
    assert_follows,
    check,
    named,
    on_circle,
    weighted,
)


def chance(p=None, logit=None):
    return special.expit(logit) if p is None else p


def scaled_inverse_chi_squared(df=None, variance=None, n=None, a=None):
    return stats.invgamma(df / 2, scale=df * variance / 2) if df else stats.invgamma(n / 2 - 1, scale=a / 2)


def ordered(noise):
    return lambda eta, cutpoints: weighted(np.diff(noise.cdf([-np.inf, *cutpoints, np.inf], eta)))


def skew_laplace(loc, scale, quantile):
    kappa = np.sqrt(quantile / (1 - quantile))
    return stats.laplace_asymmetric(kappa, loc, scale * kappa / (2 * quantile))


class Wiener(Tabulated):
    """From the series of images, with far more terms than it needs."""

    def __init__(self, **params):
        self.params = SimpleNamespace(**params)
        super().__init__(self.pdf, -12, 12)

    def pdf(self, x):
        p = self.params
        start, drift = np.where(x < 0, p.bias, 1 - p.bias) * p.boundary, np.where(x < 0, p.drift, -p.drift)
        time = np.maximum(abs(x) - p.delay, 1e-9)
        images = (start + 2 * k * p.boundary for k in range(-10, 11))
        total = sum(image * np.exp(-(image**2) / (2 * time)) for image in images)
        return total * np.exp(-drift * start - drift**2 * time / 2) / np.sqrt(2 * np.pi * time**3)

    def logpdf(self, x):
        return np.log(self.pdf(x))


def covariance_of(covariance=None, cholesky=None, precision=None, scale_matrix=None):
    if precision is not None:
        return np.linalg.inv(precision)
    return np.array(covariance or scale_matrix or np.dot(cholesky, np.transpose(cholesky)))


def dlm(steps, observation, transition, initial_mean, **covariances):
    """The whole series as one linear function of the first state and of the noises."""
    weights, rows = np.eye(len(initial_mean)), []
    for _ in range(steps):
        weights = np.hstack([transition @ weights, np.eye(len(initial_mean))])
        rows = [np.pad(row, [(0, 0), (0, len(initial_mean))]) for row in rows] + [observation @ weights]
    noises = linalg.block_diag(
        covariances["initial_covariance"], *[covariances["transition_covariance"]] * steps
    )
    whole, errors = np.vstack(rows), np.kron(np.eye(steps), covariances["observation_covariance"])
    joint = stats.multivariate_normal(
        whole[:, : len(initial_mean)] @ initial_mean, whole @ noises @ whole.T + errors
    )
    return SimpleNamespace(logpdf=lambda x: joint.logpdf(x.ravel()), mean=joint.mean, cov=joint.cov)


def lkj(rows, eta):
    """As the correlations of a Wishart draw, whose variances are independent of them."""
    whole, variance = stats.wishart(2 * eta + rows - 1, np.eye(rows)), stats.chi2(2 * eta + rows - 1)
    return SimpleNamespace(logpdf=lambda x: whole.logpdf(x) - rows * variance.logpdf(1))


def factored(reference, *, unit=False):
    def logpdf(x, params):
        powers = len(x) - unit - np.arange(len(x))
        return (
            reference(**params).logpdf(x @ x.T)
            + powers @ np.log(x.diagonal())
            + (not unit) * len(x) * np.log(2)
        )

    return lambda **params: SimpleNamespace(logpdf=lambda x: logpdf(x, params))


def wishart(df, **matrix):
    return stats.wishart(df, covariance_of(**matrix))


def inverse_wishart(df, **matrix):
    return stats.invwishart(df, covariance_of(**matrix))


def shares(p=None, logit=None):
    return special.softmax(logit) if p is None else p


REFERENCES = {
    "gumbel": stats.gumbel_r,
    "skew_normal": lambda loc, scale, slant: stats.skewnorm(slant, loc, scale),
    "skew_laplace": skew_laplace,
    "exp_mod_normal": lambda loc, scale, rate: stats.exponnorm(1 / (scale * rate), loc, scale),
    "wiener": Wiener,
    "frechet": lambda shape, scale: stats.invweibull(shape, scale=scale),
    "loglogistic": lambda shape, scale: stats.fisk(shape, scale=scale),
    "pareto": lambda shape, scale: stats.pareto(shape, scale=scale),
    "lomax": lambda shape, scale, loc: stats.lomax(shape, loc, scale),
    "beta_binomial": lambda n, a, b: stats.betabinom(n, a, b),
    "beta_negative_binomial": lambda size, a, b: stats.betanbinom(size, a, b),
    "hypergeometric": lambda n, successes, failures: stats.hypergeom(successes + failures, successes, n),
    "poisson_binomial": lambda p: weighted(reduce(np.convolve, [[1 - each, each] for each in p])),
    "ordered_logistic": ordered(stats.logistic),
    "ordered_probit": ordered(stats.norm),
    "multinomial": lambda n, **p: stats.multinomial(n, shares(**p)),
    "dirichlet_multinomial": stats.dirichlet_multinomial,
    "lkj": lkj,
    "lkj_cholesky": factored(lkj, unit=True),
    "wishart": wishart,
    "wishart_cholesky": factored(wishart),
    "inverse_wishart": inverse_wishart,
    "inverse_wishart_cholesky": factored(inverse_wishart),
    "gaussian_dlm": dlm,
    "normal": lambda mean=0, sd=1: stats.norm(mean, sd),
    "student_t": stats.t,
    "cauchy": stats.cauchy,
    "laplace": stats.laplace,
    "logistic": stats.logistic,
    "half_normal": lambda sd: stats.halfnorm(scale=sd),
    "half_cauchy": stats.halfcauchy,
    "exponential": lambda rate=None, scale=None: stats.expon(scale=scale or 1 / rate),
    "gamma": lambda shape, rate=None, scale=None: stats.gamma(shape, scale=scale or 1 / rate),
    "chi_squared": lambda df, ncp=0: stats.ncx2(df, ncp) if ncp else stats.chi2(df),
    "inverse_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "scaled_inverse_chi_squared": scaled_inverse_chi_squared,
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "lognormal": lambda meanlog, sdlog: stats.lognorm(sdlog, scale=np.exp(meanlog)),
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "beta": stats.beta,
    "von_mises": lambda loc, kappa: stats.vonmises(kappa, loc),
    "bernoulli": lambda **p: stats.bernoulli(chance(**p)),
    "binomial": lambda n, **p: stats.binom(n, chance(**p)),
    "geometric": lambda p: stats.geom(p, loc=-1),
    "poisson": lambda rate: stats.poisson(rate),
    "negative_binomial": lambda mean, size: stats.nbinom(size, size / (size + mean)),
    "categorical": lambda **p: weighted(shares(**p)),
    "discrete_uniform": lambda low, high: stats.randint(low, high + 1),
    "multivariate_normal": lambda mean, **matrix: stats.multivariate_normal(mean, covariance_of(**matrix)),
    "multivariate_t": lambda df, loc, **matrix: stats.multivariate_t(loc, covariance_of(**matrix), df),
    "dirichlet": stats.dirichlet,
}
LONG = (0.6 ** np.abs(np.arange(21) - np.arange(21)[:, None])).tolist()
ORDINARY = [(name, family.example) for name, family in DISTRIBUTIONS.items()] + [
    ("student_t", {"df": 0.3}),
    ("student_t", {"df": 3}),
    ("exponential", {"scale": 3}),
    *(("gamma", {"shape": shape, "rate": 3}) for shape in (0.01, 0.5, 1, 2, 5.5, 900)),
    *(
        ("chi_squared", {"df": df, "ncp": ncp})
        for df, ncp in ((1, 0), (0.3, 25), (3, 1e4), (70, 1), (900, 50))
    ),
    ("inverse_gamma", {"shape": 0.05, "scale": 2}),
    ("scaled_inverse_chi_squared", {"n": 7, "a": 3}),
    ("weibull", {"shape": 0.1, "scale": 2}),
    ("beta", {"a": 0.01, "b": 3}),
    ("beta", {"a": 0.5, "b": 0.5}),
    *(("von_mises", {"loc": -3, "kappa": kappa}) for kappa in (1e-12, 0.3, 29, 31, 900)),
    ("bernoulli", {"logit": 1.2}),
    *(
        ("binomial", {"n": n, "p": p})
        for n, p in ((1, 0.5), (20, 0.5), (300, 0.97), (300, 0.9), (10**4, 1e-3))
    ),
    ("binomial", {"n": 90, "logit": 0.7}),
    ("geometric", {"p": 1e-9}),
    *(("poisson", {"rate": rate}) for rate in (0.05, 9.99, 10, 47.3, 1e6)),
    ("negative_binomial", {"mean": 40, "size": 0.2}),
    ("negative_binomial", {"mean": 4, "size": 2e3}),
    ("categorical", {"p": [0, 0.6, 0, 0.4, 0]}),
    ("multivariate_normal", {"mean": [1, 2], "covariance": [[4, 0], [0, 9]]}),
    ("multivariate_normal", {"mean": list(range(21)), "covariance": LONG}),
    ("multivariate_normal", {"mean": [1, 2], "precision": [[4, 1], [1, 2]]}),
    ("multivariate_t", {"df": 3, "loc": [1, 2], "cholesky": [[2, 0], [-1, 0.5]]}),
    ("categorical", {"logit": [0.3, -1, 2]}),
    ("multinomial", {"n": 300, "logit": [0.3, -1, 2, 0]}),
    ("lkj_cholesky", {"rows": 4, "eta": 0.7}),
    ("inverse_wishart", {"df": 4, "cholesky": [[2, 0, 0], [-1, 0.5, 0], [1, 1, 1]]}),
    ("dirichlet", {"alpha": [0.02, 0.5, 4]}),
]
SIZES = {"rows", "steps"}
KEY = graph.placeholder("key", kind="integer")


def label(value):
    return ",".join(f"{k}={v}" for k, v in value.items())[:40] if isinstance(value, dict) else None


def bind(name, params, *, known=True):
    """With its parameters as data, or as inputs that each lane supplies."""
    arrays = {key: np.array(value, float) for key, value in params.items()}
    inputs = {key: graph.placeholder(key, value.shape) for key, value in arrays.items() if key not in SIZES}
    return DISTRIBUTIONS[name].bind(named=arrays if known else arrays | inputs)


def by_lane(node, params, lanes, **inputs):
    repeated = {key: np.broadcast_to(value, (lanes, *np.shape(value))) for key, value in params.items()}
    return graph.evaluate({"value": node}, repeated | inputs)["value"]


def log_density(name, params, x, *, known=True):
    x = np.array(x, float)
    density = bind(name, params, known=known).log_density(graph.placeholder("x", x.shape[1:]))
    return by_lane(density, params, len(x), x=x)


def draws(name, params, *, known=True, count=CHAINS * 600):
    node = bind(name, params, known=known).draw(graph.Random(KEY))
    return by_lane(node, params, count, key=graph.stream_keys(1, name, range(count)))


def matrix_marginals(name, params):
    size = params.get("rows") or len(matrix := covariance_of(**dict(list(params.items())[1:])))
    w, df = (-1.0) ** np.arange(size), params.get("df")

    def square(x):
        x = x.reshape(*x.shape[:-1], size, size)
        return x @ x.mT if name.endswith("cholesky") else x

    if name.startswith("lkj"):
        each = stats.beta(*[params["eta"] - 1 + size / 2] * 2, -1, 2)
        return [(lambda x, at=at: square(x)[..., *at], each) for at in ((1, 0), (-1, -2))]
    if name.startswith("wishart"):
        return [(lambda x: square(x) @ w @ w, stats.chi2(df, scale=w @ matrix @ w))]
    return [(lambda x: square(x) @ w @ w, stats.invgamma((df - size + 1) / 2, scale=w @ matrix @ w / 2))]


def marginals(name, params):
    """Pairs of a function of the draws, whose last axis is the coordinates, and its distribution."""
    if name.startswith("dirichlet"):
        alpha, family = (
            params["alpha"],
            partial(stats.betabinom, params["n"]) if "n" in params else stats.beta,
        )
        return [(lambda x, k=k: x[..., k], family(alpha[k], sum(alpha) - alpha[k])) for k in (0, 1)]
    if name == "multinomial":
        p = REFERENCES[name](**params).p
        return [(lambda x, k=k: x[..., k], stats.binom(params["n"], p[k])) for k in (0, -1)]
    if "lkj" in name or "wishart" in name:
        return matrix_marginals(name, params)
    if DISTRIBUTIONS[name].multivariate:
        joint = REFERENCES[name](**params)
        center, matrix = (joint.loc, joint.shape) if "df" in params else (joint.mean, joint.cov)
        return [
            (lambda x, w=w: x @ w, stats.t(params.get("df", np.inf), w @ center, np.sqrt(w @ matrix @ w)))
            for w in (np.eye(len(center))[-1], (-1.0) ** np.arange(len(center)))
        ]
    return [(lambda x: x[..., 0], on_circle(**params) if name == "von_mises" else REFERENCES[name](**params))]


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("name", "params"), ORDINARY, ids=label)
def test_density_and_draws_match_scipy(name, params, known):
    family, reference = DISTRIBUTIONS[name], REFERENCES[name](**params)
    # The evaluator factors matrices one by one, and inverts a CDF in 64 passes.
    slow = name == "wiener" or "precision" in params or len(bind(name, params).event) == 2
    x = draws(name, params, known=known, count=CHAINS * (80 if slow else 600))
    for pick, marginal in marginals(name, params):
        assert_follows(pick(x.reshape(CHAINS, len(x) // CHAINS, -1)), marginal)
    points = x[:200][(np.abs(x[:200]) > 1e-300).reshape(200, -1).all(axis=1) | family.discrete | (x.ndim > 2)]
    expected = reference.logpmf(points) if family.discrete else [reference.logpdf(each) for each in points]
    np.testing.assert_allclose(log_density(name, params, points, known=known), expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("name", [name for name in DISTRIBUTIONS if name != "gaussian_dlm"])
def test_compiled_as_a_target_and_as_its_own_proposal(name):
    example = DISTRIBUTIONS[name].example
    case = Case(named(name, **example), marginals(name, example))
    result = check(case, {"kind": "distribution", **case.target}, draws=1000, burn_in=0)
    np.testing.assert_array_equal(result.acceptance_rate, 1)


def log_choose(n, k):
    return mpmath.loggamma(n + 1) - mpmath.loggamma(k + 1) - mpmath.loggamma(n - k + 1)


def exact_gamma(x, shape, rate):
    return shape * mpmath.log(rate * x) - mpmath.log(x) - rate * x - mpmath.loggamma(shape)


def exact_beta(x, a, b):
    return (
        (a - 1) * mpmath.log(x)
        + (b - 1) * mpmath.log1p(-x)
        + log_choose(a + b - 2, a - 1)
        + mpmath.log(a + b - 1)
    )


def exact_noncentral(x, df, ncp):
    bessel = mpmath.besseli(df / 2 - 1, mpmath.sqrt(ncp * x))
    return mpmath.log(bessel / 2) - (x + ncp) / 2 + (df / 4 - 0.5) * mpmath.log(x / ncp)


EXACT = {
    "poisson": lambda x, rate: x * mpmath.log(rate) - rate - mpmath.loggamma(x + 1),
    "binomial": lambda x, n, p: log_choose(n, x) + x * mpmath.log(p) + (n - x) * mpmath.log1p(-p),
    "negative_binomial": lambda x, mean, size: (
        log_choose(x + size - 1, x) - x * mpmath.log1p(size / mean) - size * mpmath.log1p(mean / size)
    ),
    "gamma": exact_gamma,
    "inverse_gamma": lambda x, shape, scale: exact_gamma(1 / x, shape, scale) - 2 * mpmath.log(x),
    "beta": exact_beta,
    "chi_squared": exact_noncentral,
    "student_t": lambda x, df: (
        -(df + 1) / 2 * mpmath.log1p(x * x / df) - mpmath.log(mpmath.sqrt(df) * mpmath.beta(df / 2, 0.5))
    ),
    "von_mises": lambda x, loc, kappa: (
        kappa * mpmath.cos(x - loc) - mpmath.log(2 * mpmath.pi * mpmath.besseli(0, kappa))
    ),
}
# Each with the distribution that it equals, to far better than the test can see.
EXTREME = [
    ("poisson", {"rate": 3e15}, stats.norm(3e15, 3e15**0.5)),
    ("binomial", {"n": 4e15, "p": 0.25}, stats.norm(1e15, 0.75e15**0.5)),
    ("binomial", {"n": 1e15, "p": 3e-15}, stats.poisson(3)),
    ("negative_binomial", {"mean": 6, "size": 1e17}, stats.poisson(6)),
    ("negative_binomial", {"mean": 1e14, "size": 2}, stats.gamma(2, scale=5e13)),
    ("gamma", {"shape": 1e16, "rate": 4}, stats.norm(0.25e16, 0.25e8)),
    ("inverse_gamma", {"shape": 1e16, "scale": 1e16}, stats.norm(1, 1e-8)),
    ("beta", {"a": 1e16, "b": 1e16}, stats.norm(0.5, 8e16**-0.5)),
    ("beta", {"a": 2, "b": 1e16}, stats.gamma(2, scale=1e-16)),
    ("chi_squared", {"df": 3, "ncp": 1e15}, stats.norm(1e15, 4e15**0.5)),
    ("student_t", {"df": 1e18}, stats.norm()),
    ("von_mises", {"loc": 1, "kappa": 1e18}, stats.norm(1, 1e-9)),
    ("von_mises", {"loc": 1, "kappa": 0}, stats.uniform(-np.pi, 2 * np.pi)),
]


@pytest.mark.parametrize(("name", "params", "limit"), EXTREME, ids=label)
def test_extreme_parameters_lose_no_accuracy(name, params, limit):
    x = draws(name, params)
    assert_follows(x.reshape(CHAINS, -1), limit)
    with mpmath.workdps(60):
        exact = {key: mpmath.mpf(value) for key, value in params.items()}
        expected = [float(EXACT[name](mpmath.mpf(each), **exact)) for each in x[:10]]
    np.testing.assert_allclose(log_density(name, params, x[:10]), expected, atol=1e-6)


def test_a_dirichlet_with_huge_shapes_agrees_with_the_beta():
    x = 0.5 + 2.0**-30 * np.arange(-5, 5)
    pairs = log_density("dirichlet", {"alpha": [1e16, 1e16]}, np.stack([x, 1 - x], axis=1))
    np.testing.assert_allclose(pairs, log_density("beta", {"a": 1e16, "b": 1e16}, x), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "params"), [("beta", {"a": 1e-3, "b": 3e-3}), ("dirichlet", {"alpha": [1e-3, 3e-3]})]
)
def test_tiny_shapes_draw_from_the_corners_but_stay_in_the_support(name, params):
    x = draws(name, params)
    assert_follows(x.reshape(len(x), -1)[:, 0].reshape(CHAINS, -1).round(), stats.bernoulli(0.25))
    assert np.isfinite(log_density(name, params, x)).all()


def test_each_element_and_lane_may_take_another_method():
    rates = np.array([[0.5, 3e4, 12], [900, 2, 0]])
    node = DISTRIBUTIONS["poisson"].bind([graph.placeholder("rate", (3,))]).draw(graph.Random(KEY), (200, 3))
    inputs = {"rate": np.tile(rates, (CHAINS, 1)), "key": graph.stream_keys(1, "lanes", range(2 * CHAINS))}
    x = graph.evaluate({"x": node}, inputs)["x"]
    for (lane, element), rate in np.ndenumerate(rates):
        assert_follows(x[lane::2, :, element], stats.poisson(rate) if rate else weighted([1]))


def test_rows_of_parameters_go_with_rows_of_values():
    p = np.array([[0.1, 0.9, 0], [0.5, 0.2, 0.3]])
    categorical = bind("categorical", {"p": p})
    np.testing.assert_allclose(
        np.exp(categorical.log_density(np.array([[1, 0], [2, 2]])).value), [[0.9, 0.5], [0, 0.3]]
    )
    assert_follows(draws("categorical", {"p": p})[:, 1].reshape(CHAINS, -1), weighted(p[1]))
    params = {"mean": p[:, :2], "covariance": [[2, 1], [1, 3]]}
    x = np.arange(12.0).reshape(1, 3, 2, 2)
    expected = stats.multivariate_normal(cov=params["covariance"]).logpdf(x[0] - params["mean"])
    for known in (True, False):
        np.testing.assert_allclose(log_density("multivariate_normal", params, x, known=known)[0], expected)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("name", "params", "x", "density"),
    [
        ("gamma", {"shape": 1, "rate": 2}, [0, -1, np.inf], [2, 0, 0]),
        ("gamma", {"shape": 0.5, "rate": 2}, [0], [0]),
        ("gamma", {"shape": 3, "rate": 2}, [0], [0]),
        ("exponential", {"rate": 2}, [0, -1e-300], [2, 0]),
        ("chi_squared", {"df": 2, "ncp": 2}, [0, -1], [0.5 / np.e, 0]),
        ("inverse_gamma", {"shape": 2, "scale": 2}, [0, -1, np.inf], [0, 0, 0]),
        ("weibull", {"shape": 1, "scale": 4}, [0, np.inf], [0.25, 0]),
        ("weibull", {"shape": 0.5, "scale": 4}, [0], [0]),
        ("lognormal", {}, [0, -1, np.inf], [0, 0, 0]),
        ("logistic", {}, [-np.inf, np.inf], [0, 0]),
        ("uniform", {"low": 1, "high": 3}, [1, 3, 3.1], [0.5, 0.5, 0]),
        ("beta", {"a": 1, "b": 3}, [0, 1, 1.5], [3, 0, 0]),
        ("beta", {"a": 0.5, "b": 1}, [0, 1], [0, 0.5]),
        ("bernoulli", {"p": 0}, [0, 1, 0.5, 2], [1, 0, 0, 0]),
        ("bernoulli", {"logit": 800}, [0, 1], [0, 1]),
        ("binomial", {"n": 4, "p": 1}, [4, 3, 5], [1, 0, 0]),
        ("binomial", {"n": 0, "p": 0}, [0, 1], [1, 0]),
        ("geometric", {"p": 1}, [0, 1, -1], [1, 0, 0]),
        ("poisson", {"rate": 0}, [0, 1, 0.5, np.inf], [1, 0, 0, 0]),
        ("negative_binomial", {"mean": 0, "size": 2}, [0, 1], [1, 0]),
        ("categorical", {"p": [0.4, 0.6]}, [-1, 1, 2, 0.5], [0, 0.6, 0, 0]),
        ("dirichlet", {"alpha": [1, 2]}, [[0, 1], [1, 0], [0.5, 0.6], [-0.5, 1.5]], [2, 0, 0, 0]),
    ],
    ids=label,
)
def test_the_edges_of_the_support(name, params, x, density, known):
    np.testing.assert_allclose(np.exp(log_density(name, params, x, known=known)), density, rtol=1e-12)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_gradients_match_differences(name):
    family = DISTRIBUTIONS[name]
    values = family.example | {"x": draws(name, family.example, count=1)[0]}
    inputs = {key: graph.placeholder(key, np.shape(value)) for key, value in values.items()}
    density = bind(name, family.example, known=False).log_density(inputs["x"])
    whole = {"x", "n", "low", "high", "successes", "failures"} if family.discrete else set()
    # A step of x would leave these supports. Stan's gradients check them.
    whole |= {"x"} if "lkj" in name or "cholesky" in name else set()
    for key in sorted(set(values) - whole - SIZES):
        step = 1e-6 * np.ones(np.shape(values[key]))
        if (name, key) in (("categorical", "p"), ("multinomial", "p"), ("dirichlet", "x")):
            step *= [1, 1, -2]
        ends = by_lane(density, values, 2, **{key: np.stack([values[key] - step, values[key] + step])})
        slope = by_lane(graph.gradient(density, [inputs[key]])[0], values, 1)
        assert np.sum(slope * step) == pytest.approx((ends[1] - ends[0]) / 2, rel=1e-4, abs=1e-11), key


INVALID = [
    ("normal", {"sd": 0}, "'sd' of normal must be greater than 0, but it is 0"),
    ("normal", {"sd": [1, -2]}, r"sd\[1\] is -2"),
    ("poisson", {"rate": -1}, "at least 0"),
    ("binomial", {"n": 2.5, "p": 0.5}, "whole number"),
    ("binomial", {"n": 20, "p": 1.5}, "from 0 to 1"),
    ("gamma", {"shape": -4, "rate": 1}, "'shape'"),
    ("von_mises", {"loc": 0, "kappa": -1}, "'kappa'"),
    ("uniform", {"low": 1, "high": 1}, "'high' must be greater than 'low'"),
    ("scaled_inverse_chi_squared", {"n": 2, "a": 1}, "greater than 2"),
    ("categorical", {"p": [1, 2]}, "sum to 1"),
    ("dirichlet", {"alpha": [1, 0]}, r"alpha\[1\] is 0"),
    ("multivariate_normal", {"mean": 0, "covariance": [[1, 2], [2, 1]]}, "positive definite"),
    ("multivariate_normal", {"mean": 0, "covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
]


@pytest.mark.parametrize(("name", "params", "message"), INVALID, ids=label)
def test_invalid_parameters_are_refused_if_known_and_give_nan_if_not(name, params, message):
    with pytest.raises(ParameterError, match=message):
        bind(name, params)
    x = [[0.5, 0.5]] if DISTRIBUTIONS[name].multivariate else [1]
    assert np.isnan(log_density(name, params, x, known=False)).any()
    assert np.isnan(draws(name, params, known=False, count=4)).any()


@pytest.mark.parametrize(
    ("name", "positional", "keywords", "message"),
    [
        ("gamma", [2, 3], {}, r"Name the rest.*scale=\.\.\. or rate=\.\.\."),
        ("gamma", [2], {}, "needs either 'scale' or 'rate'"),
        ("gamma", [2], {"rate": 1, "scale": 1}, "not both"),
        ("bernoulli", [0.5], {"logit": 1}, "either 'p' or 'logit', not both"),
        ("scaled_inverse_chi_squared", [], {"df": 3, "a": 1}, "'df' and 'variance' or 'n' and 'a'"),
        ("negative_binomial", [1, 2], {}, r"mean=\.\.\., size=\.\.\."),
        ("normal", [0, 1, 2], {}, "at most 2 arguments"),
        ("normal", [0], {"mean": 1}, "twice"),
        ("normal", [], {"std": 1}, "nearest known name is 'sd'"),
        ("normal", [np.inf], {}, "finite"),
        ("beta", [1], {}, "needs 'b'"),
        ("normal", [np.ones(2), np.ones(3)], {}, r"'mean' has shape \[2\] and 'sd' has shape \[3\]"),
        ("multivariate_normal", [np.ones(3), np.eye(2)], {}, "length 3"),
        ("multivariate_normal", [np.ones(2), np.ones(2)], {}, "square matrix"),
        ("categorical", [1], {}, "list of probabilities"),
    ],
)
def test_a_wrong_call_says_how_to_mend_it(name, positional, keywords, message):
    with pytest.raises(ParameterError, match=message):
        DISTRIBUTIONS[name].bind(positional, keywords)


def test_a_poisson_regression_takes_no_log_and_makes_no_checks():
    eta = graph.placeholder("eta", (3,))
    density = DISTRIBUTIONS["poisson"].bind([np.arange(1.0, 4) * graph.exp(eta)]).log_density(np.arange(3))
    assert not {"log", "lgamma", "floor", "where"} & {node.op for node in graph.ordered([density])}


def test_the_tabulated_reference_is_itself_right():
    table = Tabulated(lambda x: np.exp(-x * x / 2), -9, 9)
    np.testing.assert_allclose(table.ppf([0.02, 0.7]), stats.norm.ppf([0.02, 0.7]), atol=1e-6)
