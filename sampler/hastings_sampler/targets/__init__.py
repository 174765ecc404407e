"""Targets: named, written and installed.

The functions here load the language on first use, as reading a spec has no need of it.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hastings_sampler.targets.building import build_target, catalogue, log_density_at

__all__ = ["build_target", "catalogue", "log_density_at"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hastings_sampler.targets import building

    return getattr(building, name)
