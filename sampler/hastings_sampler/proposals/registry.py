"""Every kind of proposal. The spec, the catalogue and the shared tests pick them up from here."""

from hastings_sampler.proposals.auto import AutoSpec
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.proposals.custom import CustomSpec
from hastings_sampler.proposals.distribution import DistributionSpec
from hastings_sampler.proposals.hmc import HmcSpec, NutsSpec
from hastings_sampler.proposals.tuned import ComponentwiseSpec, DifferentialEvolutionSpec, DramSpec, MalaSpec
from hastings_sampler.proposals.walks import GaussianSpec, TSpec, UniformSpec

PROPOSALS: tuple[type[ProposalSpec], ...] = (
    AutoSpec,
    GaussianSpec,
    TSpec,
    UniformSpec,
    DistributionSpec,
    CustomSpec,
    DramSpec,
    ComponentwiseSpec,
    DifferentialEvolutionSpec,
    MalaSpec,
    HmcSpec,
    NutsSpec,
)
