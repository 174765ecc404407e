"""Kernels against the NumPy evaluator, on seeded random graphs and on the cases that optimisations risk."""

import platform

import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.codegen import AARCH64, PLAIN_X86, Kernel, host
from hastings_sampler.codegen.lowering import lower
from hastings_sampler.codegen.machine import assembly
from hastings_sampler.codegen.module import write_module

SHAPES = [(), (), (1,), (3,), (3,), (21,), (70,), (3, 3), (21, 3), (70, 3), (3, 21)]


class RandomGraph:
    """Grows a pool of real nodes. Values stay moderate, so that rounding can't tip a comparison far."""

    def __init__(self, seed, lanes):
        self.generator = np.random.default_rng(seed)
        self.inputs, self.pool = {}, []
        for number, shape in enumerate(SHAPES):
            varying = self.generator.random() < 0.7 or number == 0
            self.inputs[f"x{number}"] = self.generator.normal(size=(lanes, *shape) if varying else shape)
            self.pool.append(graph.placeholder(f"x{number}", shape, varying=bool(varying)))
        self.pool += [graph.data(self.generator.normal(size=shape)) for shape in SHAPES[1::3]]

    def choose(self, options):
        return options[self.generator.integers(len(options))]

    def pick(self, fits=lambda node: True):
        found = [node for node in self.pool if fits(node)]
        return self.choose(found[-4:] if self.generator.random() < 0.7 else found)

    def fitting(self, shape):
        ends = [shape[cut:] for cut in range(len(shape) + 1)]
        return self.pick(lambda node: node.shape in ends)

    def index_into(self, length):
        if self.generator.random() < 0.5:
            return graph.data(self.generator.integers(length, size=self.choose([(), (3,), (21,)])))
        return graph.convert(self.choose(self.pool[:6]) * length, "integer")

    def elementwise(self, depth):
        a = self.pick()
        b, c = self.fitting(a.shape), self.fitting(a.shape)
        return self.choose(
            [
                lambda: a * 0.5 + b,
                lambda: b - a * c / (1 + abs(a * c)),
                lambda: graph.exp(-abs(a)) - graph.log(1 + b * b),
                lambda: graph.where((a > 0.123) ^ (b < -0.321), graph.sqrt(abs(c) + 1), -b),
                lambda: graph.maximum(a, b) + (c > 0.77),
            ]
        )()

    def view(self, depth):
        a = self.pick(lambda node: node.shape)
        return self.choose(
            [
                lambda: a.T,
                lambda: a[::-1],
                lambda: a[int(self.generator.integers(a.shape[0]))],
                lambda: graph.reshape(a, a.shape[::-1]),
                lambda: graph.concatenate([a[1:], a[:1] * 2]),
                lambda: graph.stack([self.fitting(()) for _ in range(3)]),
                lambda: graph.gather(a, self.index_into(a.shape[0])),
                lambda: a[:, None] * self.pick(lambda node: node.shape == (3,)) if a.ndim == 1 else a[:, 0],
            ]
        )()

    def reduction(self, depth):
        a = self.pick(lambda node: node.shape)
        axis = self.choose([None, 0, -1])
        return self.choose(
            [
                lambda: graph.sum(a, axis) / a.size,
                lambda: graph.max(a, axis) + graph.min(a, axis),
                lambda: graph.prod(1 + 0.01 / (1 + a * a), axis),
                lambda: graph.sum_log(1 + 100 / (1 + a * a)) / a.size,
                lambda: a @ self.pick(lambda node: node.shape[:1] == a.shape[-1:]) / a.size,
            ]
        )()

    def scatter(self, depth, base=None):
        base = self.pick(lambda node: node.shape) if base is None else base
        index = self.index_into(base.shape[0])
        values = self.fitting(index.shape + base.shape[1:])
        return graph.scatter(base, [index], values, add=bool(self.generator.integers(2)))

    def loop(self, depth):
        if depth > 1:
            return self.elementwise(depth)
        first = self.pick()
        start = {"a": first, "b": self.pick(lambda node: node.shape == first.shape), "c": self.pick()}

        def body(index, carried):
            outer = list(self.pool)
            self.pool += [index * 0.1, *carried.values()]
            self.grow(self.generator.integers(5), depth + 1)
            after = {name: self.following(value, depth) for name, value in carried.items()}
            rows = {"row": self.pick(lambda node: node.ndim < 2)}
            self.pool = outer
            return after, rows

        if self.generator.random() < 0.6:
            carried, rows = graph.scan(3, start, body)
            return self.choose([*carried.values(), rows["row"]])
        results = graph.while_loop(
            lambda carried: graph.sum(carried["a"] * 1.1) < 0.456,
            start,
            lambda *args: body(*args)[0],
            limit=3,
        )
        return self.choose(list(results.values()))

    def following(self, carried, depth):
        other = self.fitting(carried.shape)
        return self.choose(
            [
                lambda: other,
                lambda: carried * 0.5 + other,
                lambda: carried[::-1] + other if carried.shape else other,
                lambda: self.scatter(depth, carried) if carried.shape else carried,
                lambda: graph.repeat(2, {"v": carried}, lambda _, inner: {"v": inner["v"] * 0.5 + other})[
                    "v"
                ],
            ]
        )()

    def grow(self, count, depth=0):
        kinds = [self.elementwise] * 3 + [self.view] * 2 + [self.reduction] * 2 + [self.scatter, self.loop]
        for _ in range(count):
            self.pool.append(self.choose(kinds)(depth))
        return {f"y{number}": node for number, node in enumerate(self.pool[-4:])}


