"""Notices a target that only the limits of floating point keep from spreading for ever."""

import numpy as np

from hastings_sampler.errors import SamplingError, beyond_floats
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.tails import divergent_tail
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array

_HUGE, _TINY, _ROUNDING = 1e120, 1e-280, 16 * np.finfo(float).eps
# The share of draws at such a limit past which too much of the mass lies beyond it.
_TELLING_SHARE = 0.03
# The most by which a ridge may be longer than it is wide.
THINNEST_RIDGE = 1e12
MAKE_PROPER = "It has no finite integral. Give each variable a proper prior, or bounds."
# Free coordinates are brought back within this of zero, to be followed out again.
_WITHIN_REACH = 5.0


def check_ridge(length: float, oracle: Oracle) -> None:
    """For a ridge too thin for floats: it is endless if it is far longer than any number in the spec."""
    if not length < 100 * oracle.numbers[-1]:
        reason = "The density is flat along some combination of the variables."
        raise SamplingError("improper_target", f"{reason} {MAKE_PROPER}")


def runaway(symptom: str, oracle: Oracle, coordinates: Array) -> SamplingError:
    """The target is called improper only if a tail, followed from within reach, shows that it is."""
    free, position = oracle.split(coordinates)
    if reason := divergent_tail(oracle, oracle.join(np.clip(free, -_WITHIN_REACH, _WITHIN_REACH), position)):
        return SamplingError("improper_target", f"{reason} {MAKE_PROPER}")
    return beyond_floats(symptom)


def check_within_reach(window: Window, oracle: Oracle) -> None:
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
            symptom = f"In {shares.max():.0%} of the pilots' draws, {target.columns[shares.argmax()]} {what}."
            raise runaway(symptom, oracle, oracle.join(window.state["free"], window.state["position"]))
