"""What is read from a density's graph: the edges and equations that it implies, and the funnels in it."""

import re
from contextlib import suppress
from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import graph, sample
from hastings_sampler.density.transforms import Unconstrained
from hastings_sampler.errors import SpecError
from hastings_sampler.structure.latents import centrings
from hastings_sampler.structure.lattice import lattice_changes
from hastings_sampler.targets import log_density_at
from tests.sampler.harness import Case, check
from tests.sampler.language.building import build

INF = np.inf


def variable(name, *shape, **bounds):
    return {"name": name, "shape": list(shape), **bounds}


@pytest.mark.parametrize(
    ("fields", "edges"),
    [
        ({"density": "(x > 0) * x^-0.9 * exp(-x)"}, (0, INF)),
        ({"density": "x^-0.5 * (1 - x)^-0.5"}, (0, 1)),
        ({"density": "where(x < 2, exp(x), 0)"}, (-INF, 2)),
        ({"density": "gamma_pdf(x - 5, 0.3, scale=1)"}, (5, INF)),
        ({"log_density": "log(3 - 2 * x) + sqrt(x + 1)"}, (-1, 1.5)),
        ({"log_density": "log1p(-x / 4) - x^2.2"}, (0, 4)),
        ({"model": "x ~ beta(2, 2)"}, (0, 1)),
        ({"model": "x ~ normal(0, 1); require 1 < x <= 2 or 3 < x < 4"}, (1, 4)),
        ({"model": "[1, 4, 2] ~ uniform(0, x)"}, (1, INF)),
        # None of these rules out every point beyond its edge.
        ({"log_density": "where(x > 0, log(x), x)"}, (-INF, INF)),
        ({"log_density": "-(x > 0) - x^2"}, (-INF, INF)),
        ({"log_density": "-abs(x)^0.5"}, (-INF, INF)),
        ({"density": "exp(-x^2) * (1 + (x > 0))"}, (-INF, INF)),
        ({"density": "exponential_pdf(x, rate=1) + normal_pdf(x, 0, 1)"}, (-INF, INF)),
        ({"model": "x ~ normal(0, 1); require x > 1 or x < 0"}, (-INF, INF)),
        ({"model": "x ~ normal(0, 1); require sum(x > [0, 1]) != 1"}, (-INF, INF)),
        # A negative density must be met, so that it fails the job.
        ({"density": "x * exp(-abs(x))"}, (-INF, INF)),
    ],
)
def test_an_edge_is_found_only_where_all_beyond_it_is_rejected(fields, edges):
    target = build(**fields)
    [found] = target.narrowed.variables
    points = np.linspace(-10, 10, 401)
    beyond = points[(points < found.lower) | (points > found.upper), None]
    assert not beyond.size or not (log_density_at(target, beyond) > -np.inf).any()
    assert (found.lower, found.upper) == edges


NUMBERS = [
    "log(N)",
    "sqrt(N)",
    "N^1.3",
    "log1p(N)",
    "where(C, N, N)",
    "where(C, N, -inf)",
    "(N + N)",
    "(N - N)",
]
NUMBERS += ["(N * N)", "(N / N)", "-N", "exp(N)", "log(C)", "sum(N)", "max(N)", "gamma_logpdf(N, 2, rate=1)"]
CONDITIONS = ["(N < N)", "(N >= N)", "(C and C)", "(C or C)", "(not C)", "(sum(C) > 0)"]
LEAVES = ["x", "(2 - x)", "(x / 2 + 1)", "x", "1", "-0.5", "[1, -1]", "x[0]"]


def grown(text, generator, depth):
    def fill(match):
        forms = CONDITIONS[: 6 if depth > 0 else 2] if match[0] == "C" else NUMBERS
        if match[0] == "N" and (depth <= 0 or generator.random() < 0.35):
            return generator.choice(LEAVES)
        return f"({grown(generator.choice(forms), generator, depth - 1)})"

    return re.sub("[NC]", fill, text)


def test_no_edge_of_a_random_model_cuts_off_a_possible_point():
    generator, edges = np.random.default_rng(0), 0
    points = np.array(list(product(np.arange(-5, 5, 0.25), repeat=2)))
    for _ in range(600):
        model = grown(generator.choice(["target += N", "require C; target += N"]), generator, 3)
        with suppress(SpecError):
            target = build(variables=[variable("x", 2)], model=model)
            [found] = target.narrowed.variables
            beyond = points[((points < found.lower) | (points > found.upper)).any(axis=1)]
            edges += bool(beyond.size)
            assert not beyond.size or not (log_density_at(target, beyond) > -np.inf).any(), model
    assert edges > 100


