"""Non-centred coordinates, in which a hierarchical model has no funnel.

Where `theta ~ normal(mu, tau)`, the free coordinate is (theta - mu) / tau, whose spread doesn't shrink with
tau (Papaspiliopoulos, Roberts and Sköld, 2007). The target is the same, so only speed depends on the choice.
"""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.bijections import Bijection, HalfLine, Interval
from hastings_sampler.density.located import Affine, Composed, Correlated, Linked, Series, located
from hastings_sampler.density.target import Latent, Target, variable_input
from hastings_sampler.density.transforms import Piece, mapped_bounds
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.elementwise import finite_or_zero
from hastings_sampler.graph.lines import lines
from hastings_sampler.structure.views import Views, positive_or_one


def _log(bound: Node | None) -> Node | None:
    return None if bound is None or (bound.value is not None and not bound.value.any()) else graph.log(bound)


def _valid_scale(latent: Latent, views: Views) -> Node:
    """A latent may lie on the untaken side of a branch, so nothing that it lacks may rule a point out."""
    if not latent.correlated:
        return latent.scale if views.is_positive(latent.scale) else positive_or_one(latent.scale)
    valid = graph.all_true(graph.is_finite(latent.scale)) & graph.all_true(graph.diagonal(latent.scale) > 0)
    return graph.where(valid, latent.scale, np.eye(latent.scale.shape[0]))


def _valid_location(latent: Latent, views: Views) -> Node:
    return finite_or_zero(latent.location) if views.of(latent.location) is None else latent.location


def _series(latent: Latent, variable: Variable, places: Array, views: Views) -> Series | None:
    """If each element's location is a line in the one before."""
    own = views.of(latent.value)
    for base, slope, offset in lines(latent.location, views.is_base) if places.shape > (1,) else ():
        earlier = views.of(base)
        if own is None or earlier is None or earlier.shape != (own.size,) or (earlier[1:] != own[:-1]).any():
            continue
        if 0 <= (first := int(earlier[0] - own[0] + places[0])) < variable.size:
            location, scale = _valid_location(latent, views), _valid_scale(latent, views)
            start = graph.flatten(variable_input(variable))[first]
            return Series(location, scale, finite_or_zero(offset), finite_or_zero(slope), start)
    return None


def non_centred(
    latent: Latent, variable: Variable, places: Array, target: Target, views: Views
) -> tuple[Bijection, list[Node]] | None:
    """The map for a latent at these places of its variable, and the nodes that it reads."""
    lower, upper = mapped_bounds(variable, target.discrete_inputs, places)
    location, scale = _valid_location(latent, views), _valid_scale(latent, views)
    is_free = lower is None and upper is None
    if latent.correlated:
        return (Correlated(location, scale), [location, scale]) if is_free else None
    if np.broadcast_shapes(location.shape, scale.shape, places.shape) != places.shape:
        return None
    if latent.value.op == "log":
        logs = located(location, scale, _log(lower), _log(upper))
        bijection = Linked(logs, HalfLine(graph.constant(0.0), 1.0), graph.log)
        return (bijection, [location, scale]) if variable.lower >= 0 else None
    if latent.value.op == "logit":
        if (
            lower is None
            or upper is None
            or variable.expressions
            or (variable.lower, variable.upper) != (0, 1)
        ):
            return None
        return Linked(Affine(location, scale), Interval(lower, upper), graph.logit), [location, scale]
    if is_free and (series := _series(latent, variable, places, views)):
        return series, [series.level, series.memory, series.first, scale]
    return located(location, scale, lower, upper), [location, scale]


def stretched(latent: Latent, variable: Variable, views: Views) -> Piece | None:
    """A whole variable with a linear map, such as one that sums to zero, can take one scale."""
    is_plain = latent.scale.size == 1 and latent.location.value is not None and not latent.correlated
    if not (is_plain and variable.constraint.linear and variable.independent.any()):
        return None
    if latent.value.size < variable.size or views.of(latent.value) is None:
        return None
    scaling = Affine(graph.constant(0.0), graph.reshape(_valid_scale(latent, views), ()))
    bijection = Composed(scaling, variable.constraint.bijection(variable.event, None, None))
    return Piece(variable, bijection, None, np.flatnonzero(views.read_by([latent.scale])))
