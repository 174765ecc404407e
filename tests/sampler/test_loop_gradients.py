"""Loops that change arrays in place, branch and end early: kernels, gradients, and what both cost."""

import math

import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel, Occasional, scratch_bytes, workspace
from hastings_sampler.codegen.memory import Memory
from hastings_sampler.errors import SamplingError
from hastings_sampler.graph import loops
from hastings_sampler.graph.gradient import jacobian
from tests.sampler.test_codegen import assert_agrees
from tests.sampler.test_gradient import assert_matches_differences

X = graph.placeholder("x", (40,))


def chosen(condition, a, b):
    return {name: graph.where(condition, a[name], b[name]) for name in a}


class RandomProgram:
    """Nested statements over two scalars, a vector and a matrix, as a front end would lower them."""

    def __init__(self, seed, lanes):
        self.generator = np.random.default_rng(seed)
        self.inputs = {"x": np.random.default_rng([seed, 1]).normal(size=(lanes, 40))}
        self.indices = []

    def choose(self, *options):
        return options[self.generator.integers(len(options))]()

    def number(self, stop):
        return int(self.generator.integers(stop))

    def index(self):
        """It may differ between lanes, and be out of range."""
        counter = self.indices[self.number(len(self.indices))] if self.indices else graph.constant(1)
        return self.choose(
            lambda: counter,
            lambda: counter - 1,
            lambda: counter + self.number(3),
            lambda: graph.convert(abs(X[self.number(40)]) * 2, "integer"),
        )

    def row(self, v):
        return self.choose(
            lambda: v["m"][self.index()],
            lambda: v["m"].T[:, self.index()],
            lambda: v["v"][self.index() + np.array([0, 0, 2])],
            lambda: v["v"][1:4],
            lambda: graph.reshape(v["v"], (20, 3))[self.index()],
            lambda: X[self.index() + np.arange(3)] * self.scalar(v),
        )

    def scalar(self, v):
        return self.choose(
            lambda: v["a"],
            lambda: v["b"],
            lambda: X[self.index()],
            lambda: v["v"][self.index()],
            lambda: v["v"][self.number(3)],
            lambda: v["m"][self.index(), self.index()],
            lambda: v["m"][self.index(), 1],
            lambda: self.row(v)[self.index()],
            lambda: graph.sum(self.row(v)),
            lambda: self.choose(lambda: graph.sum(v["v"] * v["v"]) / 60, lambda: v["a"]),
        )

    def mixed(self, v):
        return graph.sin(self.scalar(v) * self.scalar(v) + self.scalar(v))

    def write(self, v):
        name, indices, values = self.choose(
            lambda: ("v", [self.index()], self.mixed(v)),
            lambda: ("v", [self.index() + np.array([1, 0, 1])], graph.sin(self.row(v))),
            lambda: ("m", [self.index(), self.index()], self.mixed(v)),
            lambda: ("m", [self.index()], self.choose(lambda: self.row(v), lambda: graph.sin(self.row(v)))),
        )
        return v | {name: graph.scatter(v[name], indices, values, add=not self.number(3))}

    def inner(self, depth):
        def body(index, v):
            self.indices.append(index)
            v = self.block(v, depth + 1)
            self.indices.pop()
            return v

        return body

    def loop(self, v, depth):
        ragged = self.indices[-1] if self.indices else graph.data(3)
        return graph.repeat(
            self.choose(lambda: 2, lambda: 3, lambda: ragged), v, self.inner(depth), typical=2
        )

    def until(self, v, depth):
        bar = self.generator.normal()
        return graph.while_loop(lambda v: self.scalar(v) < bar, v, self.inner(depth), limit=3)

    def branch(self, v, depth):
        condition = self.choose(lambda: self.scalar(v) > 0.123, lambda: self.index() > 0)
        return self.choose(
            lambda: graph.when(condition, v, lambda v: self.block(v, depth + 1)),
            lambda: loops.masked(condition, self.block(v, depth + 1), v),
            lambda: chosen(condition, self.block(v, depth + 1), self.block(v, depth + 1)),
        )

    def guarded(self, v, depth):
        """What the branch computes is NaN in the lanes that skip it."""
        sign = self.scalar(v)

        def body(v):
            return self.block(v | {"a": v["a"] * graph.sin(graph.sqrt(sign - 0.1))}, depth + 1)

        return self.choose(
            lambda: graph.when(sign > 0.2, v, body), lambda: loops.masked(sign > 0.2, body(v), v)
        )

    def late_read(self, v, depth):
        """Of the arrays as they were before a block."""
        row, after = self.row(v), self.block(v, depth + 1)
        return after | {"a": after["a"] * self.choose(lambda: row[self.index()], lambda: self.mixed(v))}

    def block(self, v, depth):
        for _ in range(1 + self.number(3)):
            nested = [self.loop, self.loop, self.until, self.branch, self.guarded, self.late_read]
            if depth < 3 and self.number(5) < 2:
                v = nested[self.number(6)](v, depth)
            else:
                v = self.write(v) if self.number(3) else v | {"ab"[self.number(2)]: self.mixed(v)}
        return v

    def total(self):
        vector = graph.concatenate([X, X[:20] * 0.5])
        start = {"a": X[0], "b": X[1], "v": vector, "m": graph.reshape(vector[::-1], (20, 3))}
        end = self.block(self.choose(lambda: self.loop, lambda: self.until)(start, 0), 1)
        return sum(graph.sum(node * self.generator.normal(size=node.shape)) for node in end.values())


