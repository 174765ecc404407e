"""Every function's compiled expansion against mpmath, within the bound that docs/numerics.md states."""

import itertools
import math
import platform
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from mpmath import mp
from scipy import stats

from hastings_sampler import graph
from hastings_sampler.codegen import AVX2, PLAIN_X86, Kernel, host
from hastings_sampler.codegen.lowering import lower

MACHINES = {"host": host()} | ({"plain": PLAIN_X86} if platform.machine() == "x86_64" else {})
MACHINES |= {"avx2": AVX2} if host().vector == 8 else {}
MANUAL = (Path(__file__).parents[2] / "docs" / "numerics.md").read_text()
BOUNDS = {name: float(bound) for name, bound in re.findall(r"(?m)^\| `(\w+)` \| ([\d.]+) \|", MANUAL)}
COUNT = 300
EDGES = [
    0.0,
    5e-324,
    1e-310,
    1e-300,
    1e-20,
    0.5,
    1.0,
    2.0,
    2.5,
    3.0,
    8.0,
    710.0,
    750.0,
    2.0**53,
    1e300,
    1.7e308,
]
EDGES = [*EDGES, np.inf, *(-edge for edge in EDGES), -np.inf, np.nan]

generator = np.random.default_rng(0)


def between(low, high):
    return generator.uniform(low, high, COUNT)


def sizes(low=-323, high=308):
    return 10 ** between(low, high)


def signed(values):
    return values * generator.choice([-1, 1], len(values))


def near(centre):
    return centre + signed(sizes(-16, -0.5))


def log_cdf(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


LOGS = [sizes(), between(0, 4), near(1), sizes(-323, -308)]
EXPONENTS = [between(-746, 709.7), between(-3, 3), between(-40, 40), signed(sizes(high=0))]
ANGLES = [between(-7, 7), signed(sizes()), signed(sizes(0, 8)), np.round(sizes(0, 9)) * (np.pi / 2)]
ANGLES.append(np.array([6381956970095103 * 2.0**797, 2.0**20, 1.7976931348623157e308]))
GAMMAS = [sizes(high=305), between(0, 3), between(0, 20), near(1), near(2), near(1.4616321449683623)]
GAMMAS += [-sizes(high=15), between(-20, 0)]
TAILS = [between(-39, 39), between(-3, 3), signed(sizes(high=2))]
PAIRS = [(signed(sizes()), signed(sizes())), (between(-3, 3), between(-3, 3))]
POWERS = [
    (between(0, 10), between(-10, 10)),
    (sizes(), between(-0.95, 0.95)),
    (between(0.7, 1.42), between(-1900, 1900)),
    (near(1), signed(sizes(0, 3))),
    (between(-10, 0), np.round(between(-30, 30))),
]

# Each function's exact version, and where it is tried.
CASES = {
    "exp": (mp.exp, EXPONENTS),
    "exp_of_rounded": (mp.exp, [between(-746, 703), *EXPONENTS[1:]]),
    "expm1": (mp.expm1, EXPONENTS),
    "log": (mp.log, LOGS),
    "log10": (mp.log10, LOGS),
    "log1p": (mp.log1p, [sizes(), -sizes(high=0), between(-1, 3), sizes(-16, 0) - 1, sizes(14, 18)]),
    "tanh": (mp.tanh, EXPONENTS),
    "inv_logit": (lambda x: 1 / (1 + mp.exp(-x)), EXPONENTS),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), EXPONENTS),
    "logit": (lambda x: mp.log(x / (1 - x)), [sizes(high=0), between(0, 1), near(0.5), 1 - sizes(-15, 0)]),
    "logaddexp": (lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), [PAIRS[1], (EXPONENTS[0], EXPONENTS[2])]),
    "power": (mp.power, POWERS),
    "sin": (mp.sin, ANGLES),
    "cos": (mp.cos, ANGLES),
    "tan": (mp.tan, ANGLES),
    "atan": (mp.atan, [signed(sizes()), between(-3, 3)]),
    "atan2": (mp.atan2, PAIRS),
    "lgamma": (lambda x: mp.re(mp.loggamma(x)), GAMMAS),
    "digamma": (mp.digamma, [each[np.abs(each) > 1e-308] for each in GAMMAS]),
    "erf": (mp.erf, TAILS),
    "normal_cdf": (mp.ncdf, TAILS),
    "normal_logcdf": (log_cdf, [*TAILS, -sizes(0, 100)]),
}
# What an error is measured against, where the manual says that it isn't just the result.
SCALES = {
    "exp_of_rounded": lambda y, x: abs(y) * (1 + abs(x)),
    "logaddexp": lambda y, a, b: np.maximum(abs(y), 1),
    "power": lambda y, x, exponent: abs(y) * (1 + abs(np.log(abs(y) + 5e-324)) / 50),
    "lgamma": lambda y, x: np.where(x < 0, np.maximum(abs(y), 8), abs(y)),
    "digamma": lambda y, x: np.where(x < 0, np.maximum(abs(y), 8), abs(y)),
}


