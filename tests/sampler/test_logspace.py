"""Logs of probabilities, however they are written, against the same formulas in 1,500 digits."""

import functools
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.spec import parse_target
from hastings_sampler.targets import build_target


@functools.cache
def normal_cdf(x):
    with mpmath.workdps(80):
        tail = mpmath.ncdf(-abs(x))
    return tail if x < 0 else 1 - tail


EXACT = {
    **{name: getattr(mpmath, name) for name in ("exp", "log", "sqrt", "tanh", "expm1", "log1p", "log10")},
    "normal_cdf": normal_cdf,
    "normal_logcdf": lambda x: mpmath.log(normal_cdf(x)),
    "erf": lambda x: 2 * normal_cdf(x * mpmath.sqrt(2)) - 1,
    "normal_pdf": mpmath.npdf,
    "inv_logit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "logit": lambda p: mpmath.log(p / (1 - p)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "where": lambda condition, a, b: a if condition else b,
    "maximum": max,
    "minimum": min,
}
NORMAL = (-45, -9, -0.3, 0, 0.01, 2, 9, 45)
LOGISTIC = (-900, -40, -0.3, 0, 0.01, 2, 40, 900)
POSITIVE = (1e-250, 1e-18, 1e-3, 0.5, 40, 900)
RARE = (1e-200, 1e-18, 1e-3, 0.3)

# Each is of x and of a weight w.
PROBABILITIES = [
    *[
        (text.replace("F", function), points)
        for function, points in (("normal_cdf", NORMAL), ("inv_logit", LOGISTIC))
        for text in (
            "F(x)",
            "F(x + 1) - F(x)",
            "w + (1 - w) * F(x)",
            "w * F(x) + (1 - w) * F(x - 1)",
            "F(w) + (1 - F(w)) * F(x)",
            "F(x) * F(x + w)",
            "1 - (1 - F(x))^(10 * w)",
            "sqrt(F(x))",
            "(F(x + 1) - F(x)) / (1 - F(x))",
            "where(w > 0, F(x), 0.5)",
            "maximum(F(x), F(x - 1))",
        )
    ],
    ("0.5 * (1 + erf(x / sqrt(2)))", NORMAL),
    ("exp(normal_logcdf(x))", NORMAL),
    ("0.5 + 0.5 * tanh(x)", LOGISTIC),
    ("exp(x) / (1 + exp(x))", LOGISTIC),
    ("1 / (1 + exp(-x))", LOGISTIC),
    ("(1 + exp(-x))^-1", LOGISTIC),
    ("(1 + exp(-x))^-w", LOGISTIC),
    ("w + (1 - w) / (1 + exp(-x))", LOGISTIC),
    ("w + (1 - w) * exp(x) / (1 + exp(x))", LOGISTIC),
    ("exp(x) / (exp(x) + exp(w) + 2)", LOGISTIC),
    ("1 / (1 + exp(x) + exp(x))", LOGISTIC),
    ("1 / (1 + softplus(x))", LOGISTIC),
    ("w * exp(x) / (w * exp(x) + 1 - w)", LOGISTIC),
    ("w^x / (w^x + 2^x)", LOGISTIC),
    ("exp(-softplus(x))", LOGISTIC),
    ("1 - exp(-exp(x))", (-900, -40, -1, 0, 4, 7)),
    ("1 - exp(-x)", POSITIVE),
    ("-expm1(-x)", POSITIVE),
    ("exp(-x) - exp(-2 * x)", POSITIVE),
    ("w * exp(-x) + (1 - w) * exp(-3 * x)", POSITIVE),
    ("1 - (1 - x)^1000", RARE),
    ("1 - (1 - x)^3", RARE),
    ("1 - (1 - x) * (1 - w * x)", RARE),
    ("(1 - x)^1e20", RARE[:2]),
    ("exp(1e20 * log(1 - x))", RARE[:2]),
    ("(1 - x) * exp(-x)", RARE),
    ("1 - exp(50 * log(1 - x))", RARE),
]
WEIGHT = 0.3


def target_of(model, shape=(), **data):
    variables = [{"name": "x", "shape": list(shape)}, {"name": "w"}]
    return build_target(parse_target({"variables": variables, "model": model, "data": data}))


def exactly(text, x):
    return eval(text.replace("^", "**"), EXACT | {"x": x, "w": mpmath.mpf(WEIGHT)})  # noqa: S307


def with_slopes(target, points, run=graph.Evaluator):
    position = graph.placeholder("position", (target.dimensions,))
    value, slope = graph.value_and_gradient(target.log_density, position)
    rows = [[x] * (target.dimensions - 1) + [WEIGHT] for x in points]
    found = run({"value": value, "slope": slope})({"position": np.array(rows, float)})
    assert np.isfinite(found["slope"]).all()
    return found["value"], found["slope"][:, :-1].sum(1)


