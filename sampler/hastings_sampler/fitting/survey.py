"""Looks where a job's draws did not go: down each tail, into a pole, and for modes that no chain reached."""

from collections.abc import Iterator

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.diagnostics import Finding
from hastings_sampler.errors import show_point
from hastings_sampler.fitting.evidence import TELLING_SHARE
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.mixture import inverse
from hastings_sampler.fitting.multistart import LOW_DIMENSIONS, MOST_FITTED, advance_search, first_wave
from hastings_sampler.fitting.newton import iteration_work
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.runaway import MAKE_PROPER
from hastings_sampler.fitting.scan import Scan, parted
from hastings_sampler.fitting.tails import divergent_tail
from hastings_sampler.graph import Array

# A mode was reached if one of its nearest draws lies on its side of any valley this deep.
_NEAREST, _DEEP_VALLEY = 32, 1.0
_MAPPED_DRAWS, _MOST_MODES, _BELOW_ALL = 256, 16, 5.0
# Newton's method is used only where one iteration of one optimiser costs less than this.
_NEWTON_WORK = 5e7
# Each zoom narrows a line to two of these points' gaps. A pole gains at least this in every zoom.
_ZOOM, _ZOOMS, _POLE_GAIN, _ZOOM_WORK = np.linspace(-1, 1, 17), 9, 0.8, 3e8
# Past the power 1/2, a pole's weights under any smooth proposal have no variance, so no error bar holds.
_STRONG_POLE = 0.55


def improper_tail(oracle: Oracle, points: Array) -> Iterator[Finding]:
    if reason := divergent_tail(oracle, points):
        yield {"code": "improper_target", "message": f"{reason} {MAKE_PROPER}"}


def missed_pole(oracle: Oracle, points: Array, best: Array) -> Iterator[Finding]:
    """Zooms in on the highest place along each axis through the best draw, which is the nearest to a pole."""
    axes = oracle.axes[~oracle.whole[oracle.axes]][: int(_ZOOM_WORK / (3 * len(_ZOOM) * oracle.work))]
    places, widths = best[axes], points[:, axes].std(axis=0)
    rises = np.empty((len(axes), 0))
    for zoom in range(_ZOOMS):
        if not axes.size:
            return
        lines = places[:, None] + widths[:, None] * _ZOOM / 8**zoom
        found = oracle.along(best, np.repeat(axes, len(_ZOOM)), lines.ravel()).reshape(lines.shape)
        # The ends of a line are about as far from the pole at every zoom, unlike its highest point.
        rises = np.column_stack([rises, found[:, [0, -1]].max(axis=1)])
        places = lines[np.arange(len(axes)), found.argmax(axis=1)]
        going = np.ones(len(axes), bool) if zoom < 3 else rises[:, -1] - rises[:, -3] > 2 * _POLE_GAIN
        axes, places, widths, rises = axes[going], places[going], widths[going], rises[going]
    for axis, place, width, rise in zip(axes, places, widths, rises, strict=True):
        powers = np.diff(rise[3:]) / np.log(8)
        if powers.mean() > _STRONG_POLE and np.ptp(powers) < powers.mean() / 2:
            pole = np.where(np.arange(len(best)) == axis, np.round(place / width, 7) * width + 0.0, best)
            column, position = oracle.column(axis, best), oracle.point(*oracle.split(pole))["position"]
            message = (
                f"The density has a pole at {oracle.space.target.columns[column]} = {position[column]:.6g}, "
                "and no chain can give the mass in it its share. Sample the distance from the pole, "
                "as a variable with a lower bound of 0."
            )
            yield {"code": "missed_mass", "message": message}
            return


def _mass_ratio(oracle: Oracle, draws: Array, mapped: Array, log_jacobian: float, *, apart: bool) -> float:
    """The unreached mass where a map takes the draws, over the mass where they are (Jarzynski, 2002).

    A point was not reached if it is far lower than any draw or, in a mode that lies `apart`, beyond a valley.
    The largest few weights are left out, so this errs low.
    """
    here, there = oracle.at(draws), oracle.at(mapped)
    counted = there < here.min() - _BELOW_ALL
    if apart:
        counted |= parted(oracle, draws, mapped, _DEEP_VALLEY)
    log_weights = (there - here + log_jacobian)[counted & np.isfinite(here)]
    return float(np.exp(np.sort(log_weights)[:-2]).sum() / len(draws))


