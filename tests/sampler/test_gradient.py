"""Gradients against finite differences on seeded random graphs, and cases where NaN or time could leak."""

import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from tests.sampler.test_codegen import RandomGraph, assert_agrees

X = graph.placeholder("x", (4,))
MATRIX = graph.placeholder("x", (4, 4))


class CountedGraph(RandomGraph):
    """Its loops have known counts, and every one of its results counts towards a scalar."""

    def loop(self, depth):
        if depth > 1:
            return self.elementwise(depth)

        def body(index, carried):
            outer = list(self.pool)
            table = self.pick(lambda node: node.shape)
            self.pool += [index * 0.1, *carried.values(), table[index]]
            self.grow(self.generator.integers(5), depth + 1)
            after = {name: self.following(value, depth) for name, value in carried.items()}
            row, self.pool = self.pick(lambda node: node.ndim < 2), outer
            return after, {"row": row}

        carried, rows = graph.scan(self.choose([1, 2, 3]), {"a": self.pick(), "b": self.pick()}, body)
        return self.choose([*carried.values(), rows["row"]])

    def scalar(self, count):
        self.grow(count)
        mixed = [graph.sum(node * self.generator.normal(size=node.shape)) for node in self.pool[-count:]]
        return sum(mixed)


def assert_matches_differences(scalar, inputs, generator, tolerance=1e-5):
    """Along a random direction in all the varying inputs at once."""
    variables = [node for node in graph.ordered([scalar]) if node.op == "input" and node.varying]
    names = [node.attr[0] for node in variables]
    slopes = dict(zip(names, graph.gradient(scalar, variables), strict=True))
    found = graph.evaluate(slopes, inputs)
    direction = {name: generator.normal(size=np.shape(inputs[name])) for name in names}
    ends = [
        graph.evaluate(
            {"y": scalar}, inputs | {name: inputs[name] + step * direction[name] for name in names}
        )
        for step in (1e-7, -1e-7)
    ]
    along = sum((found[name] * direction[name]).reshape(len(direction[name]), -1).sum(1) for name in names)
    assert np.isfinite(along).all()
    np.testing.assert_allclose(along, (ends[0]["y"] - ends[1]["y"]) / 2e-7, rtol=tolerance, atol=tolerance)
    return slopes


def slope_of(function, point):
    x = graph.placeholder("x", np.shape(point))
    return graph.evaluate({"y": graph.value_and_gradient(function, x)[1]}, {"x": [point]})["y"][0]


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs_agree_with_finite_differences(seed):
    lanes, chains = [(4, 3), (1, 1)][seed % 2]
    program = CountedGraph(seed, chains)
    slopes = assert_matches_differences(program.scalar(8), program.inputs, program.generator)
    if seed < 16:
        assert_agrees(slopes, program.inputs, lanes)


def covariance(a):
    return a @ a.T + np.eye(4)


MATRIX_FUNCTIONS = {
    "cumsum": lambda a: graph.cumsum(a) + graph.cumsum(a[1]),
    "cholesky": lambda a: graph.cholesky(covariance(a) + np.triu(np.ones((4, 4)), 1) * a),
    "solve_lower": lambda a: graph.solve_lower(a + 5 * np.eye(4), a.T[:, 1:]),
    "solve_lower_vector": lambda a: graph.solve_lower(a + 5 * np.eye(4), a[0]),
    "solve": lambda a: graph.solve(a + 5 * np.eye(4)[::-1], a[:, :2] ** 2),
    "solve_vector": lambda a: graph.solve(a + 5 * np.eye(4)[[1, 2, 3, 0]], a[2]),
    "logdet": lambda a: graph.logdet(a + 5 * np.eye(4)[[1, 0, 3, 2]]),
    "logsumexp": lambda a: graph.logsumexp(a, 1) + graph.logsumexp(a[:2], 0) + graph.logsumexp(a),
    "slices": lambda a: a[::2, 1:3] * a[1:3, ::-2] + a[:, 1][:2] + a[3, 2] + a[1:, 0][1:],
    "masked_product": lambda a: (
        graph.where(a[0] > 0, a @ a[1] + a[2] @ a, 0.0) + graph.where(a > 0, a @ a, 1.0)
    ),
}


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("name", MATRIX_FUNCTIONS)
def test_matrix_functions_and_their_gradients(name, lanes):
    generator, result = np.random.default_rng(1), MATRIX_FUNCTIONS[name](MATRIX)
    inputs = {"x": generator.normal(size=(lanes, 4, 4))}
    scalar = graph.sum(result * generator.normal(size=result.shape))
    assert_agrees({"y": result, **assert_matches_differences(scalar, inputs, generator)}, inputs, lanes)


def test_a_cholesky_factor_has_a_second_derivative():
    generator = np.random.default_rng(1)
    inputs, factor = {"x": generator.normal(size=(4, 4, 4))}, graph.cholesky(covariance(MATRIX))
    (slope,) = graph.gradient(graph.sum(graph.sin(factor)), [MATRIX])
    scalar = graph.sum(slope * generator.normal(size=(4, 4)))
    assert_agrees(assert_matches_differences(scalar, inputs, generator), inputs, 4)