def assert_agrees(outputs, inputs, lanes, machine=None):
    """The optimised code with the evaluator and, to the bit, with the draft."""
    kernel = Kernel(outputs, lanes, machine)
    drafted = kernel(inputs)
    kernel.optimise()
    expected, found = graph.evaluate(outputs, inputs), kernel(inputs)
    for name in outputs:
        np.testing.assert_array_equal(found[name], drafted[name])
        np.testing.assert_allclose(*np.broadcast_arrays(found[name], expected[name]), rtol=1e-9, atol=1e-9)
        assert found[name].shape[1:] == expected[name].shape[1:]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_agree_with_the_evaluator(seed):
    lanes, chains = [(1, 1), (4, 3), (8, 19), (16, 16)][seed % 4]
    program = RandomGraph(seed, chains)
    assert_agrees(program.grow(14), program.inputs, lanes)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")
@pytest.mark.parametrize("seed", range(100, 112))
def test_random_graphs_agree_without_avx2(seed):
    lanes, chains = [(1, 1), (4, 7)][seed % 2]
    program = RandomGraph(seed, chains)
    assert_agrees(program.grow(12), program.inputs, lanes, PLAIN_X86)


@pytest.mark.parametrize("seed", range(200, 206))
def test_random_graphs_compile_for_aarch64(seed):
    lanes = [1, 4][seed % 2]
    outputs = RandomGraph(seed, lanes).grow(12) | {"exp": graph.exp(graph.placeholder("v", (70,)))}
    module = write_module(lower(outputs, single=lanes == 1), lanes, AARCH64.vector)
    assert ".2d" in assembly(module.text, AARCH64)


@pytest.mark.parametrize("seed", range(400, 420))
def test_a_single_chain_gives_the_passes_of_a_loop_that_carries_nothing_to_its_lanes(seed):
    program = RandomGraph(seed, 1)

    def body(index, _):
        program.pool += [index * 0.1, program.pool[3] * (index * 0.05), program.pool[0] + index * 0.01]
        return {}, {"y": sum(graph.sum(node) for node in program.grow(8).values())}

    assert_agrees(graph.scan(32, {}, body)[1], program.inputs, 1)


def regression(rows):
    generator = np.random.default_rng(rows)
    table, b = graph.data(generator.normal(size=(rows, 3))), graph.placeholder("b", (3,))
    return {"y": graph.sum(graph.exp(table @ b) * graph.data(generator.normal()))}


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("sizes", [(99, 400), (30_000, 10**5)], ids=["whole", "in pieces"])
def test_other_data_of_another_size_needs_no_new_code(lanes, sizes):
    texts = {write_module(lower(regression(n), single=lanes == 1), lanes, host().vector).text for n in sizes}
    assert len(texts) == 1
    for rows in (99, 100, 10**5):
        assert_agrees(regression(rows), {"b": np.full((lanes, 3), 0.2)}, lanes)


