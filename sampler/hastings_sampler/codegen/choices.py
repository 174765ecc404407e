"""How to run a graph. Each choice follows from counts and the kind of CPU, so a spec always gets the same."""

from collections.abc import Mapping
from contextlib import suppress

from numpy.typing import ArrayLike

from hastings_sampler import graph
from hastings_sampler.codegen.kernel import Kernel
from hastings_sampler.codegen.machine import host
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.traverse import count_nodes

# In additions: what NumPy spends on a node before any element, and what is cheaper than compiling.
_NODE_WORK = 20_000
_EVALUATED_WORK = 40_000_000
# Loops may run far longer than is typical, and then a kernel is sooner after all.
_MOST_NODES = 3 * _EVALUATED_WORK / _NODE_WORK
# A kernel with more work may hold much memory, and takes longer to run than to make again.
_KEPT_WORK, _KEPT_KERNELS = 1e6, 2
# Arrays this short have too few iterations of their own to jam.
_FEW_ELEMENTS = 4


def _is_solver(node: Node) -> bool:
    """A long loop that lanes leave on their own, in which each operation waits for the last."""
    return node.op == "loop" and node.args[-1].varying and node.attr.typical > 2


def lanes_for(chains: int, outputs: Mapping[str, Node]) -> int:
    """Several registers at once hide each other's latency, where there are chains to fill them."""
    if chains == 1:
        return 1
    nodes = graph.ordered(outputs.values())
    registers = 4 if all(node.size <= _FEW_ELEMENTS for node in nodes) or any(map(_is_solver, nodes)) else 2
    widest = 64 if graph.calls_out(nodes) else max(registers * host().vector, 8)
    return min(1 << (chains - 1).bit_length(), widest)


class Occasional:
    """Outputs that are needed now and then. NumPy gives them, unless a new kernel would be sooner."""

    def __init__(self, outputs: Mapping[str, Node]) -> None:
        self._outputs, nodes = outputs, list(outputs.values())
        self._evaluate = graph.Evaluator(outputs)
        self._overhead, self.work = count_nodes(nodes) * _NODE_WORK, graph.count_work(nodes)
        self._kernels: dict[int, Kernel] = {}

    def __call__(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        count = self._evaluate.count_lanes(inputs)
        if self._overhead + count * self.work <= _EVALUATED_WORK:
            with suppress(TimeoutError):
                return self._evaluate(inputs, nodes=_MOST_NODES)
        kernel = self._kernels.get(count) or Kernel(self._outputs, lanes_for(count, self._outputs), calls=1)
        if self.work <= _KEPT_WORK and len(self._kernels) < _KEPT_KERNELS:
            self._kernels[count] = kernel
        return kernel(inputs)