def check_program(seed):
    lanes, chains = [(4, 6), (1, 1), (16, 16)][seed % 3]
    program = RandomProgram(seed, chains)
    total = program.total()
    assert_matches_differences(total, program.inputs, program.generator, 1e-4)
    value, slope = graph.value_and_gradient(lambda x: graph.substitute([total], {X: x})[0], X)
    assert_agrees({"value": value, "slope": slope}, program.inputs, lanes)
    return total, program.inputs


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_have_the_right_value_and_gradient(seed, monkeypatch):
    total, inputs = check_program(seed)
    monkeypatch.setattr(loops, "_FEW_ELEMENTS", np.inf)
    chosen_whole = RandomProgram(seed, len(inputs["x"])).total()
    found = graph.evaluate({"masked": total, "whole": chosen_whole}, inputs)
    np.testing.assert_allclose(found["masked"], found["whole"], rtol=1e-12)


def unset(*shape):
    return graph.broadcast(np.nan, shape)


def recurrence(x):
    def step(t, v):
        return {"s": graph.scatter(v["s"], [t + 1], graph.sin(v["s"][t]) * x[t])}

    return graph.sum(graph.repeat(x.size - 2, {"s": graph.scatter(unset(x.size), [0], x[0])}, step)["s"][:-1])


def hidden_markov(x):
    def state(t, k, v):
        paths = graph.repeat(
            2, {"p": unset(2)}, lambda j, w: {"p": graph.scatter(w["p"], [j], v["g"][t][j] * x[j + k])}
        )
        return {"g": graph.scatter(v["g"], [t + 1, k], graph.sin(graph.logsumexp(paths["p"]) + x[t]))}

    start = {"g": graph.scatter(unset(x.size, 2), [0], x[:2])}
    end = graph.repeat(x.size - 1, start, lambda t, v: graph.repeat(2, v, lambda k, v: state(t, k, v)))
    return graph.sum(end["g"][-1]) + end["g"][3, 0]


def overwritten_under_branches(x):
    def step(t, v):
        def write(v):
            return {"s": graph.scatter(v["s"], [t + np.arange(2)], graph.sin(v["s"][t - 1] * v["s"][t]))}

        v = loops.masked(x[t] > 0, write(v), v)
        return graph.when(x[t] < -0.5, v, lambda v: graph.repeat(2, v, lambda _, v: write(v)))

    return graph.sum(graph.repeat(x.size, {"s": x}, step)["s"])