def _by_newton(oracle: Oracle, points: Array, best: Array) -> Iterator[tuple[Array, float]]:
    """The modes that were not reached, each with its mass over the draws'."""
    seeds = oracle.split(np.vstack([best, points[:: 1 + len(points) // 4]]))
    starts, rng = oracle.point(*seeds)["position"], np.random.default_rng(0)
    found = advance_search(
        first_wave(Group(0, range(len(starts)), starts, True), oracle, rng), oracle, rng, 1e9
    )
    while not isinstance(found, Laplace):
        found = advance_search(found, oracle, rng, 1e9)
    centres, size = oracle.join(found.centres, found.position)[:_MOST_MODES], oracle.space.dimensions
    whitened = [
        oracle.offset(points, c)[:, :size] @ inverse(b).T for c, b in zip(centres, found.basis, strict=False)
    ]
    distances = np.nan_to_num(np.square(whitened).sum(axis=2), nan=np.inf)
    volumes = np.linalg.slogdet(found.basis[: len(centres)])[1]
    own = (distances + 2 * volumes[:, None]).argmin(axis=0)
    home = np.bincount(own).argmax()
    rows = np.flatnonzero(own == home)
    share, rows = len(rows) / len(own), rows[:: 1 + len(rows) // _MAPPED_DRAWS]
    for mode, centre in enumerate(centres):
        apart = bool(
            parted(oracle, points[np.argsort(distances[mode])[:_NEAREST]], centre, _DEEP_VALLEY).all()
        )
        if apart or mode != home:
            # The search drops a light mode, so the draws may lie in none. Their own shape then serves.
            basis = found.basis[home] if mode != home else np.diag(points[rows, :size].std(axis=0))
            middle = centres[home] if mode != home else points[rows].mean(axis=0)
            mapped = np.tile(centre, (len(rows), 1))
            mapped[:, :size] += (
                oracle.offset(points[rows], middle)[:, :size] @ (found.basis[mode] @ inverse(basis)).T
            )
            log_jacobian = volumes[mode] - np.linalg.slogdet(basis)[1]
            yield centre, share * _mass_ratio(oracle, points[rows], mapped, log_jacobian, apart=apart)


def _by_shifts(oracle: Oracle, points: Array, best: Array) -> Iterator[tuple[Array, float]]:
    """The same for the peaks along each axis, with the draws moved there as they are."""
    widths, draws = points.std(axis=0), points[:: 1 + len(points) // (_MAPPED_DRAWS // 4)]
    for axis, value in zip(*Scan(oracle, best, widths, np.random.default_rng(0)).along_axes(), strict=True):
        shift = np.where(np.arange(len(best)) == axis, value - best[axis], 0)
        if np.abs(oracle.offset(points, best + shift)[:, axis]).min() > widths[axis]:
            yield best + shift, _mass_ratio(oracle, draws, draws + shift, 0.0, apart=True)


def missed_mode(
    oracle: Oracle, points: Array, best: Array, advice: str, *, searched: bool
) -> Iterator[Finding]:
    """`searched` says that tuning has used Newton's method, wherever it can."""
    suits_newton = not oracle.space.held and oracle.space.dimensions <= MOST_FITTED
    if searched and suits_newton and oracle.space.dimensions <= LOW_DIMENSIONS:
        return
    search = (
        _by_newton if suits_newton and not searched and iteration_work(oracle) < _NEWTON_WORK else _by_shifts
    )
    centre, ratio = max(search(oracle, points, best), key=lambda mode: mode[1], default=(best, 0.0))
    if ratio > TELLING_SHARE:
        where = show_point(oracle.point(*oracle.split(centre))["position"], oracle.space.target.columns)
        message = (
            f"A search found mass about {where} that no chain reached. It is about "
            f"{1 / (1 + 1 / ratio):.0%} of the whole, or more. {advice}"
        )
        yield {"code": "missed_mass", "message": message}
