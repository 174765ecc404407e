"""The scalar functions that docs/numerics.md gives relative bounds for: compiled, against mpmath."""

import itertools
from functools import cache

import numpy as np
import pytest
from mpmath import mp

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel

generator = np.random.default_rng(0)
COUNT = 40
EDGES = [0.0, 1e-310, 1e-20, 0.5, 1.0, 2.0, 2.5, 27.0, 710.0, 750.0, 1e300, np.inf]
EDGES = [*EDGES, *(-edge for edge in EDGES), np.nan]


def between(low, high):
    return generator.uniform(low, high, COUNT)


def sizes(low=-300, high=300):
    return 10 ** between(low, high)


def signed(values):
    return values * generator.choice([-1, 1], len(values))


def log_cdf(z):
    return mp.log(mp.ncdf(z)) if z < 0 else mp.log1p(-mp.ncdf(-z))


def log_quantile(log_p):
    """By Newton's method, from SciPy's answer."""
    z = mp.mpf(float(graph.normal_log_quantile(float(log_p)).value))
    for _ in range(2):
        z -= (log_cdf(z) - log_p) * mp.ncdf(z) / mp.npdf(z)
    return z


def owens_t(h, a):
    ends = mp.linspace(0, mp.sign(a) * min(abs(a), 10 / abs(h)), 3)
    with mp.workprec(80):
        integral = mp.quad(lambda x: mp.exp(-((h * x) ** 2) / 2) / (1 + x * x), ends, method="gauss-legendre")
    return integral * mp.exp(-h * h / 2) / (2 * mp.pi)


def rising(a, n):
    return mp.loggamma(a + n) - mp.loggamma(a)


WIDE = [between(-3, 3), signed(sizes())]
UNIT = [between(-1, 1), signed(sizes(high=0)), signed(1 - sizes(-15, 0))]
GROWING = [between(-3, 3), between(-710.4, 710.4), signed(sizes(high=0))]
SHAPES = [(between(0.1, 20), between(0.1, 20)), (sizes(-8, 15), sizes(-8, 15))]
ORDERS = [(np.round(between(-4, 4)), between(0.1, 20))]
# The exact function, the bound on the relative error, and where it is tried. The first group is moderate.
CASES = {
    "sinh": (mp.sinh, 1e-15, GROWING),
    "cosh": (mp.cosh, 1e-15, GROWING),
    "asinh": (mp.asinh, 1e-15, WIDE),
    "acosh": (mp.acosh, 1e-15, [between(1, 5), 1 + sizes(-15)]),
    "atanh": (mp.atanh, 1e-15, UNIT),
    "asin": (mp.asin, 1e-15, UNIT),
    "acos": (mp.acos, 1e-15, UNIT),
    "hypot": (mp.hypot, 1e-15, [(between(-3, 3), between(-3, 3)), (sizes(), sizes())]),
    "log2": (lambda x: mp.log(x, 2), 1e-15, [between(0, 4), sizes()]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), 1e-15, WIDE),
    "log1m_exp": (lambda x: mp.log(-mp.expm1(x)) if x > -1 else mp.log1p(-mp.exp(x)), 1e-15,
                  [between(-5, 0), between(-705, 0), -sizes(-320, 0)]),
    "log_diff_exp": (lambda a, b: mp.log(mp.exp(a) - mp.exp(b)), 1e-15, [(between(1, 9), between(-9, 1))]),
    "erfc": (mp.erfc, 3e-13, [between(-3, 3), between(0, 26)]),
    "normal_quantile": (lambda p: log_quantile(mp.log(p)), 2e-15, [between(0, 1), sizes(high=0)]),
    "normal_log_quantile": (log_quantile, 2e-15, [between(-5, 0), -sizes(high=0), -sizes(0, 20)]),
    "tgamma": (mp.gamma, 1e-12, [between(-5, 9), between(-170, 171), signed(sizes(high=0))]),
    "trigamma": (lambda x: mp.polygamma(1, x), 2e-15, [between(-5, 9), sizes(-100, 100)]),
    "log_rising": (rising, 2e-14, SHAPES),
    "lbeta": (lambda a, b: mp.loggamma(b) - rising(a, b), 2e-14, SHAPES),
    "lchoose": (lambda n, k: rising(n - k + 1, k) - mp.loggamma(k + 1), 2e-14,
                [(between(9, 30), between(-1, 10)), (sizes(6, 15), sizes(-1, 6))]),
    "rising_factorial": (mp.rf, 1e-12, [(between(-5, 9), np.round(between(0, 9)))]),
    "lambert_w0": (mp.lambertw, 1e-14, [between(-0.36, 3), sizes(), -sizes(high=-1)]),
    "lambert_wm1": (lambda x: mp.lambertw(x, -1).real, 1e-14, [between(-0.36, 0), -sizes(high=-1)]),
    "owens_t": (owens_t, 1e-12, [(between(-3, 3), between(-3, 3)), (between(-30, 30), signed(sizes(-9, 9)))]),
    "bessel_j": (mp.besselj, 1e-14, ORDERS),
    "bessel_y": (mp.bessely, 1e-14, ORDERS),
    "bessel_k": (mp.besselk, 1e-14, ORDERS),
    "fmod": (lambda x, y: mp.mpf(np.fmod(float(x), float(y))), 0,
             [(between(-9, 9), between(-3, 3)), (sizes(-200, 200), sizes(-200, 200)),
              ([1.0, 0.3], [0.1, 0.1])]),
}  # fmt: skip
# Where the result is under 1, their bound is on the absolute error.
THROUGH_ZERO = ("normal_", "log_diff", "log_rising", "lbeta", "lchoose", "bessel")
# SciPy overflows there, and long division by one takes more than 24 bits a step.
NOT_AT_SUBNORMALS = ("lbeta", "log_rising", "lchoose", "lambert_wm1", "fmod")


