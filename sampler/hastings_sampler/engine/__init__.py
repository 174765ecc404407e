"""Runs a plan in rounds and slices. Whoever drives it, a worker or `sample()`, owns the clock and storage."""

from hastings_sampler.engine.checks import check_slice
from hastings_sampler.engine.schedule import first_round, next_round
from hastings_sampler.engine.slices import restart, run_slice
from hastings_sampler.engine.status import acceptance_rates, progress, resolved_settings

__all__ = [
    "acceptance_rates",
    "check_slice",
    "first_round",
    "next_round",
    "progress",
    "resolved_settings",
    "restart",
    "run_slice",
]
