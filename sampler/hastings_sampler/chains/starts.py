"""Where chains start: the spec's `start` in each of its forms, and a search for whatever it leaves open."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains.mending import mend
from hastings_sampler.chains.proposal import Independence
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.spread import random_position
from hastings_sampler.density.target import Target
from hastings_sampler.errors import Location, refuse, show_point, suggest
from hastings_sampler.fields import to_array
from hastings_sampler.graph import Array, Evaluator, Node, Random, Shape
from hastings_sampler.pausing import reserve

# Each chain first tries points of its own. Those still without a start share what a wider search finds.
_OWN_TRIES = 3
_RADII = (2, 0.5, 10, 0.05, 100, 1e3, 1e-3, 1e4, 1e6, 1e-6, 1e9, 1e-9)
_SEARCH_POINTS = 1024
_SEARCH_WORK = 1e9
_BATCH_VALUES, _LEAST_BATCH = 1 << 19, 32
# Mending draws on this many points from each source, and its memory grows as the square of the dimensions.
_DONORS, _MOST_MENDED = 128, 2000
_KEY = graph.placeholder("key", kind="integer")


def _rows(value: Any, shape: Shape, loc: Location) -> Array:
    """One row, or a row for each chain, of a value that has this shape."""
    try:
        array = to_array(value)
    except ValueError as error:
        raise refuse(loc, str(error)) from None
    size = math.prod(shape)
    if array.size == size == 0:
        return np.empty((1, 0))
    if array.shape in ((), shape):
        return np.broadcast_to(array, shape).reshape(1, size)
    if array.size and (array.shape[1:] == shape or (size == 1 and array.ndim == 1)):
        return array.reshape(-1, size)
    raise refuse(
        loc,
        f"A start here is a number, shape {list(shape)}, or one such for each chain, "
        f"but this has shape {list(array.shape)}.",
    )


def read_start(start: Any, target: Target) -> Array:
    """The spec's `start` as one row, or one for each chain. NaN stands for what it leaves open."""
    if start is None:
        start = {}
    elif isinstance(start, list) and start and all(isinstance(each, dict) for each in start):
        reserve(16 * len(start) * target.dimensions)
        rows = [read_start(each, target) for each in start]
        if any(len(row) > 1 for row in rows):
            raise refuse(("start",), "In a list of objects, each is the start of one chain.")
        return np.vstack(rows)
    elif not isinstance(start, dict):
        return _rows(start, (target.dimensions,), ("start",))
    parts = {variable.name: np.full((1, variable.size), np.nan) for variable in target.variables}
    shapes = {variable.name: variable.shape for variable in target.variables}
    for name, value in start.items():
        if name not in parts and name in target.names and target.origin:
            # Stan's inits often hold the transformed parameters too.
            continue
        if name not in parts:
            raise refuse(("start", name), f"There is no variable {name!r}.{suggest(name, parts)}")
        parts[name] = _rows(value, shapes[name], ("start", name))
    counts = {len(part) for part in parts.values()} - {1}
    if len(counts) > 1:
        raise refuse(
            ("start",), f"The variables have starts for different numbers of chains: {sorted(counts)}."
        )
    reserve(8 * max(counts | {1}) * target.dimensions)
    return np.hstack([np.broadcast_to(part, (max(counts | {1}), part.shape[1])) for part in parts.values()])


def _source(position: Node) -> Evaluator:
    return Evaluator({"position": position})