def ragged(x):
    counts = graph.data(np.arange(x.size) % 3)

    def group(i, v):
        return graph.repeat(counts[i], v, lambda j, v: {"y": graph.sin(v["y"] + x[i - j])}, typical=1)

    return graph.repeat(x.size, {"y": 0.0}, group)["y"]


def halvings(x):
    def halve(t, v):
        return graph.while_loop(
            lambda v: abs(v["s"][t]) > 0.3,
            v,
            lambda _, v: {"s": graph.scatter(v["s"], [t], 0.5 * graph.sin(v["s"][t]))},
            limit=10**9,
        )

    return graph.sum(graph.repeat(x.size, {"s": x}, halve)["s"])


def one_loop_used_thrice(x):
    array = graph.placeholder("array", x.shape)
    template = graph.repeat(
        2, {"s": array}, lambda j, v: {"s": graph.scatter(v["s"], [j], graph.sin(v["s"][j + 1] * v["s"][j]))}
    )["s"]

    def step(t, v):
        def use(s):
            return graph.substitute([template], {array: graph.scatter(s, [t], s[0] + s[t])})[0]

        once = use(v["s"])
        return loops.masked(x[t] > 0, {"s": use(once)}, {"s": once}) | {"other": use(v["other"])}

    return sum(map(graph.sum, graph.repeat(x.size, {"s": x, "other": x * x}, step).values()))


def solves_in_a_skipped_branch(x):
    def step(t, v):
        matrix = graph.sqrt(x[t]) * np.eye(2) + 1
        solved = graph.repeat(2, v, lambda _, v: {"y": graph.solve(matrix + np.eye(2), v["y"]) + x[t]})
        return loops.masked(x[t] > 0, solved, v)

    return graph.sum(graph.repeat(x.size, {"y": x[:2]}, step)["y"])


def either_write(x):
    def step(t, v):
        first = {"s": graph.scatter(v["s"], [t], graph.sin(v["s"][t - 1]))}
        second = {"s": graph.scatter(v["s"], [t - 1], graph.sin(v["s"][t] * x[t]))}
        return chosen(x[t] > 1, v, chosen(v["s"][t] > 0, first, second))

    return graph.sum(graph.repeat(x.size, {"s": x}, step)["s"])


