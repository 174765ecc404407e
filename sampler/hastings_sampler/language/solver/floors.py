"""The error that an element is allowed however small it is.

An absolute tolerance would depend on units. This is a tiny part of the element's own size, or the rounding
in its rate where that would hold the steps back, as when terms cancel at an equilibrium.
"""

import itertools

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import stop_gradient
from hastings_sampler.graph.functions.pieces import at_least, at_most
from hastings_sampler.language.solver.stepping import Point, Stepper
from hastings_sampler.language.solver.system import largest, nudged, share

_FLOOR = 1e-40
# The size that is assumed where all the states start at zero.
_LEAST_SIZE = 1e-30


def first_floors(start: Values) -> Values:
    """An element that starts at zero borrows the size of the largest."""
    usual = at_least(largest(list(start.values())), _LEAST_SIZE)
    sizes = {name: graph.where(abs(x) > 0.0, abs(x), usual) for name, x in start.items()}
    return {name: stop_gradient(_FLOOR * size + 1e-300) for name, size in sizes.items()}


def raised_floors(stepper: Stepper, point: Point, floors: Values) -> Values:
    def probe(number: Node, noises: Values) -> Values:
        slope = _shaken_slope(stepper, point, 2.0 * graph.convert(number, "real") - 1.0)
        return {name: at_most(x, abs(slope[name] - point.slope[name])) for name, x in noises.items()}

    # The less of two sides, as a switch may lie on one.
    noises = graph.repeat(2, {name: graph.broadcast(np.inf, x.shape) for name, x in floors.items()}, probe)
    raised = {}
    for name, x in point.state.items():
        noise = (10.0 * point.step + at_most(1e-7 * point.elapsed, 1e3 * point.step)) * noises[name]
        swamps = (noise > stepper.tolerance * abs(x)) & graph.is_finite(noise)
        raised[name] = at_least(floors[name], graph.where(swamps, noise, _FLOOR * abs(x)))
    return raised


def _shaken_slope(stepper: Stepper, point: Point, side: Node) -> Values:
    """With the time, the states and the terms of each sum off by a few roundings."""
    system, time, numbers = stepper.system, stepper.time(point), itertools.count(1)

    def shaken(node: Node) -> Node:
        if node.op not in ("add", "subtract") or node.kind != "real" or node.args[0] is system.time:
            return node
        return node + node.args[0] * (8e-16 * float(share(next(numbers))) * side)

    nodes = graph.ordered(system.rates.values())
    still = [node for node in nodes if node not in stepper.forcing.samples and node.op != "loop"]
    rates = graph.rewrite(list(system.rates.values()), shaken, leaving=still)
    near = nudged(point.state, {name: (1e-15 * side) * x for name, x in point.state.items()})
    given = system.given(time + (2e-16 * side) * time, near)
    return dict(zip(system.rates, graph.substitute(rates, given), strict=True))