class StartSearch:
    """A start has a finite log density, and an independence proposal can come back to it."""

    def __init__(self, target: Target, independence: Independence | None) -> None:
        self._target = target
        # The chains whose starts are sought together.
        self.batch = max(_BATCH_VALUES // max(target.dimensions, 1), _LEAST_BATCH)
        position = target.wrap(graph.placeholder("position", (target.dimensions,)))
        proposal = independence.log_density(position) if independence else graph.constant(0.0)
        self._densities = Occasional(
            {"position": position, "target": target.log_density(position), "proposal": proposal}
        )
        draws = (target.draw, independence and independence.draw)
        self._draws = [draw for draw in draws if draw]

    @cached_property
    def _exact(self) -> list[Evaluator]:
        return [_source(draw(Random(_KEY))) for draw in self._draws]

    def find(self, given: Array, chains: int, seed: int) -> Array:
        """A start for each chain, that agrees with `given` wherever that isn't NaN."""
        if not np.isnan(given).any():
            return np.broadcast_to(self._checked(given), (chains, given.shape[1]))
        given = np.broadcast_to(given, (chains, given.shape[1]))
        reserve(given.nbytes)
        starts, searched = np.empty(given.shape), dict[bytes, Array]()
        for first in range(0, chains, self.batch):
            for number in self._try_own(
                starts, given, np.arange(first, min(first + self.batch, chains)), seed
            ):
                if (row := np.nan_to_num(given[number]).tobytes()) not in searched:
                    searched[row] = self._search(given[number], seed)
                starts[number] = searched[row][number % len(searched[row])]
        return starts

    def _try_own(self, starts: Array, given: Array, waiting: Array, seed: int) -> Array:
        """Fills in the starts of these chains, and gives those that are still without one."""
        for attempt, source in enumerate(self._own_sources()):
            keys = graph.stream_keys(seed, f"start {attempt}", waiting)
            points, sound = self._try(source, keys, given[waiting])
            starts[waiting], waiting = points, waiting[~sound]
            if not waiting.size:
                break
        return waiting

    def _spread(self, radius: float) -> Node:
        given = graph.placeholder("given", (self._target.dimensions,))
        return random_position(self._target, Random(_KEY), graph.data(float(radius)), given)

    @cached_property
    def _near(self) -> Evaluator:
        return _source(self._spread(_RADII[0]))

    def _own_sources(self) -> Iterator[Evaluator]:
        yield from self._exact
        yield from [self._near] * _OWN_TRIES

    def _wider_positions(self) -> Iterator[Node]:
        for radius in _RADII:
            yield (spread := self._spread(radius))
            # A support that wasn't declared is most often the positive numbers.
            yield abs(spread)
        if any(variable.size > 1 for variable in self._target.variables):
            yield from (self._levelled(self._spread(radius)) for radius in _RADII)

    def _levelled(self, position: Node) -> Node:
        """With each array's elements alike, so that they are all large enough, or all 1, at once."""
        values = self._target.split(position)
        for variable in self._target.variables:
            if variable.size and not (variable.event or variable.constraint.periodic):
                values[variable.name] = graph.broadcast(
                    graph.flatten(values[variable.name])[0], variable.shape
                )
        return self._target.join(values)

    def _try(self, source: Evaluator, keys: Array, given: Array) -> tuple[Array, Array]:
        points = source({"key": keys, "given": np.broadcast_to(given, (len(keys), given.shape[-1]))})[
            "position"
        ]
        return self._judge(np.where(np.isnan(given), points, given))

    def _judge(self, points: Array) -> tuple[Array, Array]:
        found = self._densities({"position": points})
        return found["position"], np.isfinite(found["target"]) & np.isfinite(found["proposal"])

    def _search(self, given: Array, seed: int) -> Array:
        work = self._densities.work + 200 * len(given)
        numbers = np.arange(int(np.clip(_SEARCH_WORK / len(_RADII) / work, 2, _SEARCH_POINTS)))
        tried, found = [], []
        for attempt, source in enumerate(chain(self._exact, map(_source, self._wider_positions()))):
            points, sound = self._try(source, graph.stream_keys(seed, f"search {attempt}", numbers), given)
            tried.append(points[:_DONORS].copy())
            found += list(points[sound])
            if len(found) >= min(8, len(numbers)):
                break
        found = found or self._mended(np.array(tried), seed)
        if not found:
            raise refuse(
                ("start",),
                f"No start was found among {len(tried) * len(numbers):,} points. Give a `start`, or "
                f"declare the variables' bounds. At {show_point(tried[0][0], self._target.columns)}: "
                + self._fault(tried[0][0]),
            )
        return np.array(found)

    def _mended(self, sources: Array, seed: int) -> list[Array]:
        """Up to eight starts, so that the chains don't all share one."""
        target = self._target
        if target.faults is None or not 1 < target.dimensions <= _MOST_MENDED:
            return []
        values = target.split(graph.placeholder("position", (target.dimensions,)))
        faults = graph.where(target.contains(values), target.at(target.faults(), values), np.inf)
        rng, starts = np.random.default_rng(seed), []
        counting = Occasional({"faults": faults})
        sweeps = int(_SEARCH_WORK / target.dimensions / (counting.work + target.dimensions))

        def count(points: Array) -> Array:
            return counting({"position": points})["faults"]

        for _ in range(8):
            point, sound = self._judge(mend(sources, count, sweeps, rng)[None])
            if not sound[0]:
                break
            starts.append(point[0])
        return starts

    def _checked(self, given: Array) -> Array:
        found = self._densities({"position": given})
        for row in np.flatnonzero(~(np.isfinite(found["target"]) & np.isfinite(found["proposal"]))):
            which = f"The start of chain {row}" if len(given) > 1 else "The start"
            point = found["position"][row]
            raise refuse(
                ("start",),
                f"{which} ({show_point(point, self._target.columns)}) won't do. {self._fault(point)}",
            )
        return found["position"]

    def _fault(self, point: Array) -> str:
        log_density = self._densities({"position": point[None]})["target"][0]
        if np.isfinite(log_density):
            return "The proposal never proposes this point, so a chain could never leave it."
        plain = (
            "The density there is zero." if log_density < 0 else f"The log density there is {log_density}."
        )
        return self._target.explain(point) or plain