@cache
def reference(name):
    exact, groups = CASES[name]
    operands = np.concatenate([np.atleast_2d(group) for group in groups], 1)
    if name.endswith("gamma"):
        operands = operands[:, (operands[0] > 0) | (operands[0] % 1 != 0)]
    with mp.workprec(120):
        values = [exact(*map(mp.mpf, point)) for point in operands.T]
        rounded = np.array([float(value) for value in values])
        return operands, rounded, np.array([float(value - float(value)) for value in values])


def outputs_of(name, shape=()):
    return {
        "y": getattr(graph, name)(
            *(graph.placeholder(each, shape) for each in "ab"[: len(reference(name)[0])])
        )
    }


def errors(name, machine):
    operands, rounded, residue = reference(name)
    found = Kernel(outputs_of(name), 4, machine)(dict(zip("ab", operands, strict=False)))["y"]
    scale = SCALES.get(name, lambda y, *_: abs(y))(rounded, *operands)
    return abs(found - rounded - residue) / np.spacing(scale)


def test_the_manual_bounds_every_function():
    assert set(BOUNDS) == set(CASES)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", CASES)
def test_errors_are_within_the_stated_bound(name, machine):
    assert errors(name, MACHINES[machine]).max() <= BOUNDS[name]


@pytest.mark.parametrize(("lanes", "machine"), [(1, "host"), *((4, machine) for machine in MACHINES)])
@pytest.mark.parametrize("name", CASES)
def test_special_values_agree_with_numpy_and_scipy(name, lanes, machine):
    # SciPy's gammaln overflows at subnormals, which the test of bounds covers.
    edges = [edge for edge in EDGES if name != "lgamma" or not 0 < abs(edge) < 1e-308]
    points = np.array(list(itertools.product(edges, repeat=len(reference(name)[0]))))
    # A single chain's lanes hold the elements of its arrays.
    shape = (len(points),) if lanes == 1 else ()
    inputs = dict(zip("ab", points.T.reshape(points.shape[1], -1, *shape), strict=False))
    outputs = outputs_of(name, shape)
    found, expected = Kernel(outputs, lanes, MACHINES[machine])(inputs), graph.evaluate(outputs, inputs)
    np.testing.assert_allclose(found["y"], expected["y"], rtol=1e-13, atol=1e-307)
    assert all(node.op != "call" for node in graph.ordered(lower(outputs, single=False).values()))


@pytest.mark.parametrize("name", CASES)
def test_derivatives_agree_with_mpmath(name):
    arity = len(reference(name)[0])
    domain = {"logit": [0.01, 0.4, 0.9], "log": [0.3, 7], "log10": [0.3, 7], "log1p": [-0.7, 0.3, 7]}
    domain |= {"power": [0.3, 1, 7], "normal_logcdf": [-1e5, -30, -1, 0, 2, 12]}
    points = np.array(list(itertools.product(domain.get(name, [-2.3, -0.4, 0.3, 1, 4.5]), repeat=arity)))
    slopes = graph.gradient(outputs_of(name)["y"], [graph.placeholder(each) for each in "ab"[:arity]])
    found = Kernel(dict(zip("ab", slopes, strict=False)), 4)(dict(zip("ab", points.T, strict=False)))
    with mp.workprec(120):
        for operand, order in zip("ab", np.eye(arity, dtype=int).tolist(), strict=False):
            expected = [float(mp.diff(CASES[name][0], point, order)) for point in points.tolist()]
            np.testing.assert_allclose(found[operand], expected, rtol=1e-11, atol=1e-40)