@pytest.mark.parametrize(
    ("model", "lower"),
    [
        ("x ~ gamma(0.5, rate=1)", 0),
        ("for i in range(3) { require x[i] > i }", 0),
        ("require x[0] > 0", -INF),
        ("require sum(x) > 0", -INF),
        ("require max(x) > 0", -INF),
        ("target += where([1, 1, 0], log(x), 0)", -INF),
    ],
)
def test_an_array_has_an_edge_only_if_each_element_does(model, lower):
    assert build(variables=[variable("x", 3)], model=model).narrowed.variables[0].lower == lower


@pytest.mark.parametrize(
    ("target", "truth"),
    [
        ({"density": "(x > 0) * x^-0.9 * exp(-x)"}, stats.gamma(0.1)),
        ({"log_density": "-0.7 * log(x) - 0.5 * log(1 - x)"}, stats.beta(0.3, 0.5)),
    ],
)
def test_mass_that_piles_against_an_undeclared_edge_is_all_found(target, truth):
    shares = truth.cdf(sample({"target": target, "until": {"ess": 20_000}, "seed": 1}).samples)
    assert [np.mean(shares < level) for level in (0.01, 0.05)] == pytest.approx([0.01, 0.05], rel=0.25)


@pytest.mark.parametrize("kind", ["auto", "hmc", "dram", "componentwise"])
def test_a_chain_may_start_on_an_edge_that_is_inside_the_support(kind):
    case = Case({"model": "x ~ exponential(rate=2)"}, [(0, stats.expon(scale=0.5))])
    check(case, {"kind": kind}, start=0)


PAIR, ONE = [variable("v"), variable("x", 4)], [variable("x", 5)]
FUNNELS = {
    "by hand": {"variables": PAIR, "log_density": "-v^2 / 2 - sum(x^2) / (2 * exp(6 * v)) - 12 * v"},
    "dot product": {"variables": PAIR, "log_density": "-v^2 / 2 - x @ x * exp(-4 * v) / 2 - 8 * v"},
    "density": {"variables": PAIR, "density": "normal_pdf(v) * prod(student_t_pdf(x, 30, v, exp(2 * v)))"},
    "loop": {"variables": PAIR, "model": "v ~ normal(); for i in range(4) { x[i] ~ normal(1, exp(2 * v)) }"},
    "slice": {"variables": ONE, "model": "x[0] ~ normal(); x[1:] ~ logistic(0, exp(2 * x[0]))"},
    "scattered": {
        "variables": ONE,
        "model": "x[0] ~ normal(); x[[3, 1]] ~ normal(0, exp(2 * x[0])); x[2:5:2] ~ normal(x[1], exp(x[0]))",
    },
    "series": {
        "variables": PAIR,
        "model": "v ~ normal(); x[0] ~ normal(); x[1:] ~ normal(1 + 0.9 * x[:-1], exp(2 * v))",
    },
    "lognormal": {"variables": PAIR, "model": "v ~ normal(); x ~ lognormal(v, inv_logit(3 * v))"},
}


@pytest.mark.parametrize("name", FUNNELS)
def test_non_centred_coordinates_go_there_and_back_with_the_right_jacobian(name):
    target = build(**FUNNELS[name]).narrowed
    space, free = Unconstrained(target, centrings(target)[0]), graph.placeholder("free", (5,))
    values, log_jacobian = space.constrain(free)
    outputs = {"position": target.join(values), "jacobian": log_jacobian}
    outputs["back"] = space.unconstrain(outputs["position"])
    points = np.random.default_rng(0).normal(0, 0.5, 5) + 1e-6 * np.vstack([np.zeros(5), np.eye(5)])
    found = graph.evaluate(outputs, {"free": points})
    np.testing.assert_allclose(found["back"], points, atol=1e-12)
    slopes = (found["position"][1:] - found["position"][0]) / 1e-6
    assert found["jacobian"][0] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-4)


@pytest.mark.parametrize("name", FUNNELS)
def test_a_funnel_is_sampled_to_its_neck_however_it_is_written(name):
    result = check(Case(FUNNELS[name], [(0, stats.norm())]), {"kind": "auto"}, chains=16)
    assert result.settings["proposal"]["tuned"]["non_centred"] == ["x"]