def check(target, formula, points, times=1, run=graph.Evaluator):
    """The log density is `times` the formula, and so is its slope."""
    values, slopes = with_slopes(target, points, run)
    with mpmath.workdps(1500):
        for x, value, slope in zip(map(mpmath.mpf, points), values, slopes, strict=True):
            step = mpmath.mpf(10) ** -30 * (abs(x) or 1)
            exact = formula(x)
            assert value == pytest.approx(times * float(exact), rel=1e-11, abs=1e-11), float(x)
            exact_slope = float((formula(x + step) - exact) / step)
            assert slope == pytest.approx(times * exact_slope, rel=1e-8, abs=1e-8), float(x)


@pytest.mark.parametrize(("text", "points"), PROBABILITIES, ids=[text for text, _ in PROBABILITIES])
def test_a_named_probability_and_its_complement_keep_their_digits(text, points):
    @functools.cache
    def formula(x):
        p = exactly(text, x)
        q = 1 - p
        with mpmath.workdps(80):
            return mpmath.log(+p) + 2 * mpmath.log(+q)

    check(target_of(f"p = {text}; q = 1 - p; target += log(p) + 2 * log(q)"), formula, points)
    check(target_of(f"p = {text}; y ~ bernoulli(p)", [3], y=[0, 1, 0]), formula, points)
    check(target_of(f"p = {text}; y ~ bernoulli(p)", y=[0, 1, 0]), formula, points)
    check(target_of(f"k ~ binomial(n, {text})", [2], k=[1, 0], n=[1, 2]), formula, points)


def log_of(text):
    return lambda x: mpmath.log(exactly(text, x))