@pytest.mark.parametrize("lanes", [1, 4, 16])
@pytest.mark.parametrize("shape", [(3, 3), (70, 5), (21, 30), (2, 70), (4, 13, 6)])
def test_a_row_that_a_sum_has_computed_serves_the_other_loops_over_it(shape, lanes):
    x = graph.placeholder("x", shape)
    terms = graph.exp(x - graph.reshape(graph.max(x, -1), (*shape[:-1], 1)))
    shares = (1 / graph.reshape(graph.sum(terms, -1), (*shape[:-1], 1))) * terms
    outputs = {"shares": shares, "columns": graph.sum(shares * x, 0), "rows": graph.sum(shares * terms, -1)}
    assert_agrees(outputs, {"x": np.random.default_rng(1).normal(size=(lanes, *shape))}, lanes)


def test_a_draft_serves_until_there_is_much_work():
    x = graph.placeholder("x", (7,))
    kernel = Kernel({"y": graph.cumsum(graph.exp(x * 0.7654))})
    few = kernel({"x": np.ones((1, 7))})["y"]
    assert kernel._code._final is None
    many = kernel({"x": np.ones((400_000, 7))})["y"]
    assert kernel._code._final is not None
    assert (many == few).all()


def test_an_index_out_of_range_is_clamped():
    outputs = {"y": graph.data([1.0, 2.0, 3.0])[graph.placeholder("i")]}
    found = Kernel(outputs)({"i": [-1e9, 1, 1e9, np.nan, np.inf, -np.inf]})["y"]
    assert found[:3].tolist() == [1, 2, 3]
    assert set(found) <= {1, 2, 3}


def test_nan_and_infinity_keep_their_meaning():
    x = graph.placeholder("x")
    found = Kernel({"zero": 0 * x, "same": graph.equal(x, x), "gap": x - x})({"x": [np.nan, np.inf, 1]})
    np.testing.assert_equal(
        found, {"zero": [np.nan, np.nan, 0], "same": [0, 1, 1], "gap": [np.nan, np.nan, 0]}
    )


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_long_product_of_logs_does_not_overflow(lanes):
    outputs = {"y": graph.sum_log(graph.placeholder("x", (5000,)))}
    np.testing.assert_allclose(
        Kernel(outputs, lanes)({"x": np.full((1, 5000), 256)})["y"], 5000 * np.log(256)
    )


def test_a_long_chain_of_operations_does_not_exhaust_the_stack():
    x = graph.placeholder("x", (30,))
    for _ in range(600):
        x = abs(x - 0.5)
    assert_agrees({"y": graph.sum(x)}, {"x": np.full((1, 30), 400.25)}, 4)


def test_a_call_gets_every_lane_at_once_and_its_exception_comes_through():
    seen = []

    def double(x):
        seen.append(x.shape)
        if x.min() < 0:
            raise ValueError("negative")
        return 2 * x.sum(1)

    kernel = Kernel({"y": graph.call(double, [graph.placeholder("x", (2,))], ())}, 4)
    assert kernel({"x": [[1, 2], [3, 4], [5, 6], [7, 8]]})["y"].tolist() == [6, 14, 22, 30]
    assert seen == [(4, 2)]
    with pytest.raises(ValueError, match="negative"):
        kernel({"x": [[-1, 2]]})
    assert kernel({"x": [[1, 1]]})["y"].tolist() == [4]


@pytest.mark.parametrize("seed", range(300, 320))
def test_the_width_of_a_kernel_has_no_effect_on_its_bits(seed):
    program = RandomGraph(seed, 5)
    outputs = program.grow(20)
    np.testing.assert_equal(Kernel(outputs, 4)(program.inputs), Kernel(outputs, 32)(program.inputs))


@pytest.mark.parametrize("solve", [graph.solve, graph.solve_lower])
def test_a_solve_with_many_right_sides(solve):
    generator = np.random.default_rng(1)
    outputs = {"x": solve(graph.placeholder("a", (3, 3)), graph.data(generator.normal(size=(3, 100))))}
    assert_agrees(outputs, {"a": generator.normal(size=(5, 3, 3)) + 3 * np.eye(3)}, 8)
