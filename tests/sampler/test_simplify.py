"""A simplified density against the plain one: the same value and gradient, for less work."""

import math

import numpy as np
import pytest
from mpmath import mp

from hastings_sampler import codegen, graph
from hastings_sampler.distributions import DISTRIBUTIONS
from tests.sampler.test_codegen import assert_agrees
from tests.sampler.test_gradient import CountedGraph

P = graph.placeholder("p", (12,))
A, B, S, BETA, EFFECTS = P[0], P[1], P[2], P[3:6], P[6:]


class Sample:
    def __init__(self, rows):
        generator = np.random.default_rng(rows)
        self.x, self.y = (graph.data(generator.normal(size=rows)) for _ in range(2))
        self.table = graph.data(generator.normal(size=(rows, 3)))
        self.errors = graph.data(generator.uniform(0.5, 2, rows))
        self.group = graph.data(generator.integers(5, size=rows))
        self.flag = graph.data(generator.integers(2, size=rows))
        self.count = graph.data(generator.poisson(2, rows))


def rows_of(name, x, *positional, **named):
    return DISTRIBUTIONS[name].bind(positional, named).log_density(x)


def in_a_loop(d):
    def add(i, carried):
        return {"total": carried["total"] + graph.sum(rows_of("normal", d.y, EFFECTS[i] * d.x, S))}

    return graph.repeat(3, {"total": 0.0}, add)["total"]


# Models whose cost must not grow with their rows.
FOLDED = {
    "mean": lambda d: rows_of("normal", d.y, A, S),
    "line": lambda d: rows_of("normal", d.y, A + B * d.x, S),
    "matrix": lambda d: rows_of("normal", d.y, A + d.table @ BETA, graph.exp(S)),
    "known errors": lambda d: rows_of("normal", d.y, A - d.x * B * d.flag, d.errors),
    "scaled errors": lambda d: rows_of("normal", d.y, A + B * d.x, S * d.errors),
    "collinear": lambda d: rows_of("normal", d.y, A * d.x + B * d.x + S * (0 * d.x), 2.0),
    "groups": lambda d: rows_of("normal", d.y, EFFECTS[d.group] + d.table @ BETA, S),
    "crossed groups": lambda d: rows_of("normal", d.y, S * EFFECTS[d.group] + BETA[d.flag] + A * d.x, S),
    "slopes by group": lambda d: rows_of("normal", d.y, EFFECTS[d.group] * d.x + A, S),
    "lines by group": lambda d: rows_of(
        "normal", d.y, EFFECTS[d.group] + (B * EFFECTS**2)[d.group] * d.x + d.table @ BETA, S * d.errors
    ),
    "crossed slopes": lambda d: rows_of(
        "normal", d.y, (EFFECTS[d.group] * d.x + BETA[d.flag]) * d.errors + EFFECTS[d.group] * d.flag, S
    ),
    "masked groups": lambda d: rows_of("normal", d.y, graph.where(d.x > 0, EFFECTS[d.group], A), S),
    "linear by group": lambda d: d.y * (EFFECTS[d.group] * d.x + BETA[d.flag] + A * d.x),
    "masked": lambda d: rows_of("normal", d.y, graph.where(d.x > 0, A, B * d.x), S),
    "weighted": lambda d: d.count * rows_of("normal", d.y, A, S),
    "by hand": lambda d: -graph.sum((d.y - A - B * d.x) ** 2) / (2 * S**2),
    "by hand, weighted": lambda d: -((d.y - A) ** 2) / (2 * d.errors**2),
    "lognormal": lambda d: rows_of("lognormal", d.errors, A + B * d.x, S),
    "linear": lambda d: d.y * (d.table @ BETA) - 3 * A,
    "poisson": lambda d: rows_of("poisson", d.count, S),
    "exposure": lambda d: rows_of("poisson", d.count, graph.exp(A) * d.errors),
    "gamma": lambda d: rows_of("gamma", d.errors, A, rate=S),
    "bernoulli": lambda d: rows_of("bernoulli", d.flag, S),
    "repeated rows": lambda d: rows_of("bernoulli", d.flag, logit=A + EFFECTS[d.group]),
    "repeated counts": lambda d: rows_of("negative_binomial", graph.minimum(d.count, 5), mean=A, size=S),
    "loop": in_a_loop,
}
# Models that keep a cost for each row, with the most that it may be, as a share of the plain cost.
THINNED = {
    "logistic": (lambda d: rows_of("bernoulli", d.flag, logit=d.table @ BETA), 0.75),
    "logistic by hand": (
        lambda d: d.flag * graph.log(p := graph.inv_logit(A * d.x)) + (1 - d.flag) * graph.log(1 - p),
        0.7,
    ),
    "chosen side": (
        lambda d: graph.where(d.flag, graph.log(p := graph.inv_logit(A * d.x)), graph.log1p(-p)),
        0.4,
    ),
    "mixture": (lambda d: graph.logaddexp(rows_of("normal", d.y, A, S), rows_of("normal", d.y, B, 2.0)), 0.9),
    "cauchy": (lambda d: -graph.log1p(((d.y - A) / S) ** 2), 0.7),
    "curve": (lambda d: rows_of("normal", d.y, graph.exp(A * d.x), S), 1),
    "change point": (lambda d: rows_of("poisson", d.count, graph.where(d.x < B, A, S)), 0.4),
    "spread by group": (lambda d: rows_of("normal", d.y, A, EFFECTS[d.group]), 0.5),
    "censored": (
        lambda d: graph.where(d.flag, graph.normal_logcdf(d.y - A), graph.lgamma(d.errors + S)),
        0.6,
    ),
    "counts": (lambda d: rows_of("poisson", d.count, graph.exp(d.table @ BETA)), 0.7),
    "truncated": (lambda d: graph.where((d.errors > A) & (S > 0), -graph.softplus(d.x * B), -np.inf), 0.8),
}
MODELS = FOLDED | {name: model for name, (model, _) in THINNED.items()}


