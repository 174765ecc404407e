"""Metropolis-Hastings sampling on compiled vector kernels, one chain in each lane."""

from typing import TYPE_CHECKING

from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.version import __version__ as __version__

if TYPE_CHECKING:
    from hastings_sampler.local import Result, sample
    from hastings_sampler.posterior.results import compare

__all__ = ["Result", "SamplingError", "SpecError", "compare", "sample"]


def __getattr__(name: str) -> object:
    """Clients import this package for its records, and shouldn't wait for the compiler to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hastings_sampler import local
    from hastings_sampler.posterior import results

    return getattr(results if name == "compare" else local, name)
