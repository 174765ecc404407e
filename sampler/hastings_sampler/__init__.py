"""Metropolis-Hastings sampling on compiled vector kernels, one chain in each lane."""

from typing import TYPE_CHECKING

from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.version import __version__ as __version__

if TYPE_CHECKING:
    from hastings_sampler.local import Result, sample

__all__ = ["Result", "SamplingError", "SpecError", "sample"]


def __getattr__(name: str) -> object:
    """Clients import this package for its records, and shouldn't wait for the compiler to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hastings_sampler import local

    return getattr(local, name)