def both(model, rows):
    plain = graph.sum(model(Sample(rows)))
    return plain, graph.simplify(plain)


def work_for_each_row(model):
    few, many = ([graph.count_work([density]) for density in both(model, rows)] for rows in (500, 1500))
    return (np.array(many) - few) / 1000


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("rows", [1, 9, 300])
def test_values_gradients_and_rejections_are_kept(name, rows):
    points = np.random.default_rng(0).uniform(0.05, 0.95, (30, 12))
    points[10:20] -= 0.3
    points[20, :], points[21, :2], points[22, 2], points[23, 3:6] = np.nan, 0.0, 0.0, 0.0
    points[24, 0], points[25, 2], points[26, 11], points[27, 0] = np.nan, 1.0, np.nan, np.inf
    plain, simple = (
        graph.evaluate({"value": density, "slope": graph.gradient(density, [P])[0]}, {"p": points})
        for density in both(MODELS[name], rows)
    )
    accepted = np.isfinite(plain["value"])
    np.testing.assert_allclose(simple["value"][accepted], plain["value"][accepted], rtol=1e-12, atol=1e-11)
    np.testing.assert_array_equal(simple["value"][:27] > -np.inf, plain["value"][:27] > -np.inf)
    assert not np.isnan(simple["value"][:27][plain["value"][:27] == -np.inf]).any()
    assert not np.isfinite(simple["value"][~accepted]).any()
    smooth = accepted & np.isfinite(plain["slope"]).all(1) & (points[:, 2] % 1 != 0)
    np.testing.assert_allclose(simple["slope"][smooth], plain["slope"][smooth], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", FOLDED)
def test_rows_cost_nothing(name):
    assert work_for_each_row(FOLDED[name])[1] == 0


@pytest.mark.parametrize("name", THINNED)
def test_rows_cost_less(name):
    model, share = THINNED[name]
    plain, simple = work_for_each_row(model)
    assert simple <= share * plain


@pytest.mark.parametrize("name", ["groups", "logistic", "mixture", "cauchy", "change point", "truncated"])
@pytest.mark.parametrize("lanes", [1, 8])
def test_kernels_agree(name, lanes):
    density = both(MODELS[name], 300)[1]
    inputs = {"p": np.random.default_rng(0).uniform(0.05, 0.5, (lanes, 12))}
    assert_agrees({"value": density, "slope": graph.gradient(density, [P])[0]}, inputs, lanes)


@pytest.mark.parametrize("seed", range(100))
def test_random_graphs_keep_their_values(seed):
    program = CountedGraph(seed, 3)
    plain = program.scalar(10)
    found = graph.evaluate({"plain": plain, "simple": graph.simplify(plain)}, program.inputs)
    np.testing.assert_allclose(found["simple"], found["plain"], rtol=1e-10, atol=1e-10)


def random_rows(generator, d, depth):
    """An expression over a sample's rows, rich in the forms that are folded."""
    if depth == 0:
        leaves = [A, B, 1.5, d.x, d.y, d.flag, d.table @ BETA, EFFECTS[d.group], graph.log(S), P[:1]]
        return graph.convert(leaves[generator.integers(len(leaves))], "real")
    a, b = (random_rows(generator, d, generator.integers(depth)) for _ in range(2))
    forms = [
        a + b,
        a - b,
        a - b,
        -a,
        a * b,
        a * d.x,
        B * a,
        a / d.errors,
        a / (S * d.errors),
        a * a,
        d.flag * a,
    ]
    forms += [graph.where(test, a, b) for test in (d.flag, d.x > 1, A > 0, d.y > B)]
    forms += [graph.where(a > -3, b, -np.inf), graph.where((B < -1) | (a > 4), np.nan, b)]
    forms += [graph.softplus(a), graph.logaddexp(a, b), graph.log1p(a * a), graph.log(a + 4)]
    return forms[generator.integers(len(forms))]


@pytest.mark.parametrize("seed", range(200))
def test_random_sums_over_data_keep_their_values_and_gradients(seed):
    generator = np.random.default_rng(seed)
    densities = both(
        lambda d: random_rows(generator, d, 4) ** (1 + seed % 2) + random_rows(generator, d, 3), 150
    )
    points = generator.normal(size=(12, 12))
    plain, simple = (
        graph.evaluate({"value": density, "slope": graph.gradient(density, [P])[0], "p": P}, {"p": points})
        for density in densities
    )
    finite = np.isfinite(plain["value"])
    np.testing.assert_array_equal(np.isfinite(simple["value"]), finite)
    np.testing.assert_array_equal(simple["value"] == np.inf, plain["value"] == np.inf)
    for name in ("value", "slope"):
        np.testing.assert_allclose(simple[name][finite], plain[name][finite], rtol=1e-9, atol=1e-9)


def value_at(density, *point):
    return graph.evaluate({"y": graph.simplify(density)}, {"p": [np.resize(point, 12)]})["y"][0]


@pytest.mark.parametrize(("centre", "spread"), [(1e9, 1e-3), (0, 1e-200), (1e200, 1e190)])
@pytest.mark.parametrize("grouped", [False, True])
def test_digits_are_kept_at_any_scale(centre, spread, grouped):
    generator = np.random.default_rng(0)
    group = generator.integers(2, size=5000) * grouped
    means = np.array([centre, 0.0])[group]
    y, errors = means + spread * generator.normal(size=5000), generator.uniform(0.5, 2, 5000)
    z = (y - (P[:2][group] if grouped else A)) / errors / S
    exact = (y - means) / errors / spread
    assert value_at(graph.sum(z * z), centre, 0, spread) == pytest.approx((exact**2).sum(), rel=1e-13)
    assert value_at(graph.sum(z), centre, 0, spread) == pytest.approx(exact.sum(), rel=1e-10)


def test_a_nearly_perfect_fit_keeps_its_residuals():
    generator = np.random.default_rng(0)
    x = 2000 + generator.normal(size=200)
    y = 3 + 5 * x + 1e-6 * generator.normal(size=200)
    with mp.workprec(200):
        exact = float(sum((mp.mpf(b) - 3 - 5 * mp.mpf(a)) ** 2 for a, b in zip(x, y, strict=True)))
    assert value_at(graph.sum((y - A - B * graph.data(x)) ** 2), 3, 5) == pytest.approx(
        exact, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("spread", [1, 1e-6])
def test_a_line_in_each_of_many_groups_costs_nothing_for_each_row_and_keeps_its_residuals(spread):
    generator, lines = np.random.default_rng(0), graph.placeholder("lines", (2, 300))
    truth, group = generator.normal(size=lines.shape), generator.integers(300, size=30_000)
    x = 2000 + generator.normal(size=len(group))
    y = truth[0, group] + truth[1, group] * x + spread * generator.normal(size=len(group))
    plain = graph.sum((y - lines[0][group] - lines[1][group] * x) ** 2)
    found = graph.evaluate({"plain": plain, "simple": graph.simplify(plain)}, {"lines": truth[None]})
    assert found["simple"] == pytest.approx(found["plain"], rel=1e-12 / spread, abs=0)
    assert graph.count_work([graph.simplify(plain)]) < len(group) / 3


def test_terms_that_cancel_within_a_row_stay_together():
    y = graph.data(1e12 + np.random.default_rng(0).normal(size=5000))
    density = graph.sum(y - abs(y * A))
    assert value_at(density, 1.0) == 0


@pytest.mark.parametrize("mean", [3, 1e3, 5e6])
def test_poisson_counts_of_any_size_keep_their_digits(mean):
    generator = np.random.default_rng(0)
    x = generator.normal(size=50_000)
    counts = generator.poisson(mean * np.exp(x / 100))
    rows = rows_of("poisson", graph.data(counts), graph.exp(A + B * graph.data(x)))
    points = {"p": np.array([np.log(mean), 0.01, *np.zeros(10)]) + generator.normal(0, 1e-6, (8, 12))}
    found = codegen.Kernel({"sum": graph.simplify(graph.sum(rows))})(points)["sum"]
    exact = [math.fsum(each) for each in graph.evaluate({"rows": rows}, points)["rows"]]
    # Only differences between points move a chain.
    assert np.std(found - exact) < 1e-5


def test_tiny_softplus_terms_are_kept_where_something_magnifies_them():
    x = graph.data(np.linspace(-60, -50, 100))
    exact = np.exp(x.value).sum()
    assert value_at(graph.log(graph.sum(graph.softplus(A * x))), 1.0) == pytest.approx(np.log(exact))
    assert value_at(graph.sum(B * graph.softplus(A * x)), 1.0, 1e20) == pytest.approx(1e20 * exact)


def test_what_feeds_a_jump_is_not_rounded_differently():
    steps = graph.data(49.0 * np.arange(100))
    assert value_at(graph.sum(graph.floor(steps * A / B)), 1.0, 49.0) == 4950


def test_a_coefficient_that_no_row_uses_may_be_nan():
    x = graph.data(np.linspace(-1, 1, 50))
    rows = graph.where(x > 0, graph.where(x < 0, graph.log(A), B), 0.0)
    assert value_at(graph.sum(rows), -1.0, 2.0) == 50
    by_group = graph.where(x > 0, graph.log(P[:2])[graph.convert(x > 0, "integer")], 0.0)
    assert value_at(graph.sum(by_group), -1.0, np.e) == 25


@pytest.mark.parametrize(("low", "expected"), [(-2.0, np.nan), (0.5, -np.inf)])
def test_an_infinite_coefficient_does_not_turn_a_rejection_into_an_infinite_density(low, expected):
    x = graph.data(np.linspace(low, 1, 50))
    for rows in (x * graph.log(A), x * graph.log(A) - x * B + x):
        np.testing.assert_equal(value_at(graph.sum(rows), 0.0, 1.0), expected)


def test_long_and_shared_chains_take_bounded_time_and_stack():
    x = graph.data(np.linspace(0, 1, 100))
    long = shared = abs(x - A)
    for _ in range(2000):
        long = long + abs(x - B)
    for _ in range(100):
        shared = 0.5 * (shared + shared)
    assert value_at(graph.sum(long) + graph.sum(shared), 0.0, 0.0) == pytest.approx(50 * 2002)