def operands_of(name):
    return np.concatenate([np.atleast_2d(group) for group in CASES[name][2]], 1)


@cache
def compiled(name):
    inputs = [graph.placeholder(each) for each in "ab"[: len(operands_of(name))]]
    y = getattr(graph, name)(*inputs)
    kernel = Kernel({"y": y, "slope": graph.gradient(y, inputs)[-1]}, 4)
    return y, lambda operands: kernel(dict(zip("ab", operands, strict=False)))


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives_agree_with_mpmath(name):
    exact, bound, _ = CASES[name]
    operands = operands_of(name)
    if name.startswith(("bessel", "owens")):
        operands = operands[:, :: len(operands.T) // 8]
    found = compiled(name)[1](operands)
    with mp.workprec(160):
        points = [list(map(mp.mpf, point)) for point in operands.T]
        values = [float(exact(*point)) for point in points]
        step = mp.mpf(2) ** (-20 if name in ("fmod", "owens_t") else -40)
        slopes = [
            float(exact(*p[:-1], p[-1] + step) - exact(*p[:-1], p[-1] - step)) / 2 / step for p in points[:4]
        ]
    np.testing.assert_allclose(found["y"], values, rtol=bound, atol=bound * name.startswith(THROUGH_ZERO))
    np.testing.assert_allclose(found["slope"][:4], np.array(slopes, float), rtol=1e-9, atol=1e-17)


@pytest.mark.parametrize("name", CASES)
def test_special_values_agree_with_numpy_and_scipy(name):
    edges = [edge for edge in EDGES if abs(edge) != 1e-310 or name not in NOT_AT_SUBNORMALS]
    operands = np.array(list(itertools.product(edges, repeat=len(operands_of(name))))).T
    y, kernel = compiled(name)
    expected = graph.evaluate({"y": y}, dict(zip("ab", operands, strict=False)))["y"]
    floor = 1e-14 if name.startswith(THROUGH_ZERO) else 1e-307
    np.testing.assert_allclose(kernel(operands)["y"], expected, rtol=1e-12, atol=floor)


def test_whole_results_are_exact():
    x, n = graph.placeholder("x"), np.arange(1.0, 15)
    kernel = Kernel({"log2": graph.log2(2**x), "cbrt": graph.cbrt(x**3), "gamma": graph.tgamma(x + 1)}, 4)
    found = kernel({"x": n})
    assert found["log2"].tolist() == found["cbrt"].tolist() == n.tolist()
    assert found["gamma"].tolist() == np.cumprod(n).tolist()


def test_rounding():
    x = np.array([-2.5, -0.3, 0.49999999999999994, 0.5, 1.5, 2.7, 2.0**52 + 1, np.inf])
    assert graph.round(x).value.tolist() == [-3, 0, 0, 1, 2, 3, 2.0**52 + 1, np.inf]
    assert graph.ceil(x).value.tolist() == np.ceil(x).tolist()
    assert graph.trunc(x).value.tolist() == np.trunc(x).tolist()
