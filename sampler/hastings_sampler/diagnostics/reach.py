"""Whether an independence proposal q reaches all of its target f, by the weights f/q.

Draws from q alone can't tell. Where q is too light they almost never land, and a bounded spike of weight
looks like a heavy tail to a Pareto fit. So the draws are also stretched about their median. The stretched
density is known, which gives the probability under q of weights far rarer than any that q itself would show.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hastings_sampler.diagnostics.records import Flags, Floats
from hastings_sampler.errors import show_point

LogDensity = Callable[[Floats], Floats]

STRETCHES = (1.5, 3, 9)
# The tail of the weights is followed from this many of the largest plain ones, out to probabilities that
# are smaller by a factor between these powers of e.
LARGEST = 8
NEAREST, FARTHEST = 7, 18
# A tail that holds less of the target than this is not worth a finding.
NEGLIGIBLE_MASS = 1e-4
# With fewer draws than this, a bounded spike of weight can pass for a pole.
POLE_POINTS = 1024


@dataclass(frozen=True)
class Reach:
    # The Pareto shape of the weights, or 0 where they show no tail that matters.
    weight_shape: float
    # Words that name a point of the target that is never proposed, if one was found.
    truncation: str | None


def probe_proposal(
    points: Floats, log_target: LogDensity, log_proposal: LogDensity, discrete: Sequence[bool]
) -> Reach:
    """Judges a proposal by a few thousand draws, (point, coordinate). Densities may be unnormalised."""
    with np.errstate(all="ignore"):
        log_drawn = log_proposal(points)
        plain = np.sort(_log_weights(log_target(points), log_drawn))[::-1]
        shows_poles = points.shape[1] == 1 and len(points) >= POLE_POINTS
        shapes, truncation = [_pole_shape(plain) if shows_poles else 0], None
        for stretch in STRETCHES:
            far, log_volume = _stretch(points, stretch, np.array(discrete, dtype=bool))
            target, proposal = log_target(far), log_proposal(far)
            truncation = truncation or _truncation(far, target, proposal)
            log_chances = proposal - log_drawn + log_volume - np.log(len(points))
            shapes.append(_far_shape(plain, _log_weights(target, proposal), log_chances))
    return Reach(max(shapes), truncation)


def _log_weights(target: Floats, proposal: Floats) -> Floats:
    weights = target - proposal
    return np.where(np.isfinite(weights), weights, -np.inf)


def _stretch(points: Floats, stretch: float, discrete: Flags) -> tuple[Floats, float]:
    """The stretched points, and the log of the factor by which their volume grew."""
    factors = np.where(discrete, np.ceil(stretch), stretch)
    middle = np.sort(points, axis=0)[len(points) // 2]
    # Successive points fill the gaps that stretching leaves between integers.
    fill = discrete * (np.arange(len(points))[:, None] % factors - factors // 2)
    return middle + factors * (points - middle) + fill, float(np.log(factors).sum())


def _truncation(points: Floats, target: Floats, proposal: Floats) -> str | None:
    missed = np.isfinite(target) & (proposal == -np.inf)
    if not missed.any():
        return None
    point = points[missed][target[missed].argmax()]
    return f"it never proposes {show_point(point)}, where the density is positive"


def _far_shape(plain: Floats, weights: Floats, log_chances: Floats) -> float:
    """The slope of log weight against -log P(a larger weight), from the plain weights' end outwards.

    `plain` descends. Each of `weights` stands for the probability exp(`log_chances`) under the proposal.
    """
    base = plain[LARGEST]
    beyond = (weights > base) & np.isfinite(log_chances)
    order = np.argsort(-weights[beyond])
    rises, log_chances = weights[beyond][order] - base, log_chances[beyond][order]
    depths = np.log(LARGEST / len(plain)) - np.logaddexp.accumulate(log_chances)
    far = (depths > NEAREST) & (depths < FARTHEST)
    if not np.isfinite(base) or not far.any():
        return 0
    log_mass = np.logaddexp.reduce((rises + log_chances)[depths > 0])
    if log_mass - np.logaddexp.reduce(plain - base) + np.log(len(plain)) < np.log(NEGLIGIBLE_MASS):
        return 0
    return float(rises[far].sum() / depths[far].sum())


def _pole_shape(plain: Floats) -> float:
    """The shape of weights that grow without bound towards a point, as where only the target has a pole.

    Hill's estimate must be the same at two depths, and about 1 at most, as the weights have a mean. A bounded
    spike fails one or the other. In more dimensions it needn't, so this is for one alone.
    """
    outer, inner = (
        float(plain[:count].mean() - plain[count]) for count in (len(plain) // 128, len(plain) // 16)
    )
    return inner if 0.6 * inner < outer < 1.6 * inner and 0.6 < inner < 1.15 else 0
