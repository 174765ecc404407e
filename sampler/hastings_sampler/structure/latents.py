"""Finds the values that a model draws about a location, with a scale that depends on its other variables.

They come from its `~` statements, and from the form of its density, however that was written.
"""

import contextlib

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent, Target
from hastings_sampler.density.transforms import Piece
from hastings_sampler.density.variables import inputs_of
from hastings_sampler.graph import Array, Node
from hastings_sampler.structure.conjugates import from_conjugates
from hastings_sampler.structure.deviations import from_patterns, from_squares
from hastings_sampler.structure.non_centred import non_centred, stretched
from hastings_sampler.structure.views import Views

_MOST_LATENTS, _FAR = 32, 1e6


def _is_exception(condition: Node) -> bool:
    """Whether it is `x == number`, or `x > a huge number`."""
    if condition.op == "less" and condition.args[0].op == "constant":
        return bool(np.asarray(condition.args[0].value) >= _FAR)
    return condition.op == "equal" and condition.args[1].op == "constant"


def _unguarded(node: Node, target: Target) -> Node:
    """A latent is only a hint, so branches for impossible, single or far-out points can be ignored."""
    if node.op != "where":
        return node
    condition, *sides = node.args
    if condition.varying and _is_exception(condition) and not inputs_of([condition]) & target.discrete_inputs:
        sides = sides[1:]
    kept = [side for side in sides if side.value is None or np.isfinite(side.value).any()]
    return graph.broadcast(kept[0], node.shape) if len(kept) == 1 else node


def _latents(target: Target, views: Views) -> list[Latent]:
    """Of those for the same elements, the first that can be used is."""
    found = list(target.latents)
    if target.as_written is not None:
        [formula] = graph.rewrite([target.as_written], lambda node: _unguarded(node, target))
        for find in (from_patterns, from_squares, from_conjugates):
            with contextlib.suppress(graph.NotDifferentiableError):
                found += find(formula, views)
    return sorted(found, key=lambda latent: latent.doubtful)


def _piece(latent: Latent, target: Target, views: Views) -> tuple[Piece, Array] | None:
    """With its coordinates in the position."""
    places = views.under(latent.value)
    if places is None or not places.size or len(np.unique(places)) < places.size:
        return None
    variable = target.variables[views.owners[places.flat[0]]]
    if variable.type != "real":
        return (piece, places) if (piece := stretched(latent, variable, views)) else None
    if variable.offset is not None or variable.multiplier is not None:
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
    waiting: dict[Piece, tuple[Array, bool]] = {}
    for latent in _latents(target, views):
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
