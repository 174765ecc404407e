"""Stan's ways to share work among threads. Here they change only how a program is written."""

from collections.abc import Callable

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.functions.base import valid
from hastings_sampler.stan.functions.table import TABLE
from hastings_sampler.stan.signatures import Call
from hastings_sampler.stan.types import INT, REAL, VECTOR


@TABLE.define(
    "reduce_sum reduce_sum_static",
    "function, any[], int, ... -> real",
    callback=lambda types: ([types[1], INT, INT, *types[3:]], REAL),
)
def _reduce_sum(partial_sum: Callable[..., Node], x: Node, grain: Node, *shared: Node) -> Node:
    """The sum mustn't depend on how the terms are parted, so they are taken as one part."""
    if not x.shape[0]:
        return graph.constant(0.0)
    total = partial_sum(x, graph.constant(1.0), graph.data(float(x.shape[0])), *shared)
    return valid(grain > 0, total, "The grain size must be positive.")


@TABLE.define(
    "map_rect",
    "function, vector, vector[], real[,], int[,] -> vector",
    call=True,
    callback=lambda types: ([VECTOR, VECTOR, REAL.array(), INT.array()], VECTOR),
)
def _map_rect(call: Call, job: Callable[..., Node], shared: Node, *own: Node) -> Node:
    counts = [each.shape[0] for each in own]
    if len(set(counts)) > 1:
        raise ValueError(f"The three arrays need an element for each job, but their sizes are {counts}.")
    results = [job(shared, *(each[number] for each in own)) for number in range(counts[0])]
    call.allow((sum(result.size for result in results),))
    return graph.concatenate([graph.zeros((0,)), *results])
