"""Multistart optimisation, in waves, for as long as a new wave is likely to find a new mode."""

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.fitting.laplace import MOST_MODES, Laplace, find_laplace
from hastings_sampler.fitting.mixture import inverse
from hastings_sampler.fitting.newton import MOST_STALLS, Optimisers, iterate, iteration_work
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.scan import LOG_REACH, Scan
from hastings_sampler.graph import Array, stream_keys

# Past this many dimensions, full covariances cost too much to find and to use.
MOST_FITTED = 160
# In this many at most, pilots begin at whatever the search found.
LOW_DIMENSIONS = 5
_MOST_SCANS = 4
# Starts are scattered at each of these distances from the origin. Each is the best of a few tries.
_RADII = np.array([2.0, 10.0, 0.5, 100.0, 4.0, 30.0, 1.0, 1000.0])
_TRIES, _LANDMARK_TRIES = 4, 32
_DIAGONAL = np.sinh(np.linspace(-21, 21, 165))
# A first wave has as many optimisers as can take an iteration with this much work, within these limits.
_WAVE_WORK, _FEWEST, _MOST = 1e6, 8, 32
_MOST_IN_ALL, _MOST_ITERATIONS = 2048, 80
# No further wave starts once two full waves' worth of optimisers have done this much work.
_SEARCH_WORK = 4e9
# Or so many times that, while fewer than this many have reached the highest place, to within this in logs.
_IN_DOUBT, _CONFIRMING, _SAME_PEAK = 10, 4, 0.1


def _first_basis(free: Array, oracle: Oracle) -> Array:
    """A guess at the target's width around each point."""
    widths = np.where(oracle.space.logarithmic | oracle.space.periodic, 1, np.maximum(np.abs(free) / 10, 1))
    return widths[:, None] * np.eye(free.shape[1])


def _scattered(count: int, oracle: Oracle, rng: np.random.Generator) -> Array:
    """As (start, try, coordinate)."""
    space, radii = oracle.space, np.resize(_RADII, count)[:, None, None]
    reach = np.where(space.periodic, np.pi, np.where(space.logarithmic, 1 + np.log1p(radii), radii))
    return reach * rng.uniform(-1, 1, (count, _TRIES, space.dimensions))


