"""Non-centred coordinates, in which a hierarchical model has no funnel.

Where `theta ~ normal(mu, tau)`, the free coordinate is (theta - mu) / tau, whose spread doesn't shrink with
tau (Papaspiliopoulos, Roberts and Sköld, 2007). The target is the same, so only speed depends on the choice.
"""

from collections.abc import Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.density.transforms import Unconstrained
from hastings_sampler.graph import Node, Values
from hastings_sampler.structure.latents import LatentBlock

# Below this share of its location, a scale leaves too few digits in a value to tell its coordinate from.
_LEAST_SCALE = 1e-12


def _run(block: LatentBlock) -> slice | None:
    """Its places, if they follow one another."""
    places = block.places.ravel()
    return slice(int(places[0]), int(places[-1]) + 1) if (np.diff(places) == 1).all() else None


def _read(block: LatentBlock, whole: Node) -> Node:
    part = graph.reshape(graph.flatten(whole)[_run(block) or block.places.ravel()], block.places.shape)
    return graph.log(part) if block.logarithmic else part


def _written(block: LatentBlock, whole: Node, part: Node) -> Node:
    flat, part = graph.flatten(whole), graph.flatten(graph.exp(part) if block.logarithmic else part)
    if run := _run(block):
        return graph.reshape(graph.concatenate([flat[: run.start], part, flat[run.stop :]]), whole.shape)
    return graph.reshape(graph.scatter(flat, [block.places.ravel()], part), whole.shape)


def _series(first: Node, memory: Node, shocks: Node) -> Node:
    def step(number: Node, carried: Values) -> tuple[Values, Values]:
        value = {"value": graph.broadcast(memory, shocks.shape)[number] * carried["value"] + shocks[number]}
        return value, value

    return graph.scan(shocks.size, {"value": first}, step)[1]["value"]


class NonCentred(Unconstrained):
    def __init__(self, target: Target, blocks: Sequence[LatentBlock]) -> None:
        super().__init__(target)
        self._blocks = blocks

    def constrain(self, free: Node) -> tuple[Values, Node]:
        values, log_jacobian = super().constrain(free)
        for block in self._blocks:
            given = {variable_input(each): values[each.name] for each in self.places}
            location, scale, *series = graph.substitute(block.parts, given)
            standard = _read(block, values[block.variable.name])
            part = location + scale * standard
            part = _series(series[1], series[0], part) if series else part
            values[block.variable.name] = _written(block, values[block.variable.name], part)
            stretch = graph.sum(graph.log(scale)) * (part.size / scale.size)
            stretch += graph.sum(part - standard) if block.logarithmic else 0.0
            log_jacobian += graph.where(
                graph.all_true(scale > _LEAST_SCALE * abs(location)), stretch, -np.inf
            )
        return values, log_jacobian

    def unconstrain(self, position: Node) -> Node:
        values = self.target.split(position)
        standard = dict(values)
        for block in self._blocks:
            name = block.variable.name
            location, scale, *series = (self.target.at(part, values) for part in block.parts)
            part = _read(block, values[name])
            if series:
                location += series[0] * graph.concatenate([series[1][None], part[:-1]])
            standard[name] = _written(block, standard[name], (part - location) / scale)
        return super().unconstrain(self.target.join(standard))
