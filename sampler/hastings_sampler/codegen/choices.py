"""How to run a graph. Each choice follows from counts and the kind of CPU, so a spec always gets the same."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hastings_sampler import graph
from hastings_sampler.codegen.kernel import Kernel
from hastings_sampler.codegen.machine import host
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.traverse import count_nodes

# In additions: what NumPy spends on a node before any element, and what is cheaper than compiling.
_NODE_WORK = 20_000
_EVALUATED_WORK = 40_000_000
# Arrays this short have too few passes of their own to bundle.
_FEW_ELEMENTS = 4


def calls_out(outputs: Mapping[str, Node]) -> bool:
    return any(node.op == "call" for node in graph.ordered(outputs.values()))


def lanes_for(chains: int, outputs: Mapping[str, Node]) -> int:
    """Several registers at once hide each other's latency, where there are chains to fill them."""
    if chains == 1:
        return 1
    registers = 4 if all(node.size <= _FEW_ELEMENTS for node in graph.ordered(outputs.values())) else 2
    widest = 64 if calls_out(outputs) else max(registers * host().vector, 8)
    return min(1 << (chains - 1).bit_length(), widest)


def _is_light(outputs: Mapping[str, Node], lanes: int) -> bool:
    """Whether NumPy gives these outputs sooner than a new kernel would."""
    nodes = list(outputs.values())
    return count_nodes(nodes) * _NODE_WORK + lanes * graph.count_work(nodes) <= _EVALUATED_WORK


def compute_once(outputs: Mapping[str, Node], inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
    varying = [n.attr[0] for n in graph.ordered(outputs.values()) if n.op == "input" and n.varying]
    lanes = max([len(np.asarray(inputs[name])) for name in varying], default=1)
    if _is_light(outputs, lanes):
        return graph.evaluate(outputs, inputs)
    return Kernel(outputs, lanes_for(lanes, outputs))(inputs)