def test_each_lane_pivots_on_its_own_and_bad_matrices_give_no_finite_answer():
    matrices = [
        np.eye(4)[[1, 0, 2, 3]],
        np.eye(4)[[1, 2, 0, 3]],
        -np.eye(4),
        np.ones((4, 4)),
        np.eye(4) * np.nan,
    ]
    outputs = {"logdet": graph.logdet(MATRIX), "solve": graph.solve(MATRIX, np.arange(4.0))}
    found = Kernel(outputs | {"factor": graph.cholesky(MATRIX)[3, 3]})({"x": matrices})
    np.testing.assert_equal(found["logdet"], [np.nan, 0, 0, -np.inf, np.nan])
    np.testing.assert_equal(found["solve"][:3], [[1, 0, 2, 3], [2, 0, 1, 3], [0, -1, -2, -3]])
    assert not np.isfinite(found["solve"][3:]).all(1).any()
    assert np.isnan(found["factor"]).all()


def logs_in_a_loop(x):
    def body(i, carried):
        return {
            "total": carried["total"] + graph.where(x[i] > 0, carried["log"], 0.0),
            "log": graph.log(x[i + 1]),
        }

    return graph.repeat(4, {"total": 0.0, "log": graph.log(x[0])}, body)["total"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: graph.sum(graph.where(x > 0, graph.log(x), 0.0)),
        lambda x: graph.sum(
            graph.where(x > 0, graph.log(x) / 2, 0.0) + graph.where(x >= 1, graph.log(x) / 2, 0)
        ),
        lambda x: graph.sum(graph.log(x)[2:]),
        lambda x: graph.sum(graph.log(x)[np.array([3, 2])]),
        lambda x: graph.sum(graph.where(x > 9, graph.log(x[1]) * graph.log(x), 0.0)) + graph.log(x[2] * x[3]),
        lambda x: graph.where(x[0] > 0, graph.sum(1 / x), graph.log(x[2] * x[3])),
        lambda x: graph.sum(graph.where(x > 0, graph.log(x)[:, None] @ (x[3:] * 0 + 1), 0.0)),
        logs_in_a_loop,
    ],
)
def test_what_is_not_used_leaks_no_nan(function):
    np.testing.assert_allclose(slope_of(function, [-1.0, 0.0, 2.0, 4.0]), [0, 0, 0.5, 0.25])


@pytest.mark.parametrize(
    ("point", "expected"), [([2.0, 3, 4], [12, 8, 6]), ([2.0, 0, 4], [0, 8, 0]), ([0.0, 0, 4], [0, 0, 0])]
)
def test_a_product_may_hold_zeros(point, expected):
    assert slope_of(graph.prod, point).tolist() == expected


def test_a_zero_distance_under_a_root_has_a_gradient():
    distances = np.array([0.0, 4.0])
    assert slope_of(
        lambda x: graph.sum(graph.sqrt(distances * x) + (distances * x) ** 0.3), 1.0
    ) == pytest.approx(1 + 0.3 * 4**0.3)


@pytest.mark.parametrize("nested", [False, True])
def test_gathers_in_loops_take_linear_time(nested):
    def work(rows):
        x = graph.placeholder("x", (rows, 3))

        def add_row(i, outer):
            if not nested:
                return {"sum": outer["sum"] * x[i, 0] + x[i - 1, 1]}
            return graph.repeat(3, outer, lambda j, inner: {"sum": inner["sum"] * x[i, j]})

        return graph.count_work(graph.gradient(graph.repeat(rows, {"sum": 1.0}, add_row)["sum"], [x]))

    assert work(2000) < 10.5 * work(200)


def test_value_and_gradient_share_the_forward_loop():
    both = graph.value_and_gradient(
        lambda x: graph.repeat(4, {"v": 1.0}, lambda i, c: {"v": graph.sin(c["v"] * x[i])})["v"], X
    )
    assert sum(node.op == "loop" for node in graph.ordered(both)) == 2


def test_a_gradient_with_a_loop_can_be_taken_inside_a_loop():
    def product(x):
        return graph.repeat(4, {"v": 1.0}, lambda i, carried: {"v": carried["v"] * x[i]})["v"]

    def climb(_, carried):
        first = carried["x"] + 0.1 * graph.value_and_gradient(product, carried["x"])[1]
        return {"x": first + 0.1 * graph.value_and_gradient(product, first)[1]}

    expected = point = np.array([1.0, 0.5, -1.0, 2.0])
    for _ in range(6):
        expected = expected + 0.1 * expected.prod() / expected
    found = Kernel({"x": graph.repeat(3, {"x": X}, climb)["x"]})({"x": [point]})["x"]
    np.testing.assert_allclose(found[0], expected)


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize(("switch", "expected"), [(1, 6), (-1, 1)])
def test_when_has_a_gradient(varying, switch, expected):
    x, on = graph.placeholder("x"), graph.placeholder("on", varying=varying) > 0
    (slope,) = graph.gradient(graph.when(on, {"v": x}, lambda given: {"v": given["v"] * x})["v"], [x])
    assert Kernel({"y": slope})({"x": [3.0], "on": [switch] if varying else switch})["y"] == [expected]


def test_a_call_is_refused_only_if_it_depends_on_the_variable():
    x, other = graph.placeholder("x"), graph.placeholder("other")
    factor = graph.call(np.sqrt, [other], ())
    assert graph.gradient(x * factor, [x]) == [factor]
    with pytest.raises(graph.NotDifferentiableError):
        graph.gradient(x * factor, [other])


def test_a_view_that_the_graph_saw_through_is_refused_rather_than_missed():
    joined = graph.concatenate([X, 2 * X])
    with pytest.raises(ValueError, match="value_and_gradient"):
        graph.gradient(graph.sum(joined[:4]), [joined])
    slope = graph.value_and_gradient(lambda point: graph.sum(point[:4]), joined)[1]
    assert slope.value.tolist() == [1] * 4 + [0] * 4
