"""The proposals that are each one kind of move, tuned in burn-in. They act on unconstrained coordinates."""

from typing import ClassVar, Literal

from hastings_sampler.chains.fixed import require_continuous
from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.density.target import Target
from hastings_sampler.errors import refuse
from hastings_sampler.limits import Limits
from hastings_sampler.moves.discrete import single_site_moves
from hastings_sampler.moves.hamiltonian import Langevin
from hastings_sampler.moves.walks import DelayedRejection, DifferentialEvolution, Metropolis
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.proposals.hmc import follow_gradients
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.tuner import Tuner
from hastings_sampler.tuning.walk import WalkTuner

_CORRELATED = {"name": "multivariate_normal", "params": {"mean": [0, 5], "covariance": [[1, 9], [9, 100]]}}


def _tuned_walk(kind: str, walk: type[Metropolis], target: Target) -> Proposal:
    require_continuous(target, kind)
    space = Space(target)
    if not space.dimensions:
        raise refuse(
            ("proposal",), f"The {kind} proposal has nothing to move: no variable is free to change."
        )
    return WalkTuner(walk(space))


class DramSpec(ProposalSpec):
    """Delayed rejection adaptive Metropolis: a walk shaped like the target, with a shorter second try."""

    kind: Literal["dram"]
    example: ClassVar = {"target": _CORRELATED, "proposal": {"kind": "dram"}, "draws": 2000}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return _tuned_walk(self.kind, DelayedRejection, target)


class DifferentialEvolutionSpec(ProposalSpec):
    """Steps along the difference of two points from burn-in, which can jump between the modes it visited."""

    kind: Literal["differential_evolution"]
    example: ClassVar = {"target": _CORRELATED, "proposal": {"kind": "differential_evolution"}, "draws": 2000}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return _tuned_walk(self.kind, DifferentialEvolution, target)


class ComponentwiseSpec(ProposalSpec):
    """Updates one coordinate at a time, each with its own tuned step. It suits every type of variable."""

    kind: Literal["componentwise"]
    example: ClassVar = {
        "target": {"name": "poisson", "params": {"rate": [2, 30, 400]}},
        "proposal": {"kind": "componentwise"},
        "draws": 2000,
    }

    def build(self, target: Target, limits: Limits) -> Proposal:
        space = Space(target)
        return Tuner(single_site_moves(space))


class MalaSpec(ProposalSpec):
    """Metropolis-adjusted Langevin steps, which follow the gradient. Their size and metric are tuned."""

    kind: Literal["mala"]
    example: ClassVar = {"target": _CORRELATED, "proposal": {"kind": "mala"}, "draws": 2000}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return follow_gradients(self.kind, target, Langevin)