T = [1, 2, 3]
# A model over the data t, the formula of its density, and where to compare them.
MODELS = [
    (
        "L = prod(normal_pdf(t, x, 1)); target += log(L)",
        "normal_pdf(1 - x) * normal_pdf(2 - x) * normal_pdf(3 - x)",
        NORMAL,
    ),
    (
        "L = 1; for i in range(3) { L = L * normal_cdf(x * t[i]) }; target += log(L)",
        "normal_cdf(x) * normal_cdf(2 * x) * normal_cdf(3 * x)",
        NORMAL,
    ),
    (
        "L = 1; for i in range(3) { L = L * normal_cdf(x * t[i]) }; target += log(1 - L)",
        "1 - normal_cdf(x) * normal_cdf(2 * x) * normal_cdf(3 * x)",
        NORMAL,
    ),
    ("L = 1; for i in range(3) { L = L * x }; target += log(L)", "x^3", RARE),
    ("S = 1; for i in range(3) { S = S - S * x }; target += log(1 - S)", "1 - (1 - x)^3", RARE),
    (
        "S = 1; for i in range(3) { S = S * (1 - inv_logit(x)); target += log(1 - S) }",
        "inv_logit(x) * (1 - inv_logit(-x)^2) * (1 - inv_logit(-x)^3)",
        LOGISTIC,
    ),
    (
        "F = 0; for i in range(3) { F = F + (1 - F) * inv_logit(x) }; target += log(F) + log(1 - F)",
        "inv_logit(-x)^3 * (1 - inv_logit(-x)^3)",
        LOGISTIC,
    ),
    (
        "s = 0; for i in range(3) { s = s + exp(x * t[i]) }; target += log(s)",
        "exp(x) + exp(2 * x) + exp(3 * x)",
        LOGISTIC,
    ),
    (
        "p = zeros(3); for i in range(3) { p[i] = normal_cdf(x + i) };"
        " target += log(1 - p[1]) + log(p[2] - p[0])",
        "normal_cdf(-x - 1) * (normal_cdf(x + 2) - normal_cdf(x))",
        NORMAL,
    ),
    (
        "L = 1; for i in range(2) { for j in range(3) { L = L * inv_logit(x) } };"
        " target += log(L) + log(1 - L)",
        "inv_logit(x)^6 * (1 - inv_logit(x)^6)",
        LOGISTIC,
    ),
    (
        "a = [w, 1 - w];"
        " for i in range(2) { a = (a @ [[1, 0], [0.5, 0.5]]) * normal_pdf(x, [0, 1], 1) };"
        " target += log(sum(a))",
        "(w + (1 - w) / 2) * normal_pdf(x)^2 + (1 - w) / 2 * normal_pdf(x - 1) "
        "* (normal_pdf(x) + normal_pdf(x - 1)) / 2",
        NORMAL,
    ),
    (
        "a = [w, 1 - w]; for i in range(2) { b = a * normal_pdf(x, [0, 1], 1); c = sum(b); a = b / c;"
        " target += log(c) }",
        "w * normal_pdf(x)^2 + (1 - w) * normal_pdf(x - 1)^2",
        NORMAL,
    ),
    (
        "target += log(1 - prod(1 - inv_logit(x - t)))",
        "1 - inv_logit(1 - x) * inv_logit(2 - x) * inv_logit(3 - x)",
        LOGISTIC,
    ),
    ("target += log(1 - prod(1 - x * t))", "1 - (1 - x) * (1 - 2 * x) * (1 - 3 * x)", RARE),
    (
        "target += log(1 - mean(normal_cdf(x - t)))",
        "(normal_cdf(1 - x) + normal_cdf(2 - x) + normal_cdf(3 - x)) / 3",
        NORMAL,
    ),
    (
        "target += log(1 - [0.1, 0.2, 0.7] @ inv_logit(x - t))",
        "0.1 * inv_logit(1 - x) + 0.2 * inv_logit(2 - x) + 0.7 * inv_logit(3 - x)",
        LOGISTIC,
    ),
    ("target += log(ones(10) @ exp(x + zeros(10)))", "10 * exp(x)", LOGISTIC),
    ("target += log(cumsum(exp(x - t))[1])", "exp(x - 1) + exp(x - 2)", LOGISTIC),
    (
        "c = normal_cdf([0, 1] - x); y = [0, 1, 2]; y ~ categorical([c[0], c[1] - c[0], 1 - c[1]])",
        "normal_cdf(-x) * (normal_cdf(1 - x) - normal_cdf(-x)) * normal_cdf(x - 1)",
        NORMAL,
    ),
    ("e = exp(x * t); y = 0; y ~ categorical(e / sum(e))", "1 / (1 + exp(x) + exp(2 * x))", LOGISTIC),
    ("y = 2; y ~ geometric(normal_cdf(x))", "normal_cdf(x) * normal_cdf(-x)^2", NORMAL),
    ("y = [0, 2]; y ~ poisson(softplus(x))", "softplus(x)^2 * exp(-2 * softplus(x)) / 2", LOGISTIC),
    (
        "y = 1; y ~ poisson(exp(-x) + w * exp(-2 * x))",
        "(exp(-x) + w * exp(-2 * x)) * exp(-exp(-x) - w * exp(-2 * x))",
        POSITIVE,
    ),
    (
        "y = [0, 1]; target += log(w * (y == 0) + (1 - w) * poisson_pdf(y, x))",
        "(w + (1 - w) * exp(-x)) * (1 - w) * x * exp(-x)",
        POSITIVE,
    ),
    (
        "target += logit(normal_cdf(x)) + log10(1 - normal_cdf(x))",
        "exp(logit(normal_cdf(x)) + log10(1 - normal_cdf(x)))",
        NORMAL,
    ),
    ("target += log(det(x * eye(2))) + log(abs(det(-x * eye(3)))^0.5)", "x^3.5", RARE),
    ("target += log(tgamma(200 + x) / tgamma(199 + x))", "199 + x", RARE),
    ("target += normal_quantile(normal_cdf(x))", "exp(x)", NORMAL),
    (
        "y = 1; y ~ binomial(1e9, normal_cdf(x - 7))",
        "1e9 * normal_cdf(x - 7) * normal_cdf(7 - x)^(1e9 - 1)",
        NORMAL[:5],
    ),
    ("target += log(sum((x * [1, -1] > 0)^w))", "1", RARE),
    ("e = expm1(-exp(x * t)); target += log(1 + e[[0, 0]][1])", "exp(-exp(x))", (0, 4, 7)),
    # Residuals, which must not be multiplied out.
    ("target += log(1 + ((x - 1) * 1e9)^2 / 4)", "1 + ((x - 1) * 1e9)^2 / 4", (1 + 1e-9, 1 - 3e-9)),
    ("target += log(1 - (1e9 * (1 - x))^2 * (1 - w))", "1 - (1e9 * (1 - x))^2 * (1 - w)", (1 + 1e-9,)),
    ("target += log(2 - (x - 1e4 * inv_logit(x))^2)", "2 - (x - 1e4 * inv_logit(x))^2", (1e4 + 0.3,)),
    # Work on data alone.
    ("p = exp(-900); " + "p = p * 2; " * 40 + "target += log(x * p)", "x * exp(-900) * 2^40", RARE),
    (
        "target += log(w * normal_pdf(60 + t[0], 0, 1) + x * normal_pdf(60, 0, 1))",
        "w * normal_pdf(61) + x * normal_pdf(60)",
        RARE,
    ),
    ("target += x * log(1 - normal_cdf(40 * t[0]))", "normal_cdf(-40)^x", RARE),
    ("y = 0; y ~ bernoulli(normal_cdf(40) * inv_logit(x))", "1 - normal_cdf(40) * inv_logit(x)", LOGISTIC),
    ("target += log(x * exp(-1000) * 1e-200 * 1e-200)", "x * exp(-1000) * 1e-200 * 1e-200", RARE),
    ("L = x; for i in range(3) { L = L * exp(-400 * t[i]) }; target += log(L)", "x * exp(-2400)", RARE),
]


