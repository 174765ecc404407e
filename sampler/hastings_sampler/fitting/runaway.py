"""Notices a target that only the limits of floating point keep from spreading for ever."""

import numpy as np

from hastings_sampler.errors import SamplingError
from hastings_sampler.fitting.window import Window

_HUGE, _TINY, _ROUNDING = 1e120, 1e-280, 16 * np.finfo(float).eps
# The share of draws at such a limit past which too much of the mass lies beyond it.
_TELLING_SHARE = 0.03
# The most by which a ridge may be longer than it is wide.
THINNEST_RIDGE = 1e12
FLAT_RIDGE = "The density is flat along some combination of the variables."


def improper(reason: str) -> SamplingError:
    return SamplingError(
        "improper_target",
        f"{reason} The density seems to have no finite integral, or has much of it where floating-point "
        "numbers can't reach. Give each variable a proper prior, or bounds.",
    )


def check_within_reach(window: Window) -> None:
    target = window.space.target
    position, log_densities = (
        window.rows(window.draws, 1024)[:, :-1],
        window.rows(window.log_densities[..., None], 1024),
    )
    # A lane that was flung far out, where the density is low, tells nothing.
    typical = log_densities >= np.sort(log_densities, axis=0)[len(log_densities) // 2] - 10 - 3 * np.sqrt(
        target.dimensions
    )
    largest = np.where(target.discrete, 2.0**51, _HUGE)
    limits = {"ran off towards infinity": np.abs(position) > largest}
    if window.space.logarithmic.any():
        for side, bound in zip(("lower", "upper"), target.bounds, strict=True):
            close = np.abs(position - bound) < _TINY + _ROUNDING * np.abs(bound)
            limits[f"came within rounding error of its {side} bound"] = close
    for what, reached in limits.items():
        shares = (reached & typical).mean(axis=0)
        if shares.max() > _TELLING_SHARE:
            raise improper(
                f"In {shares.max():.0%} of the trial draws, {target.columns[shares.argmax()]} {what}."
            )
