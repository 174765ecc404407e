"""Why a value is finite at one point and not at the next: because floats give out, or as it was written."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.evaluate import Evaluator
from hastings_sampler.graph.loop_nodes import is_carried_result
from hastings_sampler.graph.node import Array, Node
from hastings_sampler.graph.slots import Slots
from hastings_sampler.graph.traverse import ordered

Cause = Literal["overflow", "underflow", "rounding"]

_VAST = 1e200
# Shares of its terms: what is left of a difference that is lost, and of one that is about to be.
_LOST, _NEARLY_LOST = 2.0**-47, 2.0**-42
_SUMS = ("add", "subtract", "snapped_sum")


def numerical_cause(scalar: Node, inputs: Mapping[str, Array]) -> Cause | None:
    """The inputs hold the two points, and one further on, where a difference that crossed 0 has left it."""
    watcher = _Watcher(scalar)
    watcher(inputs)
    return watcher.causes.get(scalar)


class _Watcher(Evaluator):
    """Notes each node that jumps between two lanes as floats give out, and follows the jump downstream."""

    def __init__(self, scalar: Node) -> None:
        super().__init__({"value": scalar})
        self._slots = Slots(ordered([scalar]))
        self.causes: dict[Node, Cause] = {}

    def _compute(self, node: Node, values: dict[Node, Any], allowance: Any) -> None:
        super()._compute(node, values, allowance)
        value = values[node]
        if not isinstance(value, np.ndarray) or len(value) < 2 or not (jumps := _jumps(*value[:2])).any():
            return
        cause = next((self.causes[each] for each in self._sources(node) if each in self.causes), None)
        if not cause and (node.op in ELEMENTWISE or node.op in ("sum", "prod", "matmul")):
            cause = _own_cause(node, abs(value.astype(float)), [values[arg] for arg in node.args], jumps)
        if cause:
            self.causes[node] = cause

    def _sources(self, node: Node) -> Sequence[Node]:
        """A carried value is not computed again after the last iteration."""
        sources = self._slots.sources(node)
        return self._slots.sources(sources[0]) if is_carried_result(node) else sources


def _own_cause(node: Node, sizes: Array, args: Sequence[Array], jumps: Array) -> Cause | None:
    inside, outside, beyond = sizes
    if (jumps & (inside > _VAST) & (inside < np.inf) & (outside == np.inf)).any():
        return "overflow"
    if (jumps & (inside < 1 / _VAST) & (inside > 0) & (outside == 0) & ~(beyond > 0)).any():
        return "underflow"
    if node.op not in ELEMENTWISE:
        return None
    lost = np.bool_(node.op == "within_reach")
    if node.op in _SUMS:
        terms = abs(args[0][0])
        lost = (
            (inside < _NEARLY_LOST * terms) & (outside < _LOST * terms) & (beyond < _LOST * abs(args[0][-1]))
        )
    for size in (abs(arg) for arg in args if len(arg) > 1 and arg.dtype == float):
        lost = lost | (size[0] > 1 - _LOST) & (size[0] < 1) & (size[1:] == 1).all(axis=0)
    return "rounding" if (jumps & lost).any() else None


def _jumps(first: Array, second: Array) -> Array:
    a, b = first.astype(float), second.astype(float)
    close = abs(a - b) <= 1e-3 * np.minimum(abs(a), abs(b))
    return np.asarray(~(close | (a == b) | (np.isnan(a) & np.isnan(b))))
