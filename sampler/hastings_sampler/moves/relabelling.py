"""Chains that keep to one labelling, and show each draw in a random one (Frühwirth-Schnatter, 2001).

The density is the same in every labelling, so a new order is a Gibbs step.
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Transition
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.moves.base import setting
from hastings_sampler.structure.symmetry import Symmetry

# The setting for a step's chance of a new order. Any more would make slow chains look as if they mixed.
RELABELLING = "relabelling"


@dataclass(frozen=True, eq=False)
class Relabelled(Transition):
    inner: Transition
    symmetry: Symmetry

    @property
    def statistics(self) -> tuple[str, ...]:
        return self.inner.statistics

    def begin(self, position: Node) -> Values:
        return self.inner.begin(position) | {"order": graph.data(np.arange(self.symmetry.labels))}

    def step(self, state: Values, random: Random, number: Node) -> Values:
        due, order = (
            random.uniform() < setting(RELABELLING),
            graph.argsort(random.uniform(state["order"].shape)),
        )
        order = graph.where(due, graph.convert(order, "integer"), state["order"])
        return self.inner.step(state, random, number) | {"order": order}

    def record(self, state: Values) -> Values:
        record = self.inner.record(state)
        return record | {"position": self.symmetry.relabelled(record["position"], state["order"])}
