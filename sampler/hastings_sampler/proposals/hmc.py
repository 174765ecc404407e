"""Hamiltonian Monte Carlo, by name."""

from typing import Any, ClassVar, Literal

from hastings_sampler.chains.fixed import require_continuous
from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.density.target import Target
from hastings_sampler.errors import refuse
from hastings_sampler.limits import Limits
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.tuner import Tuner


def follow_gradients(kind: str, target: Target, *, most_steps: int) -> Proposal:
    """Raises SpecError if the target has no gradient."""
    require_continuous(target, kind)
    space = Space(target)
    tuner = Tuner(space, [Hamiltonian(space, most_steps)])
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
        return follow_gradients(self.kind, target, most_steps=1024)
