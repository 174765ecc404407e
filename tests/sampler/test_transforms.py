import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.density.matrices import each_matrix
from hastings_sampler.density.spread import random_position
from hastings_sampler.density.target import Target
from hastings_sampler.density.transforms import Unconstrained
from hastings_sampler.density.variables import Variable, declare, variable_input

CONTINUOUS = [
    Variable("x"),
    Variable("x", (2, 2), lower=-3),
    Variable("x", (3,), upper=2),
    Variable("x", (3,), lower=1, upper=4),
    Variable("x", (3,), lower=-1, upper=40),
    Variable("x", (3,), upper=-2),
    Variable("x", (2,), lower=-1e30, upper=1e30),
    Variable("x", (2,), "angle"),
    Variable("x", (4,), "simplex"),
    Variable("x", (2, 3), "simplex"),
    Variable("x", (1,), "ordered"),
    Variable("x", (2, 3), "ordered"),
    Variable("x", (3,), "ordered", lower=1),
    Variable("x", (3,), "ordered", upper=1),
    Variable("x", (2, 3), "ordered", lower=-2, upper=5),
    declare("x", (2, 4), lower=np.array([0, -np.inf, -np.inf, 2]), upper=np.array([np.inf, 1, np.inf, 3])),
    declare("x", (2, 2), lower=np.array([[0], [1]]), upper=np.array([2, 5])),
    declare("x", (2, 3), "ordered", lower=np.array([[0], [-np.inf]])),
    declare("x", (2, 3), "ordered", lower=np.array([[0], [1]]), upper=4),
    declare("x", (2,), offset=np.array([1, -3]), multiplier=2),
    declare("x", (2,), lower=1, offset=1, multiplier=2),
    declare("x", (3,), lower=0, offset=np.array([-3, 0.5, 4]), multiplier=2),
    declare("x", (3,), lower=-1, upper=np.array([1, 2, np.inf]), offset=np.array([-3, 3, 0]), multiplier=2),
    declare("x", (3,), "positive_ordered"),
    *(declare("x", (2, length), "unit_vector") for length in (2, 3, 5)),
    *(declare("x", (2, length), "sum_to_zero_vector") for length in (2, 4)),
    declare("x", (2, 3, 4), "sum_to_zero_matrix"),
    declare("x", (2, 2, 3), "row_stochastic_matrix"),
    declare("x", (2, 3, 2), "column_stochastic_matrix"),
    *(
        declare("x", shape, kind)
        for kind in ("corr_matrix", "cov_matrix", "cholesky_factor_corr", "cholesky_factor_cov")
        for shape in [(4, 4), (3, 2, 2)]
    ),
    *(declare("x", (1, 1), kind) for kind in ("cov_matrix", "cholesky_factor_cov")),
    declare("x", (2, 4, 2), "cholesky_factor_cov"),
]
OTHERS = [
    Variable("x", (3,), "integer", lower=2, upper=7),
    Variable("x", (3,), "integer", upper=-4),
    Variable("x", (2, 5), "permutation"),
    declare("x", (2,), "integer", lower=np.array([0.5, 7]), upper=np.array([3, 9])),
    declare("x", (2, 1), "simplex"),
    declare("x", (1, 3), "sum_to_zero_matrix"),
    declare("x", (1, 1), "corr_matrix"),
    declare("x", (1, 1), "cholesky_factor_corr"),
]


def flat(variable):
    return Target((variable,), graph.constant(0.0))


def constrain(variable, free):
    space = Unconstrained(flat(variable))
    point = space.point(graph.placeholder("free", (space.dimensions,)))
    return graph.evaluate(point | {"back": space.unconstrain(point["position"])}, {"free": np.array(free)})


def draw_positions(variable, radius, count):
    target, random = flat(variable), graph.Random(graph.placeholder("key", kind="integer"))
    position = random_position(target, random, graph.data(radius))
    outputs = {"position": position, "log_density": target.log_density(position)}
    return graph.evaluate(outputs, {"key": graph.stream_keys(1, "test", range(count))})


def named(variable):
    return f"{variable.type}{list(variable.shape)}"


def check_map(*variables):
    target = Target(variables, graph.constant(0.0))
    space = Unconstrained(target)
    size = space.dimensions
    point = space.point(given := graph.placeholder("free", (size,)))
    point["back"] = space.unconstrain(point["position"])
    weights = np.random.default_rng(1).normal(size=target.dimensions)
    point["sum"] = point["log_density"] + graph.sum(point["position"] * weights)
    [point["gradient"]] = graph.gradient(point["sum"], [given])
    free, nudges = np.random.default_rng(0).uniform(-2, 2, size), 1e-6 * np.eye(size)
    here, above, below = (graph.evaluate(point, {"free": free + sign * nudges}) for sign in (0, 1, -1))
    np.testing.assert_allclose(here["back"][0], free, atol=1e-10)
    np.testing.assert_allclose(
        here["gradient"][0], (above["sum"] - below["sum"]) / 2e-6, atol=1e-6, rtol=1e-6
    )
    slopes = (above["position"] - below["position"]) / 2e-6
    # Spheres and sums of zero have the measure of their surface, and others that of the free elements.
    if variables[0].type != "unit_vector" and "sum_to_zero" not in variables[0].type:
        slopes = slopes[:, np.concatenate([variable.independent for variable in variables])]
    assert here["log_density"][0] == pytest.approx(np.linalg.slogdet(slopes @ slopes.T)[1] / 2, abs=1e-6)


