"""Tries an independence proposal against its target, for the findings about its tails and its support."""

from collections.abc import Callable

import numpy as np

from hastings_sampler import diagnostics, graph
from hastings_sampler.chains.proposal import Independence
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.target import Target
from hastings_sampler.diagnostics import Reach
from hastings_sampler.graph import Array, Node, Random

_PROBE_POINTS, _FEWEST_PROBE_POINTS = 4096, 256
_PROBE_WORK = 1e9


def probe(target: Target, independence: Independence) -> Reach:
    """Its points are the same for every seed, so its verdict on a spec never varies."""
    position = graph.placeholder("position", (target.dimensions,))

    def function(log_density: Callable[[Node], Node]) -> Callable[[Array], Array]:
        compute = Occasional({"value": log_density(position)})
        return lambda points: compute({"position": points})["value"]

    work = target.work + 1000 * target.dimensions
    count = int(np.clip(_PROBE_WORK / work, _FEWEST_PROBE_POINTS, _PROBE_POINTS))
    drawn = {"position": independence.draw(Random(graph.placeholder("key", kind="integer")))}
    points = graph.evaluate(drawn, {"key": graph.stream_keys(0, "probe", np.arange(count))})["position"]
    densities = function(target.log_density), function(independence.log_density)
    return diagnostics.probe_proposal(points, *densities, target.discrete)