@pytest.mark.parametrize(
    "model",
    [
        "v ~ normal(); x ~ normal(v, 2)",
        "v ~ normal(); target += logaddexp(normal_logpdf(x, 0, exp(v)), normal_logpdf(x, 5, 1))",
        "v ~ normal(); x ~ normal(0, 1 + sum(x^2))",
        "v ~ normal(0, exp(x[0])); x ~ normal(0, exp(v))",
    ],
)
def test_a_scale_that_is_known_or_hangs_on_its_own_value_is_left_alone(model):
    assert centrings(build(variables=PAIR, model=model)) == [[]]


@pytest.mark.parametrize(
    "model",
    [
        "x ~ laplace(0, 1); [1, -2, 0, 1] ~ normal(x * v, 1)",
        "x ~ laplace(0, 1); [1, -2, 0, 1] ~ normal(x, exp(v))",
        "target += -(x^2)^1.7 - exp(v) * x^2",
        "x[0] ~ logistic(); x[1:] ~ normal(); 3 ~ normal(x[0] * v, 1)",
    ],
)
def test_a_scale_that_would_make_a_funnel_is_only_a_second_choice(model):
    first, second = centrings(build(variables=PAIR, model=f"v ~ normal(); {model}"))
    assert not first
    assert second


def test_a_model_that_is_non_centred_as_written_is_first_tried_so():
    model = "v ~ normal(); x ~ normal(0, 1); cos(arange(20)) ~ normal(x * exp(v), 0.01)"
    fields = {"variables": [variable("v"), variable("x", 20)], "model": model}
    first, [block] = centrings(build(**fields))
    assert (first, block.variable.name) == ([], "x")
    result = sample({"target": fields, "seed": 1})
    assert result.settings["proposal"]["tuned"]["non_centred"] == ["x"]


COIN_FLIPS = {"kind": "distribution", "name": "discrete_uniform", "params": {"low": 0, "high": 2}}


def table(rows, columns):
    """Independent counts with fixed margins, whose first cell is hypergeometric."""
    target = {
        "variables": [variable("n", len(rows), len(columns), type="integer", lower=0)],
        "data": {"r": rows, "c": columns},
        "model": "require sum(n, axis=1) == r; require sum(n, axis=0) == c; target += -lgamma(n + 1)",
    }
    return Case(target, [(0, stats.hypergeom(sum(rows), rows[0], columns[0]))])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("margins", [([6, 3], [5, 4]), ([4, 3], [3, 2, 2])])
def test_tables_with_fixed_margins_are_all_visited(margins, seed):
    check(table(*margins), {"kind": "auto"}, chains=16, seed=seed)


@pytest.mark.parametrize(
    ("start", "fields"),
    [
        (
            [[0, 0, 5, 0], [30, 0, 0, 0], [0, 2, 0, 0], [10, 1, 15, 34]],
            {"proposal": {"kind": "componentwise"}},
        ),
        ([[5000, 0], [10_000, 20_000]], {"proposal": {"kind": "auto"}}),
        ([[4, 0, 0], [0, 2, 1]], {"proposal": {"kind": "auto"}, "tempering": {"temperatures": 3}}),
        ([[2, 0], [0, 2]], {"proposal": COIN_FLIPS, "tempering": {"temperatures": 3}}),
    ],
)
def test_a_table_moves_from_a_start_in_a_corner(start, fields):
    case = table(np.sum(start, axis=1).tolist(), np.sum(start, axis=0).tolist())
    check(case, **fields, chains=16, start={"n": start}, thin=2)


@pytest.mark.parametrize("seed", range(20))
def test_lattice_changes_keep_the_equations_and_span_all_that_do(seed):
    weights = np.random.default_rng(seed).integers(-6, 7, (2, 5))
    target = build(
        variables=[variable("n", 5, type="integer")], data={"w": weights / 2}, model="require w @ n == 3"
    )
    changes = lattice_changes(target, np.arange(5))
    assert not (changes @ weights.T).any()
    free = 5 - np.linalg.matrix_rank(weights)
    # Rows span every whole-number point of their space if their minors have no common factor.
    minors = [np.linalg.det(changes[:free, list(chosen)]) for chosen in combinations(range(5), free)]
    assert np.gcd.reduce(np.round(minors).astype(int)) == 1
