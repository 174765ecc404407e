import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.density.transforms import Unconstrained, random_position
from hastings_sampler.density.variables import Variable

CONTINUOUS = [
    Variable("x"),
    Variable("x", (2, 2), lower=-3),
    Variable("x", (3,), upper=2),
    Variable("x", (3,), lower=1, upper=4),
    Variable("x", (2,), lower=-1e30, upper=1e30),
    Variable("x", (2,), "angle"),
    Variable("x", (4,), "simplex"),
    Variable("x", (2, 3), "simplex"),
    Variable("x", (1,), "ordered"),
    Variable("x", (2, 3), "ordered"),
    Variable("x", (3,), "ordered", lower=1),
    Variable("x", (3,), "ordered", upper=1),
    Variable("x", (2, 3), "ordered", lower=-2, upper=5),
]
OTHERS = [
    Variable("x", (3,), "integer", lower=2, upper=7),
    Variable("x", (3,), "integer", upper=-4),
    Variable("x", (2, 5), "permutation"),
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


@pytest.mark.parametrize("variable", CONTINUOUS, ids=repr)
def test_round_trip_and_jacobian(variable):
    size = Unconstrained(flat(variable)).dimensions
    free, nudges = np.random.default_rng(0).uniform(-2, 2, size), 1e-6 * np.eye(size)
    here = constrain(variable, [free])
    np.testing.assert_allclose(here["back"][0], free, atol=1e-12)
    above, below = (constrain(variable, free + sign * nudges)["position"] for sign in (1, -1))
    slopes = (above - below) / 2e-6
    if variable.type == "simplex":
        slopes = slopes.reshape(size, *variable.shape)[..., :-1].reshape(size, size)
    assert here["log_density"][0] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)


def test_values_near_either_bound_keep_their_digits():
    tiny = pytest.approx(np.exp(-200), rel=1e-12, abs=0)
    assert constrain(Variable("x", lower=0, upper=1), [[-200.0]])["position"][0, 0] == tiny
    assert -constrain(Variable("x", lower=-1, upper=0), [[200.0]])["position"][0, 0] == tiny
    assert constrain(Variable("x", (2,), "simplex"), [[200.0]])["position"][0, 1] == tiny


def test_a_value_rounded_onto_its_bound_has_no_density():
    assert constrain(Variable("x", lower=0, upper=1), [[50.0]])["log_density"][0] == -np.inf


@pytest.mark.parametrize("radius", [1e-6, 2.0, 1e6])
@pytest.mark.parametrize("variable", CONTINUOUS + OTHERS, ids=repr)
def test_random_positions_meet_the_constraints(variable, radius):
    assert np.isfinite(draw_positions(variable, radius, 50)["log_density"]).all()


def test_random_permutations_are_uniform():
    orders = draw_positions(Variable("x", (3,), "permutation"), 2.0, 6000)["position"]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    np.testing.assert_allclose(counts, np.full(6, 1000), atol=130)