@pytest.mark.parametrize("machine", MACHINES)
def test_powers_that_are_whole_numbers_are_exact(machine):
    pairs = [(b, k) for b in range(2, 40) for k in range(54) if b**k < 2**53] + [(10, k) for k in range(23)]
    bases, exponents = np.array(pairs, float).T
    y = graph.placeholder("y", bases.shape)
    outputs = {"known": graph.power(bases, y), "any": graph.power(graph.placeholder("x", bases.shape), y)}
    outputs["log10"] = graph.log10(10 ** y[-23:])
    found = Kernel(outputs, 4, MACHINES[machine])({"x": [bases], "y": [exponents]})
    assert found["known"][0].tolist() == found["any"][0].tolist() == [float(b**k) for b, k in pairs]
    assert found["log10"][0].tolist() == list(range(23))


def test_a_known_base_keeps_the_special_cases():
    bases = np.array([edge for edge in EDGES if 0 < edge < np.inf])
    outputs = {"y": graph.power(bases, graph.placeholder("y"))}
    assert "real_power" not in {node.op for node in graph.ordered(outputs.values())}
    expected = graph.evaluate(outputs, {"y": EDGES})["y"]
    np.testing.assert_allclose(Kernel(outputs, 4)({"y": EDGES})["y"], expected, rtol=1e-14, atol=1e-322)


@pytest.mark.parametrize("exponent", np.arange(-8, 8.5, 0.5).tolist())
def test_small_exponents_are_multiplied_out(exponent):
    outputs = {"y": graph.placeholder("x") ** exponent}
    assert graph.count_work(list(outputs.values())) < 30
    x = np.array([0.0, np.inf, np.nan, *between(-5, 5)])
    with np.errstate(all="ignore"):
        expected = x**exponent
    found = graph.evaluate(outputs, {"x": x})["y"]
    np.testing.assert_allclose(np.broadcast_to(found, x.shape), expected, rtol=(1 + abs(exponent)) * 2.0**-52)


def test_a_power_of_integers_is_real():
    assert graph.power(10, 30).value == 1e30
    assert graph.power(2, -1).value == 0.5


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_logsumexp_keeps_infinities_and_nan(length):
    rows = np.array(list(itertools.product([-np.inf, -800, 0.5, 1e4, np.inf, np.nan], repeat=length)))
    x = graph.placeholder("x", (length,))
    with np.errstate(all="ignore"):
        expected = np.logaddexp.reduce(rows, 1)
    np.testing.assert_allclose(Kernel({"y": graph.logsumexp(x)}, 4)({"x": rows})["y"], expected, rtol=1e-15)
    np.testing.assert_allclose(graph.logsumexp(rows, -1).value, expected, rtol=1e-15)
    np.testing.assert_allclose(graph.logsumexp(rows.T, 0).value, expected, rtol=1e-15)


def test_lgamma_has_a_second_derivative():
    x = graph.placeholder("x")
    (second,) = graph.gradient(graph.gradient(graph.lgamma(x), [x])[0], [x])
    assert Kernel({"y": second}, 4)({"x": [1.0]})["y"] == pytest.approx([math.pi**2 / 6])


@pytest.mark.parametrize("machine", MACHINES)
def test_random_draws_are_within_the_stated_bound_of_their_exact_transforms(machine):
    random = graph.Random(graph.placeholder("key", kind="integer"))
    outputs = {"one": random.normal(), "several": random.normal((5,)), "log": random.log_uniform((2,))}
    inputs = {"key": graph.stream_keys(1, "test", range(20_000))}
    found, exact = Kernel(outputs, 4, MACHINES[machine])(inputs), graph.evaluate(outputs, inputs)
    for name in outputs:
        np.testing.assert_allclose(found[name], exact[name], rtol=0, atol=1e-12)


def test_a_pair_of_normal_draws_points_every_way_alike():
    pair = graph.Random(graph.placeholder("key", kind="integer")).normal((2,))
    x, y = Kernel({"pair": pair})({"key": graph.stream_keys(1, "test", range(400_000))})["pair"].T
    angles, tails = np.arctan2(y, x), np.exp(-(x * x + y * y) / 2)
    counts = np.histogram2d(angles, tails, [32, 8], [[-np.pi, np.pi], [0, 1]])[0]
    assert stats.chisquare(counts.ravel()).pvalue > 1e-6
