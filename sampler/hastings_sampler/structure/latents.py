"""Finds the values that a model draws about a location, with a scale that depends on its other variables.

They come from its `~` statements, and from the squares in its density, however those were written.
"""

from collections.abc import Collection, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent, Target
from hastings_sampler.density.transforms import Piece
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.lines import Line, lines
from hastings_sampler.structure.non_centred import non_centred
from hastings_sampler.structure.views import Views

_MOST_LATENTS, _MOST_SQUARES = 32, 64


def _unguarded(node: Node) -> Node:
    """A latent is only a hint, so the conditions that rule a point out can be ignored."""
    if node.op != "where":
        return node
    kept = [side for side in node.args[1:] if side.value is None or np.isfinite(side.value).any()]
    return graph.broadcast(kept[0], node.shape) if len(kept) == 1 else node


def _square(node: Node, views: Views) -> tuple[Line, Line] | None:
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


def _is_doubtful(base: Node, pulls: list[_Pull], formula: Node, views: Views) -> bool:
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


def _from_squares(formula: Node, views: Views) -> Iterator[Latent]:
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


def _piece(latent: Latent, target: Target, views: Views) -> tuple[Piece, Array] | None:
    """With its coordinates in the position."""
    places = views.of(latent.value.args[0] if latent.value.op in ("log", "logit") else latent.value)
    if places is None or not places.size or len(np.unique(places)) < places.size:
        return None
    variable = target.variables[views.owners[places.flat[0]]]
    if variable.type != "real" or variable.offset is not None or variable.multiplier is not None:
        return None
    own = places - target.places[variable.name].start
    if (found := non_centred(latent, variable, own, target, views)) is None:
        return None
    parents = views.read_by([*found[1], *variable.expressions])
    for each in reversed(target.variables):
        if each.parents and parents[target.places[each.name]].any():
            parents[target.coordinates_read(each.parents)] = True
    return Piece(variable, found[0], own, np.flatnonzero(parents)), places


def _find_pieces(target: Target) -> dict[Piece, bool]:
    """Those whose parents are continuous and don't depend on them in turn, with whether each is doubtful."""
    views, taken = Views(target), np.zeros(target.dimensions, bool)
    squares = () if target.as_written is None else _from_squares(target.as_written, views)
    waiting: dict[Piece, tuple[Array, bool]] = {}
    for latent in [*target.latents, *squares]:
        if len(waiting) < _MOST_LATENTS and (found := _piece(latent, target, views)):
            piece, places = found
            barred = np.isin(piece.parents, places) | np.array(target.discrete)[piece.parents]
            if not (taken[places].any() or barred.any()):
                waiting[piece], taken[places] = (places, latent.doubtful), True
    pieces: dict[Piece, bool] = {}
    while ready := [piece for piece in waiting if not taken[piece.parents].any()]:
        for piece in ready:
            places, pieces[piece] = waiting.pop(piece)
            taken[places] = False
    return pieces


def centrings(target: Target) -> list[list[Piece]]:
    """The non-centred pieces of each system of coordinates that is worth a try, the likelier first."""
    pieces = _find_pieces(target.narrowed)
    if likely := [piece for piece, doubtful in pieces.items() if not doubtful]:
        return [likely, []]
    return [[], list(pieces)] if pieces else [[]]
