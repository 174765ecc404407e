"""Sends out climbers in waves, for as long as a new wave is likely to find a new mode."""

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.graph import Array, stream_keys
from hastings_sampler.tuning.climb import MOST_STALLS, Climbers, take_turn, turn_work
from hastings_sampler.tuning.mixture import inverse
from hastings_sampler.tuning.modes import MOST_SITES, Sites, find_sites
from hastings_sampler.tuning.probe import Probe

# Starts are scattered at each of these distances from the origin. Each is the best of a few tries.
_RADII = np.array([2.0, 10.0, 0.5, 100.0, 4.0, 30.0, 1.0, 1000.0])
_TRIES = 4
_DIAGONAL = np.sinh(np.linspace(-21, 21, 165))
# A first wave has as many climbers as can take a turn with this much work, within these limits.
_WAVE_WORK, _FEWEST, _MOST = 1e6, 8, 32
_MOST_IN_ALL, _MOST_TURNS = 2048, 80
# No further wave starts once two full waves' worth of climbers have done this much work.
_SEARCH_WORK = 4e9


def _first_basis(free: Array, probe: Probe) -> Array:
    """A guess at the target's width around each point."""
    widths = np.where(probe.space.logarithmic | probe.space.periodic, 1, np.maximum(np.abs(free) / 10, 1))
    return widths[:, None] * np.eye(free.shape[1])


def _scattered(count: int, probe: Probe, rng: np.random.Generator) -> Array:
    """As (start, try, coordinate)."""
    space, radii = probe.space, np.resize(_RADII, count)[:, None, None]
    reach = np.where(space.periodic, np.pi, np.where(space.logarithmic, 1 + np.log1p(radii), radii))
    return reach * rng.uniform(-1, 1, (count, _TRIES, space.dimensions))


def _recombined(count: int, centres: Array, rng: np.random.Generator) -> Array:
    """Points among and around the modes found so far. Where modes form a pattern, these continue it."""
    size = centres.shape[1]
    first, second, third = centres[rng.integers(len(centres), size=(3, count, _TRIES))]
    crossed = np.where(rng.random(first.shape) < 0.5, first, second)
    points = np.where(rng.random((count, 1, 1)) < 0.5, crossed, first + second - third)
    return np.asarray(points + 0.3 * centres.std(axis=0) * rng.standard_normal((count, _TRIES, size)))


def _best_tries(tries: Array, starts: Array, probe: Probe) -> Climbers:
    position = np.resize(starts, (len(tries), starts.shape[1]))
    heights = probe.height(tries, position[:, None])
    rows = np.flatnonzero(heights.max(axis=1) > -np.inf)
    best = rows, heights[rows].argmax(axis=1)
    return Climbers.at(tries[best], position[rows], heights[best], _first_basis(tries[best], probe))


def _wave_size(probe: Probe) -> int:
    return int(np.clip(_WAVE_WORK / turn_work(probe), _FEWEST, _MOST))


def diagonal_peaks(starts: Array, probe: Probe) -> tuple[Array, Array, Array]:
    """The free coordinates, positions and heights of the peaks on the line of equal coordinates.

    Scattered points seldom come near it.
    """
    line = _DIAGONAL[:, None] * np.ones(probe.space.dimensions)
    heights = probe.height(line, starts[0])
    rows = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    rows = rows[np.argsort(-heights[rows], kind="stable")[:_FEWEST]]
    return line[rows], starts[[0] * len(rows)], heights[rows]


def first_wave(group: Group, probe: Probe, rng: np.random.Generator) -> Climbers:
    """Climbers at the chains' own starts, and scattered near and far."""
    starts = np.unique(group.starts, axis=0)[:_MOST] if group.start_given else group.starts[: _FEWEST // 2]
    own = _best_tries(probe.free(starts)[:, None], starts, probe)
    count = max(_wave_size(probe) - len(starts), _FEWEST // 2)
    held = group.starts
    if probe.space.held:
        count = max(count, 2 * _FEWEST)
        held = probe.random_positions(stream_keys(group.seed, f"search {group.chains.start}", range(count)))
    scattered = _best_tries(_scattered(count, probe, rng), held, probe)
    peaks = diagonal_peaks(starts, probe)
    return own.joined(Climbers.at(*peaks, _first_basis(peaks[0], probe)), scattered)


def _given_up(climbers: Climbers) -> Array:
    """Once most climbers agree on one top, those that lag below it get only a few more turns."""
    weary, top = climbers.turns >= _MOST_TURNS, climbers.height.max()
    high = climbers.height > top - 1 - climbers.free.shape[1] / 2
    arrived = high & (climbers.peaked | (climbers.stalls >= MOST_STALLS))
    if not arrived.any() or high.mean() < 0.5 or (climbers.peaked & (climbers.height < top - 1)).any():
        return np.asarray(weary)
    return np.asarray(weary | (climbers.turns >= 1 + 1.25 * climbers.turns[arrived].min()))


def _caught_up(climbers: Climbers) -> Array:
    """Those that have joined the highest climber in the bulk of one mode, and may leave the rest to it."""
    leader, size = climbers.height.argmax(), climbers.free.shape[1]
    close = climbers.going & (climbers.height > climbers.height[leader] - 1 - size / 2)
    close[leader] = False
    if close.any() and climbers.stalls[leader] + climbers.peaked[leader]:
        offsets = inverse(climbers.basis[leader]) @ (climbers.free[close] - climbers.free[leader]).T
        close[close] = (offsets**2).sum(axis=0) < 1 + size
        return np.asarray(close)
    return np.zeros(len(close), bool)


def _may_have_missed_one(sites: Sites, climbers: Climbers, probe: Probe) -> bool:
    """A mode that few climbers reached suggests others that none did (Good, 1953)."""
    affordable = climbers.turns.sum() * turn_work(probe) < _SEARCH_WORK or len(climbers.free) < 2 * _MOST
    room = len(climbers.free) < _MOST_IN_ALL and len(sites.mass) < MOST_SITES
    return bool(sites.rarest <= 2 + 1.5 * np.log(max(sites.peaked.sum() - 1, 1)) and affordable and room)


def advance_search(
    climbers: Climbers, probe: Probe, rng: np.random.Generator, work: float
) -> Climbers | Sites:
    """Does about this much work at most. Gives the climbers to go on with, or at last what they found."""
    going = np.flatnonzero(climbers.going)
    if going.size:
        next_in_line = going[np.argsort(climbers.turns[going], kind="stable")]
        take_turn(climbers, next_in_line[: max(int(work / turn_work(probe)), 1)], probe)
        climbers.going &= ~(_caught_up(climbers) | _given_up(climbers))
        return climbers
    sites = find_sites(climbers, probe, rng)
    if not _may_have_missed_one(sites, climbers, probe):
        return sites
    count = -(-len(climbers.free) // 2)
    tries = np.concatenate([_scattered(count, probe, rng), _recombined(count, sites.centres, rng)])
    wave = _best_tries(tries, climbers.position, probe)
    return climbers.joined(wave) if len(wave.free) > count / 4 else sites
