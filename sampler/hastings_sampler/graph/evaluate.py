"""The plain NumPy meaning of a graph: the reference for kernels, and how specs are checked without one.

Here every value is an array whose first axis is the lanes, or has length 1 if all lanes agree.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hastings_sampler.graph.arrays import REDUCTIONS, slice_ranges
from hastings_sampler.graph.composite import COMPOSITES
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import DTYPES, Array, Node
from hastings_sampler.graph.traverse import VIEWS, Regions
from hastings_sampler.pausing import pause, reserve

# The version before a write, the elements that it replaced, and its indices.
_Note = tuple[Array, Array, *tuple[Array, ...]]


def _aligned(values: Sequence[Array], ndim: int) -> list[Array]:
    """With axes put in after the lanes, so that the others broadcast from the right."""
    return [
        v if v.ndim > ndim else v.reshape(len(v), *(1,) * (ndim + 1 - v.ndim), *v.shape[1:]) for v in values
    ]


def _spread(value: Array, lanes: int) -> Array:
    return np.broadcast_to(value, (lanes, *value.shape[1:]))


def _positions(base: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
    clipped = [np.clip(index, 0, length - 1) for index, length in zip(indices, base.shape[1:], strict=False)]
    return tuple(_aligned([np.arange(len(base)), *clipped], max(index.ndim for index in indices) - 1))


def _scatter(node: Node, base: Array, values: Array, *indices: Array) -> Array:
    result = _spread(base, max(map(len, (base, values, *indices)))).copy()
    if node.attr:
        np.add.at(result, _positions(result, indices), values)
    else:
        result[_positions(result, indices)] = values
    return result


def _slice(node: Node, x: Array) -> Array:
    return x[:, *(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in slice_ranges(node))]


class _History:
    """An array at any of its versions, by exchanging elements with its journal: see journals.py."""

    def __init__(self, journal: list[_Note], array: Array) -> None:
        lanes = max(len(each) for each in (array, *(part for _, *parts in journal for part in parts)))
        self._array, self._done, self._undone = _spread(array, lanes).copy(), list(journal), list[_Note]()

    def _exchange(self, note: _Note) -> _Note:
        version, values, *indices = note
        where = _positions(self._array, indices)
        replaced, self._array[where] = self._array[where], values
        return version, replaced, *indices

    def recall(self, version: Array, *indices: Array) -> Array:
        while self._done and self._done[-1][0] >= version:
            self._undone.append(self._exchange(self._done.pop()))
        while self._undone and self._undone[-1][0] < version:
            self._done.append(self._exchange(self._undone.pop()))
        return self._array[_positions(self._array, indices)] if indices else self._array.copy()


def _note(node: Node, journal: list[_Note], version: Array, array: Array, *indices: Array) -> Array:
    journal.append((version, array[_positions(array, indices)], *indices))
    return np.asarray(version + node.attr)


_RULES: dict[str, Callable[..., Any]] = {
    "arange": lambda node: np.arange(node.size)[None],
    "convert": lambda node, x: x.astype(DTYPES[node.kind]),
    "reinterpret": lambda node, x: x.view(DTYPES[node.kind]),
    "where": lambda node, *args: np.where(*_aligned(args, node.ndim)),
    "broadcast": lambda node, x: np.broadcast_to(_aligned([x], node.ndim)[0], (len(x), *node.shape)),
    "reshape": lambda node, x: x.reshape(len(x), *node.shape),
    "transpose": lambda node, x: x.transpose(0, *(axis + 1 for axis in node.attr)),
    "slice": _slice,
    "concatenate": lambda node, *args: np.concatenate([_spread(x, max(map(len, args))) for x in args], 1),
    "gather": lambda node, x, *indices: x[_positions(x, indices)],
    "scatter": _scatter,
    "call": lambda node, *args: np.asarray(node.attr[0](*args), np.float64),
    "note": _note,
    "history": lambda node, journal, array, version: _History(journal, array),
    "recall": lambda node, history, *args: history.recall(*args),
    "result": lambda node, results: results[node.attr],
}


def _apply(node: Node, args: Sequence[Any]) -> Any:
    # Reshaping a view may copy it.
    if node.shape and (node.op == "reshape" or node.op not in VIEWS):
        reserve(8 * node.size * max((len(arg) for arg in args if isinstance(arg, np.ndarray)), default=1))
    if node.op in ELEMENTWISE:
        return ELEMENTWISE[node.op].numpy(*_aligned(args, node.ndim))
    if node.op in COMPOSITES:
        return COMPOSITES[node.op].numpy(*args)
    if node.op in REDUCTIONS:
        return REDUCTIONS[node.op][0](args[0], tuple(axis + 1 for axis in node.attr))
    return _RULES[node.op](node, *args)


def evaluate_known(node: Node) -> Array:
    """The value of a node whose args are all known."""
    with np.errstate(all="ignore"):
        value = _apply(node, [np.asarray(arg.value)[None] for arg in node.args])
    return np.asarray(value[0], DTYPES[node.kind])


@dataclass
class _Allowance:
    deadline: float
    nodes: float

    def spend(self) -> None:
        pause()
        self.nodes -= 1
        if self.nodes < 0 or time.monotonic() > self.deadline:
            raise TimeoutError


class Evaluator:
    """Gives each output for each lane. A varying input's first axis is the lanes; with none there is one."""

    def __init__(self, outputs: Mapping[str, Node]) -> None:
        self._outputs, self._regions = dict(outputs), Regions()
        nodes = self._regions.top(outputs.values())
        self._varying = [node.attr[0] for node in nodes if node.op == "input" and node.varying]
        # After each node, the values that nothing later reads.
        last = {arg: node for node in nodes for arg in self._regions.operands(node)}
        self._finished: dict[Node, list[Node]] = {node: [] for node in nodes}
        for arg in last.keys() - set(outputs.values()):
            self._finished[last[arg]].append(arg)
        self._bodies: dict[Node, tuple[list[Node], list[Node]]] = {}

    def count_lanes(self, inputs: Mapping[str, ArrayLike]) -> int:
        return max([len(np.asarray(inputs[name])) for name in self._varying], default=1)

    @np.errstate(all="ignore")
    def __call__(
        self, inputs: Mapping[str, ArrayLike], *, seconds: float = np.inf, nodes: float = np.inf
    ) -> dict[str, Array]:
        """Raises TimeoutError after `seconds`, or once it has computed so many `nodes`."""
        lanes, allowance = self.count_lanes(inputs), _Allowance(time.monotonic() + seconds, nodes)
        values: dict[Node, Any] = {}
        for node, finished in self._finished.items():
            if node.op == "input":
                given = np.asarray(inputs[node.attr[0]], DTYPES[node.kind])
                values[node] = given.reshape(lanes if node.varying else 1, *node.shape)
            self._compute(node, values, allowance)
            for arg in finished:
                del values[arg]
        return {name: _spread(values[node], lanes) for name, node in self._outputs.items()}

    def _compute(self, node: Node, values: dict[Node, Any], allowance: _Allowance) -> None:
        if node.value is not None:
            values[node] = node.value[None]
            return
        if node.op == "loop":
            values[node] = self._loop(node, values, allowance)
        elif node.op not in ("input", "bound"):
            values[node] = _apply(node, [values[arg] for arg in node.args])
        allowance.spend()

    def _body(self, loop: Node) -> tuple[list[Node], list[Node]]:
        """What the condition needs, then the rest, which waits for that as it may be slow, or call out."""
        if loop not in self._bodies:
            body, needed = self._regions.body(loop), set(self._regions.top([loop.args[-1]]))
            self._bodies[loop] = [n for n in body if n in needed], [n for n in body if n not in needed]
        return self._bodies[loop]

    def _loop(self, node: Node, outer: dict[Node, Any], allowance: _Allowance) -> list[Any]:
        count, starts, nexts, rows, condition = node.attr.split(node)
        before, after = self._body(node)
        values = {captured: outer[captured] for captured in self._regions.captured(node)}
        carried = [outer[start] for start in starts]
        stacks: list[list[Array]] = [[] for _ in rows]
        values |= {journal: [] for journal in node.attr.journals}
        trips = 0
        for index in range(int(outer[count][0])):
            values.update(zip(node.attr.carried, carried, strict=True))
            values[node.attr.index] = np.array([index])
            for each in before:
                self._compute(each, values, allowance)
            if not values[condition].any():
                break
            for each in after:
                self._compute(each, values, allowance)
            carried, trips = [values[each] for each in nexts], index + 1
            for stack, row in zip(stacks, rows, strict=True):
                stack.append(values[row])
        stacked = [_stacked(stack, row) for stack, row in zip(stacks, rows, strict=True)]
        return [*carried, *stacked, *(values[each] for each in node.attr.journals[::-1]), np.array([trips])]


def _stacked(rows: list[Array], row: Node) -> Array:
    if not rows:
        return np.empty((1, 0, *row.shape), DTYPES[row.kind])
    lanes = max(map(len, rows))
    return np.stack([_spread(each, lanes) for each in rows], 1)


def evaluate(
    outputs: Mapping[str, Node], inputs: Mapping[str, ArrayLike], *, seconds: float = np.inf
) -> dict[str, Array]:
    return Evaluator(outputs)(inputs, seconds=seconds)