MODELS = [
    either_write,
    solves_in_a_skipped_branch,
    one_loop_used_thrice,
    recurrence,
    hidden_markov,
    overwritten_under_branches,
    ragged,
    halvings,
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("lanes", [1, 8])
def test_common_loops_have_gradients(model, lanes):
    generator = np.random.default_rng(5)
    inputs = {"x": generator.normal(size=(lanes, 40))}
    assert_agrees(assert_matches_differences(model(X), inputs, generator), inputs, lanes)


@pytest.mark.parametrize("model", MODELS)
def test_work_and_memory_follow_the_rows(model, monkeypatch):
    """Any array that a loop makes or copies whole would show in the work, or in a count of its copies."""

    def costs(rows):
        slope = graph.value_and_gradient(model, graph.placeholder("x", (rows,)))[1]
        return np.array([graph.count_work([slope]), scratch_bytes({"slope": slope}, 8)])

    assert np.all(costs(16_000) < 16.5 * costs(1000))
    depths, allocate = [], Memory.allocate

    def watched(memory, shape, *args, **options):
        depths.extend([memory.builder.depth] * (math.prod(shape) >= 1000))
        return allocate(memory, shape, *args, **options)

    monkeypatch.setattr(Memory, "allocate", watched)
    costs(1000)
    assert set(depths) == {1}


def test_a_mask_leaves_an_earlier_use_of_the_same_loop_alone(monkeypatch):
    inputs, masked = {"x": np.random.default_rng(1).normal(size=(2, 40))}, one_loop_used_thrice(X)
    monkeypatch.setattr(loops, "_FEW_ELEMENTS", np.inf)
    found = graph.evaluate({"masked": masked, "whole": one_loop_used_thrice(X)}, inputs)
    np.testing.assert_allclose(found["masked"], found["whole"], rtol=1e-12)


def slow_decay(x):
    shrink = lambda _, v: {"v": v["v"] * (1 - 1e-3) - 1e-9 * v["v"] * v["v"]}  # noqa: E731
    return graph.while_loop(lambda v: v["v"] > 1, {"v": x}, shrink, limit=10**12)["v"]


def test_a_tape_grows_with_the_iterations_made_and_no_further_than_the_limit(monkeypatch):
    x = graph.placeholder("x")
    outputs = {"slope": graph.gradient(slow_decay(x), [x])[0]}
    assert scratch_bytes(outputs, 8) < 10_000
    run, inputs = Kernel(outputs), {"x": [0.5, 1.001, 3.0]}
    np.testing.assert_allclose(run(inputs)["slope"], [1, 0.999, 1 / 3], rtol=2e-3)
    monkeypatch.setattr(workspace, "MOST_TAPE_BYTES", 200_000)
    with pytest.raises(SamplingError, match="A loop ran so long"):
        run({"x": [1e3]})
    np.testing.assert_allclose(run(inputs)["slope"], graph.evaluate(outputs, inputs)["slope"])


def test_a_loop_that_runs_far_longer_than_is_typical_goes_to_a_kernel():
    occasional = Occasional({"v": slow_decay(graph.placeholder("x"))})
    assert occasional({"x": [1.001]})["v"] <= 1
    assert not occasional._kernels
    assert 0.99 < occasional({"x": [1e5]})["v"] <= 1
    assert occasional._kernels


@pytest.mark.parametrize(("key", "stacks"), [(-1, 0), ((-1, 1), 0), (-2, 1), (slice(None, None, -1), 1)])
def test_the_last_row_of_a_recurrence_needs_no_stack(key, stacks):
    def step(t, v):
        after = graph.sin(v["f"] + X[t])
        return {"g": v["f"], "f": after}, {"f": after}

    total = graph.sum(graph.exp(graph.scan(40, {"g": X[:3], "f": X[:3]}, step)[1]["f"][key]))
    simple = graph.simplify(total)
    assert sum(node.op == "result" and node.ndim == 2 for node in graph.ordered([simple])) == stacks
    found = graph.evaluate({"simple": simple, "total": total}, {"x": [np.arange(40.0)]})
    np.testing.assert_allclose(found["simple"], found["total"])


def test_a_uniform_carried_value_can_count_an_inner_loop():
    def group(i, v):
        inner = graph.repeat(v["n"], {"y": v["y"]}, lambda j, w: {"y": graph.sin(w["y"] * X[v["n"] + j])})
        return {"n": v["n"] + 2, "y": inner["y"]}

    total = graph.repeat(4, {"n": 0, "y": X[0]}, group, uniform=["n"])["y"]
    generator = np.random.default_rng(2)
    inputs = {"x": 1 + generator.random((4, 40))}
    assert_agrees(assert_matches_differences(total, inputs, generator), inputs, 4)
    with pytest.raises(TypeError, match="uniform"):
        graph.repeat(4, {"n": 0.0}, lambda i, v: {"n": X[i]}, uniform=["n"])


@pytest.mark.parametrize("model", [recurrence, halvings, ragged])
def test_a_second_derivative_through_a_growing_tape_is_refused_rather_than_wrong(model):
    with pytest.raises(graph.NotDifferentiableError):
        graph.gradient(graph.sum(graph.gradient(model(X), [X])[0]), [X])


@pytest.mark.parametrize("size", [2, 20])
def test_a_jacobian_has_a_gradient_of_its_own(size):
    generator = np.random.default_rng(3)
    inputs = {"x": generator.normal(size=(4, 40))}
    _, rows = jacobian(lambda x: recurrence(x) * x[:size], X)
    found = graph.evaluate({"J": rows, "g": graph.gradient(recurrence(X) * X[1], [X])[0]}, inputs)
    np.testing.assert_allclose(found["J"][:, 1], found["g"], atol=1e-12)
    assert_matches_differences(graph.sum(rows * generator.normal(size=rows.shape)), inputs, generator)