@pytest.mark.parametrize(("model", "density", "points"), MODELS, ids=[model for model, _, _ in MODELS])
def test_digits_are_kept_through_loops_arrays_and_data(model, density, points):
    check(target_of(model, t=T), log_of(density), points, run=Kernel)


@pytest.mark.parametrize(
    "model",
    [
        "y ~ bernoulli(w * normal_cdf(x * t))",
        "target += log(normal_cdf(x * t + 1) - normal_cdf(x * t))",
        "p = zeros(400); s = 0; for i in range(400) { s = sin(s + t[i]); p[i] = 1 - exp(-exp(x * s)) };"
        " y ~ bernoulli(p)",
        "s = 0; L = 0; for i in range(400) { s = sin(s + x); L = 0.9 * L + log(1 - normal_cdf(x * t[i])^w) };"
        " target += L",
    ],
)
def test_many_rows_are_summed_plainly_only_where_that_is_right(model):
    rng = np.random.default_rng(0)
    target = target_of(model, t=rng.uniform(-1, 1, 400).tolist(), y=rng.integers(2, size=400).tolist())
    assert graph.count_work([target.formula]) < graph.count_work(graph.stabilised([target.as_written]))
    careful = replace(target, formula=graph.stabilised([target.as_written])[0])
    points = (0.3, -2, 5, 7, 8.2, 30, 38.4, -60)
    for found, expected in zip(
        with_slopes(target, points, Kernel), with_slopes(careful, points), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("statements", "density", "points"),
    [
        ("target += log1m(Phi(x));", "normal_cdf(-x)", NORMAL),
        ("target += log(erfc(x));", "2 * normal_cdf(-x * sqrt(2))", NORMAL),
        (
            "target += log_diff_exp(normal_lcdf(1 | x, 1), normal_lcdf(0 | x, 1));",
            "normal_cdf(1 - x) - normal_cdf(-x)",
            NORMAL,
        ),
        (
            "target += log(normal_cdf(1 | x, 1) - normal_cdf(0 | x, 1));",
            "normal_cdf(1 - x) - normal_cdf(-x)",
            NORMAL,
        ),
        ("target += log1m_exp(exponential_lcdf(1 | x));", "exp(-x)", POSITIVE),
        ("target += log(1 - gamma_cdf(x | 2, 1));", "(1 + x) * exp(-x)", POSITIVE),
        ("target += log_mix(inv_logit(x), -2000, 0);", "inv_logit(x) * exp(-2000) + inv_logit(-x)", LOGISTIC),
        ("target += bernoulli_lpmf(0 | inv_cloglog(x));", "exp(-exp(x))", (-40, 0, 7)),
        ("target += categorical_lpmf(2 | softmax([x, 0]'));", "inv_logit(-x)", LOGISTIC),
        (
            "real L = 1; int i = 0; while (i < 3) { i += 1; if (w > 0) L *= Phi(x); } target += log1m(L);",
            "1 - normal_cdf(x)^3",
            NORMAL,
        ),
    ],
)
def test_a_stan_program_keeps_its_digits_too(statements, density, points):
    program = f"parameters {{ real x; real w; }} model {{ {statements} }}"
    check(build_target(parse_target({"stan": program})), log_of(density), points)


def test_padding_that_cancels_raises_no_doubt_and_a_row_that_is_read_does():
    x, generator = graph.placeholder("x"), np.random.default_rng(5)
    cuts = np.sort(generator.normal(size=(400, 3)))
    cuts[::2, 2] = cuts[::2, 1]
    above = graph.inv_logit(x - cuts)
    grades = generator.integers(2, size=400) * (np.arange(400) % 2)
    density = graph.simplify(graph.sum(graph.log((above[:, :2] - above[:, 1:])[np.arange(400), grades])))
    [again] = [node for node in graph.ordered([density]) if node.op == "loop"]
    found = graph.evaluate({"doubt": again.args[-1], "density": density}, {"x": [0.5, 50]})
    assert not found["doubt"][0]
    low, high = cuts[np.arange(400), grades], cuts[np.arange(400), grades + 1]
    np.testing.assert_allclose(found["density"][1], np.sum(np.log(np.exp(high - 50) - np.exp(low - 50))))
