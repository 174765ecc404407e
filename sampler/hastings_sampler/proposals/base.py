"""What the spec of every kind of proposal has."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.density.target import Target
from hastings_sampler.fields import Fields
from hastings_sampler.limits import Limits


class ProposalSpec(Fields, ABC):
    """The fields of one `kind` of proposal. The docstring is its entry in the catalogue."""

    # A job spec that shows it in use.
    example: ClassVar[dict[str, Any]]

    @abstractmethod
    def build(self, target: Target, limits: Limits) -> Proposal:
        """Raises SpecError, with locations that start at "proposal"."""