@pytest.mark.parametrize("variable", CONTINUOUS, ids=named)
def test_round_trip_jacobian_and_gradient(variable):
    check_map(variable)


def test_declarations_that_read_earlier_variables():
    a = declare("a", (2,), lower=0)
    b = declare("b", (2,), lower=-variable_input(a), upper=graph.sum(variable_input(a)))
    c = declare("c", (3, 2), offset=variable_input(b), multiplier=variable_input(a)[0])
    d = declare("d", (3,), "ordered", lower=variable_input(c)[0, 1])
    e = declare("e", (2,), upper=graph.where(np.array([True, False]), variable_input(d)[:2], np.inf))
    check_map(a, b, declare("empty", (0, 3), "simplex"), c, d, e)


def test_values_near_either_bound_keep_their_digits():
    tiny = pytest.approx(np.exp(-200), rel=1e-12, abs=0)
    assert constrain(Variable("x", lower=0, upper=1), [[-200.0]])["position"][0, 0] == tiny
    assert -constrain(Variable("x", lower=-1, upper=0), [[200.0]])["position"][0, 0] == tiny
    assert constrain(Variable("x", (2,), "simplex"), [[200.0]])["position"][0, 1] == tiny


@pytest.mark.parametrize("bounds", [(-1e5, 1e5), (-3, 700), (-100, np.inf), (-np.inf, 0.5)])
def test_values_near_zero_keep_their_digits_between_wide_bounds(bounds):
    found = constrain(Variable("x", (), "real", *bounds), [[1e-30], [3e-30]])
    np.testing.assert_allclose(found["back"][:, 0], [1e-30, 3e-30], rtol=1e-12)


@pytest.mark.parametrize(
    ("variables", "near", "clear"),
    [
        ([declare("x", (2,), "ordered")], [5, 5 + 1e-14], [5, 5 + 1e-9]),
        ([declare("x", (2,), "ordered")], [-1e9, 1e-8], [-1e9, 1e-3]),
        ([A := declare("a"), declare("x", lower=variable_input(A))], [0, 1e-300], [0, 1e-30]),
        ([declare("x", (2, 2), "cov_matrix")], [1, 2, 2, 4 + 1e-14], [1, 2, 2, 4.001]),
    ],
)
def test_slack_tells_where_a_joint_constraint_is_within_rounding(variables, near, clear):
    target = Target(tuple(variables), graph.constant(0.0))
    slack = target.slack(graph.placeholder("position", (target.dimensions,)))
    found = graph.evaluate({"slack": slack}, {"position": np.array([near, clear])})["slack"]
    assert (found < 2**-43).any(axis=1).tolist() == [True, False]


def test_a_value_rounded_onto_its_bound_has_no_density():
    assert constrain(Variable("x", lower=0, upper=1), [[50.0]])["log_density"][0] == -np.inf


@pytest.mark.parametrize("radius", [1e-6, 2.0, 1e6])
@pytest.mark.parametrize("variable", CONTINUOUS + OTHERS, ids=named)
def test_random_positions_meet_the_constraints(variable, radius):
    inside = np.isfinite(draw_positions(variable, radius, 50)["log_density"])
    # Far out, a product of factors can round to a singular matrix.
    assert inside.any() if radius > 2 and variable.type in ("corr_matrix", "cov_matrix") else inside.all()


@pytest.mark.parametrize("kind", ["corr_matrix", "cov_matrix"])
def test_large_random_matrices_are_far_from_singular(kind):
    matrices = draw_positions(declare("x", (40, 40), kind), 2.0, 20)["position"].reshape(-1, 40, 40)
    assert np.linalg.cond(matrices).max() < 1e10


def test_random_permutations_are_uniform():
    orders = draw_positions(Variable("x", (3,), "permutation"), 2.0, 6000)["position"]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    np.testing.assert_allclose(counts, np.full(6, 1000), atol=130)


def test_a_function_of_each_known_matrix_may_read_a_variable():
    stack, scale = np.arange(8.0).reshape(2, 2, 2), graph.placeholder("scale")
    scaled = each_matrix(lambda matrix: scale * matrix.T, graph.data(stack))
    found = graph.evaluate({"scaled": scaled}, {"scale": np.array([3.0])})["scaled"][0]
    np.testing.assert_array_equal(found, 3 * stack.transpose(0, 2, 1))
