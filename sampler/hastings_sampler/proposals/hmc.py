"""Hamiltonian Monte Carlo, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

from pydantic import Field

from hastings_sampler.chains.fixed import require_continuous
from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.density.target import Target
from hastings_sampler.errors import refuse
from hastings_sampler.limits import Limits
from hastings_sampler.moves.base import Move
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.moves.nuts import Nuts
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.tuner import Tuner


def follow_gradients(kind: str, target: Target, move: Callable[[Space], Move]) -> Proposal:
    """Raises SpecError if the target has no gradient."""
    require_continuous(target, kind)
    space = Space(target)
    tuner = Tuner([move(space)])
    if not tuner.oracle.differentiable:
        reason = "needs the log density's gradient, and a Python function has none"
        raise refuse(("proposal", "kind"), f'The {kind} proposal {reason}. Use "auto".')
    return tuner


class HmcSpec(ProposalSpec):
    """Hamiltonian Monte Carlo. Its step size, trajectory length and metric are tuned in burn-in."""

    kind: Literal["hmc"]
    example: ClassVar[dict[str, Any]] = {
        "target": {"variables": [{"name": "x", "shape": [50]}], "model": "x ~ logistic(0, 1)"},
        "proposal": {"kind": "hmc"},
        "draws": 1000,
    }

    def build(self, target: Target, limits: Limits) -> Proposal:
        return follow_gradients(self.kind, target, Hamiltonian)


class NutsSpec(ProposalSpec):
    """The no-U-turn sampler, with a low-rank metric. Its steps shorten inside a funnel."""

    kind: Literal["nuts"]
    target_accept: float = Field(
        0.8, gt=0, lt=1, description="The least acceptance rate that tuning aims at."
    )
    example: ClassVar[dict[str, Any]] = HmcSpec.example | {"proposal": {"kind": "nuts"}}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return follow_gradients(self.kind, target, partial(Nuts, target_acceptance=self.target_accept))