def _at_landmarks(count: int, oracle: Oracle, rng: np.random.Generator) -> Array:
    """The same, with each value one of the spec's numbers wherever its constraints allow that."""
    target, scattered = oracle.space.target, _scattered(count * _LANDMARK_TRIES // _TRIES, oracle, rng)
    values = rng.choice(oracle.numbers[oracle.numbers >= 0], (count * _LANDMARK_TRIES, target.dimensions))
    # Some starts are all positive, as the data often are.
    values[rng.random(values.shape) < rng.choice([0, 0.5], (len(values), 1))] *= -1
    for variable in target.variables:
        if variable.type in ("ordered", "positive_ordered"):
            values[:, target.places[variable.name]].sort(axis=1)
    free = oracle.free(values)
    free[oracle.space.logarithmic & (np.abs(free) > LOG_REACH)] = np.nan
    return np.where(np.isnan(free), scattered.reshape(free.shape), free).reshape(count, _LANDMARK_TRIES, -1)


def _recombined(count: int, centres: Array, rng: np.random.Generator) -> Array:
    """Points among and around the modes found so far. Where modes form a pattern, these continue it."""
    size = centres.shape[1]
    first, second, third = centres[rng.integers(len(centres), size=(3, count, _TRIES))]
    crossed = np.where(rng.random(first.shape) < 0.5, first, second)
    points = np.where(rng.random((count, 1, 1)) < 0.5, crossed, first + second - third)
    return np.asarray(points + 0.3 * centres.std(axis=0) * rng.standard_normal((count, _TRIES, size)))


def _best_tries(tries: Array, starts: Array, oracle: Oracle) -> Optimisers:
    position = np.resize(starts, (len(tries), starts.shape[1]))
    log_densities = oracle.log_density(tries, position[:, None])
    rows = np.flatnonzero(log_densities.max(axis=1) > -np.inf)
    best = rows, log_densities[rows].argmax(axis=1)
    return Optimisers.at(tries[best], position[rows], log_densities[best], _first_basis(tries[best], oracle))


def _wave_size(oracle: Oracle) -> int:
    return int(np.clip(_WAVE_WORK / iteration_work(oracle), _FEWEST, _MOST))


def diagonal_peaks(starts: Array, oracle: Oracle, depth: float = np.inf) -> tuple[Array, Array, Array]:
    """The free coordinates, positions and log densities of the peaks on the line of equal coordinates.

    Scattered points seldom come near it. Peaks more than `depth` below the highest are left out.
    """
    # Logarithms and non-centred effects keep to the middle while the others go far.
    space = oracle.space
    near = space.logarithmic | np.array([owner.name in space.non_centred for owner in space.owners], bool)
    plain = np.union1d(_DIAGONAL, oracle.numbers[np.abs(oracle.numbers) > _RADII.max()])[:, None]
    line = np.where(near & (np.abs(plain) > LOG_REACH), 0, plain)
    log_densities = oracle.log_density(line, starts[0])
    rows = 1 + np.flatnonzero(
        (log_densities[1:-1] > log_densities[:-2]) & (log_densities[1:-1] >= log_densities[2:])
    )
    rows = rows[np.argsort(-log_densities[rows], kind="stable")[:_FEWEST]]
    rows = rows[log_densities[rows] > np.max(log_densities[rows], initial=-np.inf) - depth]
    return line[rows], starts[[0] * len(rows)], log_densities[rows]


def first_wave(group: Group, oracle: Oracle, rng: np.random.Generator) -> Optimisers:
    """Optimisers at the chains' own starts, and scattered near and far."""
    starts = np.unique(group.starts, axis=0)[:_MOST] if group.start_given else group.starts[: _FEWEST // 2]
    own = _best_tries(oracle.free(starts)[:, None], starts, oracle)
    if oracle.log_concave and len(own.free):
        highest = own.log_density.argmax(axis=0, keepdims=True)
        return _best_tries(own.free[highest, None], own.position[highest], oracle)
    count = max(_wave_size(oracle) - len(starts), _FEWEST // 2)
    held = group.starts
    if oracle.space.held:
        count = max(count, 2 * _FEWEST)
        held = oracle.random_positions(stream_keys(group.seed, f"search {group.chains.start}", range(count)))
    scattered = _best_tries(_scattered(count, oracle, rng), held, oracle)
    peaks = diagonal_peaks(starts, oracle)
    marked = _best_tries(_at_landmarks(count // 4, oracle, rng), held, oracle)
    return own.joined(Optimisers.at(*peaks, _first_basis(peaks[0], oracle)), scattered, marked)


def _given_up(optimisers: Optimisers) -> Array:
    """Once most optimisers agree on one top, those that lag below it get only a few more iterations."""
    weary, top = optimisers.iterations >= _MOST_ITERATIONS, optimisers.log_density.max()
    high = optimisers.log_density > top - 1 - optimisers.free.shape[1] / 2
    arrived = high & (optimisers.peaked | (optimisers.stalls >= MOST_STALLS))
    if (
        not arrived.any()
        or high.mean() < 0.5
        or (optimisers.peaked & (optimisers.log_density < top - 1)).any()
    ):
        return np.asarray(weary)
    lagging = optimisers.iterations >= 1 + 1.25 * optimisers.iterations[arrived].min()
    return np.asarray(weary | (lagging & ~optimisers.beyond_valley))


def _caught_up(optimisers: Optimisers) -> Array:
    """Those that have joined the highest optimiser in the bulk of one mode, and may leave the rest to it."""
    leader, size = optimisers.log_density.argmax(), optimisers.free.shape[1]
    close = optimisers.going & (optimisers.log_density > optimisers.log_density[leader] - 1 - size / 2)
    close[leader] = False
    if close.any() and optimisers.stalls[leader] + optimisers.peaked[leader]:
        offsets = inverse(optimisers.basis[leader]) @ (optimisers.free[close] - optimisers.free[leader]).T
        close[close] = (offsets**2).sum(axis=0) < 1 + size
        return np.asarray(close)
    return np.zeros(len(close), bool)


def _may_have_missed_one(laplace: Laplace, optimisers: Optimisers, oracle: Oracle) -> bool:
    """A mode that few optimisers reached suggests others that none did (Good, 1953)."""
    in_doubt = (optimisers.log_density > optimisers.log_density.max() - _SAME_PEAK).sum() < _CONFIRMING
    work = _SEARCH_WORK * (_IN_DOUBT if in_doubt else 1)
    affordable = (
        optimisers.iterations.sum() * iteration_work(oracle) < work or len(optimisers.free) < 2 * _MOST
    )
    room = len(optimisers.free) < _MOST_IN_ALL and len(laplace.mass) < MOST_MODES
    rare = laplace.rarest <= 2 + 1.5 * np.log(max(laplace.peaked.sum() - 1, 1))
    # Once there are two peaks, a few optimisers can't show that there are no more.
    rugged = np.ptp(np.append(optimisers.log_density[optimisers.peaked], optimisers.log_density.max())) > 1
    return bool((rare or (rugged and len(optimisers.free) < 2 * _MOST)) and affordable and room)


def _with_scanned(
    optimisers: Optimisers, laplace: Laplace, oracle: Oracle, rng: np.random.Generator
) -> Optimisers:
    """With more, at what a scan through the heaviest mode finds. They begin with its shape, if smooth."""
    optimisers.scanned[optimisers.log_density.argmax()] = True
    middle, basis = oracle.join(laplace.centres[0], laplace.position[0]), laplace.basis[0]
    widths = oracle.join(1 / np.linalg.norm(inverse(basis), axis=0), np.ones_like(laplace.position[0]))
    starts = Scan(oracle, middle, np.nan_to_num(widths, nan=1.0), rng).starts()
    if not len(starts):
        return optimisers
    found = oracle.point(*oracle.split(starts))
    bases = np.tile(basis, (len(starts), 1, 1)) if laplace.peaked[0] else _first_basis(found["free"], oracle)
    wave = Optimisers.at(found["free"], found["position"], found["log_density"], bases)
    wave.beyond_valley[:] = True
    return optimisers.joined(wave)


def advance_search(
    optimisers: Optimisers, oracle: Oracle, rng: np.random.Generator, work: float
) -> Optimisers | Laplace:
    """Does about this much work at most. Gives the optimisers to go on with, or at last what they found."""
    going = np.flatnonzero(optimisers.going)
    if going.size:
        next_in_line = going[np.argsort(optimisers.iterations[going], kind="stable")]
        iterate(optimisers, next_in_line[: max(int(work / iteration_work(oracle)), 1)], oracle)
        optimisers.going &= ~(_caught_up(optimisers) | _given_up(optimisers))
        return optimisers
    laplace = find_laplace(optimisers, oracle, rng)
    if oracle.log_concave:
        return laplace
    highest_scanned = np.max(optimisers.log_density[optimisers.scanned], initial=-np.inf)
    if optimisers.log_density.max() > highest_scanned + 1 and optimisers.scanned.sum() < _MOST_SCANS:
        optimisers = _with_scanned(optimisers, laplace, oracle, rng)
        if optimisers.going.any():
            return optimisers
    if not _may_have_missed_one(laplace, optimisers, oracle):
        return laplace
    count = -(-len(optimisers.free) // 3)
    sources = (
        _scattered(count, oracle, rng),
        _at_landmarks(count, oracle, rng),
        _recombined(count, laplace.centres, rng),
    )
    waves = [_best_tries(tries, optimisers.position, oracle) for tries in sources]
    return optimisers.joined(*waves) if sum(len(wave.free) for wave in waves) > count / 3 else laplace
