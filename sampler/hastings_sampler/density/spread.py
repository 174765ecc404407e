"""Random positions that are spread widely over every type of variable, for starts and searches."""

import math

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.density.transforms import (
    FAR_BOUND,
    Unconstrained,
    declared_map,
    free_shape,
    stack_shape,
)
from hastings_sampler.density.variables import Variable, variable_input
from hastings_sampler.graph import Node, Random, Values

# Free coordinates within this of zero give unremarkable values.
USUAL_RADIUS = 2.0


def _random_integers(variable: Variable, random: Random, radius: Node) -> Node:
    lower, upper = -graph.floor(-variable.limits[0]), graph.floor(variable.limits[1])
    nearest_zero = graph.minimum(graph.maximum(lower, 0.0), upper)
    whole_range = (upper - lower < FAR_BOUND) & (radius >= USUAL_RADIUS)
    reach = graph.where(whole_range, FAR_BOUND, graph.floor(radius + 0.5))
    low, high = graph.maximum(lower, nearest_zero - reach), graph.minimum(upper, nearest_zero + reach)
    shares = random.uniform(variable.shape)
    if variable.size > 1:
        # Each start leans low or high as a whole. Else all would have much the same sum, and miss a phase.
        shares = graph.inv_logit(graph.logit(shares) + 4 * (2 * random.uniform() - 1))
    return graph.minimum(low + graph.floor(shares * (high - low + 1)), high)


def _random_permutations(variable: Variable, random: Random) -> Node:
    """The inside-out shuffle of Fisher and Yates."""
    count, length = stack_shape(variable)
    rows, shares = graph.arange(count), random.uniform((length, count))

    def insert(item: Node, carried: Values) -> Values:
        place = graph.floor(shares[item] * (item + 1))
        moved = graph.scatter(carried["order"], [rows, item], carried["order"][rows, place])
        return {"order": graph.scatter(moved, [rows, place], item)}

    order = graph.repeat(length, {"order": graph.zeros((count, length))}, insert)["order"]
    return graph.reshape(order, variable.shape)


def random_position(target: Target, random: Random, radius: Node, given: Node | None = None) -> Node:
    """A spread-out position of the right form for every type of variable, about `radius` from the origin.

    A bounded value's distance from its bound ranges from about 1 / radius to radius. Bounds that read other
    variables take those from the position `given`, where that isn't NaN.
    """
    space = Unconstrained(target)
    log_radius = graph.minimum(radius, USUAL_RADIUS + abs(graph.log(radius / USUAL_RADIUS)))
    reach = graph.where(space.periodic, math.pi, graph.where(space.logarithmic, log_radius, radius))
    free = reach * (2 * random.uniform((space.dimensions,)) - 1)
    values, _ = space.constrain(free)
    read = frozenset[Node]().union(*(variable.parents for variable in target.variables))
    for variable in space.target.variables:
        if variable.type == "permutation":
            value = _random_permutations(variable, random)
        elif variable.discrete:
            value = _random_integers(variable, random, radius)
        elif variable.parents:
            own = graph.reshape(free[space.places[variable]], free_shape(variable))
            value = graph.reshape(declared_map(variable, frozenset(), None).forward(own)[0], variable.shape)
        else:
            value = values[variable.name]
        value = target.at(value, values) if variable.parents else value
        if given is not None and variable_input(variable) in read:
            known = graph.reshape(given[target.places[variable.name]], variable.shape)
            value = graph.where(graph.is_nan(known), value, known)
        values[variable.name] = value
    return target.join(values)
