"""Whether a draw leaves some of the target unreached: past a value it never crosses, or off its lattice."""

from collections.abc import Iterator, Sequence

import numpy as np

from hastings_sampler.errors import show_point
from hastings_sampler.graph import Array
from hastings_sampler.proposals.soundness.simulation import Simulation
from hastings_sampler.structure.landmarks import landmarks
from hastings_sampler.structure.lattice import in_lattice
from hastings_sampler.targets import log_density_at

# In log density below the best point seen: one that the chains needn't reach.
_NEGLIGIBLE = 7.0
_COORDINATES, _BARRIERS, _INTEGERS = 4, 17, 32
# Distances from a barrier, in units of its size or of 1.
_GAPS = 10.0 ** np.arange(-9, 7, 0.5)
# With fewer draws than this, that none crossed shows nothing. The target is asked about with this much work.
_TELLING, _TARGET_WORK = 1000, 1e7


def check_barriers(simulation: Simulation, anchors: Array, clouds: Sequence[Array]) -> None:
    if simulation.size < _TELLING // 4 or not simulation.pair.draw.uses("current"):
        return
    for point, reason in (
        *_off_lattice(simulation, anchors, clouds),
        *_beyond_barriers(simulation, anchors[0]),
    ):
        raise simulation.pair.draw.error(
            f"The target has mass at {show_point(point, simulation.target.columns)}, but this draw {reason}. "
            "Change the draw, or give the variable bounds."
        )


def _off_lattice(
    simulation: Simulation, anchors: Array, clouds: Sequence[Array]
) -> Iterator[tuple[Array, str]]:
    """Neighbours of an anchor that no sum of the draw's changes leads to, as when each change is even."""
    target = simulation.target
    places = np.flatnonzero(target.by_coordinate(lambda v: v.type == "integer"))
    if not 0 < len(places) <= _INTEGERS:
        return
    steps = np.vstack([np.eye(target.dimensions)[places], -np.eye(target.dimensions)[places]])
    neighbours = anchors[0] + steps
    changes = [cloud - anchor for anchor, cloud in zip(anchors, clouds, strict=True)]
    changes += [simulation.points(cloud) - cloud for cloud in clouds]
    whole = np.vstack(changes)[:, places]
    whole = whole[(np.abs(whole) < 1e6).all(axis=1) & (whole == np.round(whole)).all(axis=1)]
    missed = neighbours[~in_lattice(whole.astype(int), steps[:, places].astype(int))]
    if len(missed) and whole.any():
        here, *there = log_density_at(target, np.vstack([anchors[:1], missed]))
        if np.nanmax([*there, -np.inf]) > here - _NEGLIGIBLE:
            yield (
                missed[np.nanargmax(there)],
                f"never leads there from {show_point(anchors[0], target.columns)}",
            )


def _beyond_barriers(simulation: Simulation, anchor: Array) -> Iterator[tuple[Array, str]]:
    """A barrier can only lie at one of the draw's own numbers. Draws from ever nearer must cross it."""
    target, numbers = simulation.target, landmarks([simulation.pair.draw.value])
    for column in range(0, target.dimensions, -(-target.dimensions // _COORDINATES)):
        barriers = numbers[np.argsort(np.abs(numbers - anchor[column]), kind="stable")[:_BARRIERS]]
        barriers = np.unique(np.append(barriers, 0.0))
        if target.discrete[column]:
            barriers = np.unique(np.round(barriers)[:, None] + [-0.5, 0.5])
        barriers = barriers[np.argsort(np.abs(barriers), kind="stable")]
        # As (barrier, side, gap, coordinate).
        points = np.tile(anchor, (len(barriers), 2, len(_GAPS), 1))
        sides = np.array([-1, 1])[:, None]
        values = barriers[:, None, None] + sides * _GAPS * np.maximum(np.abs(barriers), 1)[:, None, None]
        points[..., column] = np.round(values) if target.discrete[column] else values
        inside = simulation.inside(points.reshape(-1, len(anchor))).reshape(points.shape[:-1])
        for barrier, sided, allowed in zip(barriers, points, inside, strict=True):
            if allowed.any(axis=1).all():
                rows = [side[kept] for side, kept in zip(sided, allowed, strict=True)]
                yield from _uncrossed(simulation, rows, column, barrier)


def _uncrossed(
    simulation: Simulation, sides: list[Array], column: int, barrier: float
) -> Iterator[tuple[Array, str]]:
    """`sides` has points below the barrier, and points above it."""
    target = simulation.target
    for above, (here, there) in enumerate((sides, sides[::-1])):
        counts = (128, *[_TELLING] * 16)
        tries = (simulation.points(np.resize(here, (count, here.shape[1]))) for count in counts)
        if any(
            ((draws[:, column] <= barrier) if above else (draws[:, column] > barrier)).any()
            for draws in tries
        ):
            continue
        every = 1 + int(len(_GAPS) * target.work / _TARGET_WORK)
        near, far = (
            np.nan_to_num(log_density_at(target, rows[::every]), nan=-np.inf)
            + np.log(np.abs(rows[::every, column] - barrier))
            for rows in (here, there)
        )
        if min(near.max(), far.max()) > max(near.max(), far.max()) - _NEGLIGIBLE > -np.inf:
            yield (
                there[::every][far.argmax()],
                f"never takes {target.columns[column]} across {barrier + 0.0:g} to there",
            )
