"""`"adapt": true`: a `gaussian` or `t` proposal whose covariance, and center if it has one, are learnt."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Independent
from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Proposal, Tuned
from hastings_sampler.chains.stepper import stepper_for
from hastings_sampler.chains.transition import Arrays, Transition
from hastings_sampler.density.target import Target
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.moves.walks import Metropolis
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.walk import WalkTuner

# Settings with more numbers than this are left out of the job's report.
_MOST_REPORTED = 2500


def _as_declared(target: Target) -> Target:
    """The same density with its constraints moved into the formula, so that no move transforms them away."""
    plain = tuple(v if v.constraint.periodic else Variable(v.name, v.shape) for v in target.variables)
    return replace(
        target, variables=plain, formula=graph.where(target.inside, target.formula, -np.inf), as_written=None
    )


class Adaptive(Proposal):
    """A random walk explores the target. Chains then take `final`, with the settings "shape" and "center".

    What is reported can be given back as the fields of the same proposal without `adapt`.
    """

    adapts = True

    def __init__(self, final: Transition, noise: Callable[[Random, int], Node], hint: Array | None) -> None:
        self._final = final
        self._tuner = WalkTuner(Metropolis(Space(_as_declared(final.target)), noise), hint)

    def transition(self, tuning: Arrays) -> Transition:
        return self._final

    def tune(self, group: Group) -> Tuned | None:
        tuned = self._tuner.tune(group)
        if tuned is None:
            return None
        group.tuning = self._settings(group.tuning)
        group.state = stepper_for(self._final, len(group.chains)).begin(group.state["position"], group.tuning)
        return replace(tuned, report=self._report(group.tuning))

    def _settings(self, learnt: Arrays) -> Arrays:
        if not isinstance(self._final, Independent):
            return {"shape": learnt["shape"] * learnt["stride"]}
        # Independent candidates should be wider than the target, by less the more dimensions it costs in.
        margin = 1 + 0.7 / math.sqrt(len(learnt["center"]))
        return {"shape": learnt["shape"] * margin, "center": learnt["center"]}

    def _report(self, settings: Arrays) -> dict[str, Any]:
        shape = settings["shape"]
        fields = {"covariance": shape @ shape.T} if shape.ndim == 2 else {"scale": shape}
        fields |= {"center": settings["center"]} if "center" in settings else {}
        return {name: value.tolist() for name, value in fields.items() if value.size <= _MOST_REPORTED}
