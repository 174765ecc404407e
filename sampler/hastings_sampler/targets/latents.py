"""Non-centred coordinates, in which a hierarchical model has no funnel.

Where `theta ~ normal(mu, tau)`, the free coordinate is (theta - mu) / tau, whose spread doesn't shrink with
tau (Papaspiliopoulos, Roberts and Sköld, 2007). The target is the same, so only speed depends on the choice.
"""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.targets.target import Latent, Target, variable_input
from hastings_sampler.targets.transforms import Unconstrained
from hastings_sampler.targets.variables import Variable

# Below this share of its location, a scale leaves too few digits in a value to tell its coordinate from.
_LEAST_SCALE = 1e-12


def _parents(latent: Latent, target: Target) -> set[Variable]:
    nodes = set(graph.ordered([latent.location, latent.scale]))
    return {variable for variable in target.variables if variable_input(variable) in nodes}


def usable_latents(target: Target) -> dict[Variable, Latent]:
    """Those of unbounded real variables that hang on continuous ones alone, each after its parents."""
    plain = {variable_input(v): v for v in target.variables if v == Variable(v.name, v.shape)}
    waiting = {plain[latent.value]: latent for latent in target.latents if latent.value in plain}
    parents = {variable: _parents(latent, target) for variable, latent in waiting.items()}
    waiting = {v: latent for v, latent in waiting.items() if not any(each.discrete for each in parents[v])}
    usable: dict[Variable, Latent] = {}
    while ready := [variable for variable in waiting if parents[variable].isdisjoint(waiting)]:
        usable |= {variable: waiting.pop(variable) for variable in ready}
    return usable


class NonCentred(Unconstrained):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._latents = usable_latents(target)

    def constrain(self, free: Node) -> tuple[Values, Node]:
        values, log_jacobian = super().constrain(free)
        for variable, latent in self._latents.items():
            given = {variable_input(each): values[each.name] for each in self.places}
            location, scale = graph.substitute([latent.location, latent.scale], given)
            values[variable.name] = location + scale * values[variable.name]
            log_scale = graph.sum(graph.log(scale)) * (variable.size / scale.size)
            log_jacobian += graph.where(
                graph.all_true(scale > _LEAST_SCALE * abs(location)), log_scale, -np.inf
            )
        return values, log_jacobian

    def unconstrain(self, position: Node) -> Node:
        values = self.target.split(position)
        standard = {
            variable.name: self.target.at((latent.value - latent.location) / latent.scale, values)
            for variable, latent in self._latents.items()
        }
        return super().unconstrain(self.target.join(values | standard))
