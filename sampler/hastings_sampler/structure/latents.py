"""Finds the values that a model draws about a location, with a scale that depends on its other variables.

They come from its `~` statements, and from the squares in its density, however those were written.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent, Target, variable_input
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.elementwise import finite_or_zero
from hastings_sampler.graph.lines import Line, lines
from hastings_sampler.graph.traverse import rebuild

_MOST_LATENTS, _MOST_SQUARES = 32, 64


@dataclass(frozen=True, eq=False)
class LatentBlock:
    """Elements of one variable, or their logs, with a location and a scale that other elements decide."""

    variable: Variable
    # In the flattened variable, with the block's shape.
    places: Array
    logarithmic: bool
    location: Node
    scale: Node
    doubtful: bool
    # In a series: the multiple of each element that adds to the next one's location, and what comes first.
    memory: Node | None = None
    first: Node | None = None

    @property
    def parts(self) -> list[Node]:
        """A square may lie on the untaken side of a `where`, so its NaN mustn't rule a point out."""
        series = (
            [] if self.memory is None or self.first is None else [finite_or_zero(self.memory), self.first]
        )
        return [finite_or_zero(self.location), self.scale, *series]


class _Views:
    """The coordinates of the position that nodes pick out."""

    def __init__(self, target: Target) -> None:
        self.owners = np.repeat(np.arange(len(target.variables)), [v.size for v in target.variables])
        numbers = target.split(graph.data(np.arange(target.dimensions)))
        self._found: dict[Node, Node | None] = {variable_input(v): numbers[v.name] for v in target.variables}

    def of(self, node: Node) -> Array | None:
        chain = []
        while node not in self._found and _only_picks(node):
            chain.append(node)
            node = node.args[0]
        found = self._found.get(node)
        for view in reversed(chain):
            found = self._found[view] = None if found is None else graph.data(_picked(view, found))
        return None if found is None else found.value

    def is_base(self, node: Node) -> bool:
        return self.of(node.args[0] if node.op == "log" else node) is not None

    def read_by(self, nodes: list[Node], leaving: Collection[Node] = ()) -> Array:
        read = np.zeros(len(self.owners), bool)
        for node in graph.ordered(
            nodes, lambda node: node.args if self.of(node) is None and node not in leaving else ()
        ):
            if (places := self.of(node)) is not None:
                read[places] = True
        return read


def _only_picks(node: Node) -> bool:
    if node.op == "gather":
        return all(index.value is not None for index in node.args[1:])
    return node.op in ("slice", "reshape", "transpose")


def _picked(view: Node, numbers: Node) -> Array:
    return np.asarray(rebuild(view, [numbers, *view.args[1:]]).value, int)


def _unguarded(node: Node) -> Node:
    """A latent is only a hint, so the conditions that rule a point out can be ignored."""
    if node.op != "where":
        return node
    kept = [side for side in node.args[1:] if side.value is None or np.isfinite(side.value).any()]
    return graph.broadcast(kept[0], node.shape) if len(kept) == 1 else node


def _square(node: Node, views: _Views) -> tuple[Line, Line] | None:
    """The factors of a product, if both are lines in the same whole base."""
    if node.op not in ("multiply", "matmul") or node.loops or not node.varying:
        return None
    first, second = (
        next((line for line in lines(arg, views.is_base) if line.base.shape == arg.shape), None)
        for arg in node.args
    )
    if not (first and second and first.base is second.base):
        return None
    return None if node.op == "matmul" and first.base.ndim > 1 else (first, second)


class _Pull(NamedTuple):
    """One square, as a normal distribution of its base."""

    square: Node
    precision: Node
    mean: Node
    # Whether the density falls faster than that further out, as with a higher power.
    steepens: bool


def _pull(square: Node, factors: tuple[Line, Line], weight: Node, under_logs: Collection[Node]) -> _Pull:
    """The square's weight in the density, at its least, is a precision. Under a log, it only falls."""
    [least], (first, second) = graph.substitute([weight], {square: graph.zeros(square.shape)}), factors
    steepens = least is not weight and square not in under_logs
    return _Pull(square, -2 * least * first.slope * second.slope, first.root, steepens)


