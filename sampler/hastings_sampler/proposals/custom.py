"""The `custom` proposal: a draw, and its density or a claim of symmetry, written in the language."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.density.target import Target
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.base import ProposalSpec


class CustomSpec(ProposalSpec):
    """Your own draw, with its density or a claim of symmetry. The pair is tested when it is submitted."""

    kind: Literal["custom"]
    draw: str = Field(description="An expression of `current`, with `D_rng` calls.")
    symmetric: bool = Field(False, description="That every move is as likely as its reverse.")
    density: str | None = Field(None, description="Of `proposed` given `current`, up to a constant factor.")
    log_density: str | None = Field(None, description="Its log, summed over elements.")
    example: ClassVar = {
        "target": {"name": "gamma", "params": {"shape": 3, "rate": 2}},
        "proposal": {
            "kind": "custom",
            "draw": "current * exp(normal_rng(0, 1))",
            "log_density": "lognormal_logpdf(proposed, log(current), 1)",
        },
        "draws": 2000,
    }

    @model_validator(mode="after")
    def _one_claim(self) -> Self:
        if self.symmetric + (self.density is not None) + (self.log_density is not None) != 1:
            raise ValueError('Give exactly one of "symmetric": true, "density" and "log_density".')
        return self

    def build(self, target: Target, limits: Limits) -> Proposal:
        # The language is slow to import, and parsing a spec has no need of it.
        from hastings_sampler.proposals.pair import Pair
        from hastings_sampler.proposals.written import WrittenProposal

        return WrittenProposal(Pair.read(self.draw, self.density, self.log_density, target, limits))