def _is_doubtful(base: Node, pulls: list[_Pull], formula: Node, views: _Views) -> bool:
    """Whether something else may hold the base in, so that this scale would make a funnel, not undo one."""
    is_standard = any(
        not p.precision.varying and p.mean.value is not None and not p.mean.value.any() for p in pulls
    )
    if is_standard or any(pull.steepens for pull in pulls):
        return True
    if base.size > 1 and any(pull.precision.varying and pull.mean.size == 1 for pull in pulls):
        return False
    others = views.read_by([formula], leaving={pull.square for pull in pulls})
    return bool((others & views.read_by([base])).any())


def _from_squares(formula: Node, views: _Views) -> Iterator[Latent]:
    [formula] = graph.rewrite([formula], _unguarded)
    squares = {node: pair for node in graph.ordered([formula]) if (pair := _square(node, views))}
    try:
        weights = graph.gradient(formula, list(squares)[:_MOST_SQUARES]) if squares else []
    except graph.NotDifferentiableError:
        return
    under_logs = set(graph.ordered(node for node in graph.ordered([formula]) if node.op in ("log", "log1p")))
    by_base: dict[Node, list[_Pull]] = {}
    for (square, factors), weight in zip(squares.items(), weights, strict=False):
        by_base.setdefault(factors[0].base, []).append(_pull(square, factors, weight, under_logs))
    for base, pulls in by_base.items():
        if (precision := reduce(graph.add, [pull.precision for pull in pulls])).varying:
            mean = reduce(graph.add, [pull.precision * pull.mean for pull in pulls]) / precision
            scale = 1 / graph.sqrt(graph.where((precision > 0) & (precision < np.inf), precision, 1.0))
            doubtful = _is_doubtful(base, pulls, formula, views)
            yield Latent(base, mean if pulls[1:] else pulls[0].mean, scale, doubtful)


def _block(latent: Latent, target: Target, views: _Views) -> tuple[LatentBlock, Array] | None:
    """With its coordinates in the position."""
    logarithmic = latent.value.op == "log"
    places = views.of(latent.value.args[0] if logarithmic else latent.value)
    if places is None or len(np.unique(places)) < places.size:
        return None
    owner = views.owners[places.flat[0]]
    variable = target.variables[owner]
    plain = Variable(variable.name, variable.shape, lower=0.0 if logarithmic else -np.inf)
    if (
        variable != plain
        or np.broadcast_shapes(latent.location.shape, latent.scale.shape, places.shape) != places.shape
    ):
        return None
    own = places - np.searchsorted(views.owners, owner)
    block = LatentBlock(variable, own, logarithmic, latent.location, latent.scale, latent.doubtful)
    is_series = places.ndim == 1 and len(places) > 1 and not logarithmic
    for base, slope, offset in lines(latent.location, views.is_base) if is_series else ():
        earlier = views.of(base)
        if earlier is not None and earlier.shape == places.shape and (earlier[1:] == places[:-1]).all():
            first = graph.flatten(variable_input(variable))[int(earlier[0] - places[0] + own[0])]
            return replace(block, location=offset, memory=slope, first=first), places
    return block, places


def _find_blocks(target: Target) -> list[LatentBlock]:
    """Those of unbounded or positive reals whose parents are continuous, each after its parents."""
    views, taken = _Views(target), np.zeros(target.dimensions, bool)
    squares = () if target.as_written is None else _from_squares(target.as_written, views)
    waiting: dict[LatentBlock, tuple[Array, Array]] = {}
    for latent in [*target.latents, *squares]:
        if len(waiting) < _MOST_LATENTS and (found := _block(latent, target, views)):
            block, places = found
            parents = views.read_by(block.parts)
            if not ((taken | parents)[places].any() or parents[list(target.discrete)].any()):
                waiting[block], taken[places] = (places, parents), True
    blocks: list[LatentBlock] = []
    while ready := [block for block, (_, parents) in waiting.items() if not (parents & taken).any()]:
        for block in ready:
            taken[waiting.pop(block)[0]] = False
        blocks += ready
    return blocks


def centrings(target: Target) -> list[list[LatentBlock]]:
    """The blocks of each system of coordinates that is worth a try, the likelier first."""
    blocks = _find_blocks(target.narrowed)
    if centred := [block for block in blocks if not block.doubtful]:
        return [centred, []]
    return [[], blocks] if blocks else [[]]
