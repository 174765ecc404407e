"""An adaptive Runge-Kutta solver of order 5 on graph values, in which each lane takes its own steps.

The pair is Tsitouras's (2011), "Runge-Kutta pairs of order 5(4) satisfying only the first column
simplifying assumption". Steps land on each of the times, so nothing is interpolated.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.exponential import ONE_BITS
from hastings_sampler.graph.functions.pieces import at_least, at_most

Derivative = Callable[[Node, Values], Values]
# From a time, the next at which the rates may jump.
Events = Callable[[Node], Node] | None

# A step's error in each state is kept below TOLERANCE of that state. There is no absolute tolerance, which
# would depend on units, only a floor for rounding: a fraction of the largest value that any state has had.
TOLERANCE = 1e-6
_ROUNDING = 1e-14
# A step this fraction of the whole span is taken whatever its error, so as to cross a jump in a rate.
_SHORTEST = 1e-12
_MOST_STEPS = 10_000

_TIMES = (0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0)
# The last row gives the solution, so the last slope of one step is the first of the next.
_WEIGHTS = (
    (0.161,),
    (-0.008480655492356989, 0.335480655492357),
    (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
    (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
    (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383),
    (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774),
)
_ERROR_WEIGHTS = (
    -0.001780011052225777,
    -0.0008164344596567469,
    0.007880878010261995,
    -0.1447110071732629,
    0.5823571654525552,
    -0.45808210592918697,
    1 / 66,
)


def most_steps(times: int) -> int:
    return _MOST_STEPS + 10 * times


def _moved(start: Node, step: Node, weights: Sequence[float], slopes: Sequence[Node]) -> Node:
    """`start` plus a step along weighted slopes."""
    total = weights[0] * slopes[0]
    for weight, slope in zip(weights[1:], slopes[1:], strict=True):
        total = graph.multiply_add(slope, weight, total)
    return graph.multiply_add(step, total, start)


def _largest(values: Sequence[Node]) -> Node:
    """In size, or NaN if any is. Sizes are in the order of their bits, which are quicker to compare."""
    sizes = (graph.reinterpret(abs(graph.max(abs(x)) if x.shape else x)) for x in values)
    return graph.reinterpret(reduce(graph.maximum, sizes))


def _attempt(
    derivative: Derivative, time: Node, state: Values, slope: Values, step: Node, peak: Node
) -> tuple[Values, Values, Node]:
    """The state and slope after a step, and its error as a multiple of what is allowed."""
    slopes, after = {name: [slope[name]] for name in state}, state
    for fraction, weights in zip(_TIMES, _WEIGHTS, strict=True):
        after = {name: _moved(state[name], step, weights, slopes[name]) for name in state}
        slope = derivative(time + fraction * step, after)
        for name in state:
            slopes[name].append(slope[name])
    floor = _ROUNDING * peak + np.finfo(float).tiny
    # A state that overflowed would be allowed any error, but its product with 0 is NaN.
    errors = [
        _moved(0.0 * after[name], step, _ERROR_WEIGHTS, slopes[name])
        * (1 / (TOLERANCE / 2 * (abs(value) + abs(after[name])) + floor))
        for name, value in state.items()
    ]
    return after, slope, _largest(errors)


def _pack(state: Values, slope: Values) -> Values:
    return {f"state {name}": state[name] for name in state} | {f"slope {name}": slope[name] for name in state}


def _unpack(carried: Values, part: str) -> Values:
    return {
        key.removeprefix(f"{part} "): value for key, value in carried.items() if key.startswith(f"{part} ")
    }


def _advance(derivative: Derivative, carried: Values, end: Node, shortest: Node) -> Values:
    """One attempt at a step towards `end`."""
    time, planned = carried["time"], carried["step"]
    left = end - time
    lands = planned >= left
    # Two equal steps to the end err far less than a full one and a short one.
    step = graph.where(lands, left, at_most(planned, 0.5 * left))
    state, slope, error = _attempt(
        derivative, time, _unpack(carried, "state"), _unpack(carried, "slope"), step, carried["peak"]
    )
    forced = step <= shortest
    taken = error <= graph.where(forced, np.inf, 1.0)
    # 0.86 error^(-3/16) to within 7%, as a float's bits are nearly its log. The next step waits for this.
    bits = graph.reinterpret(error)
    proposed = (0.84 * step) * graph.reinterpret(ONE_BITS // 16 * 19 + (bits >> 4) - (bits >> 2))
    # A step that was cut short to land says nothing against the one that was planned.
    least = graph.where(lands & taken, planned, at_least(0.2 * step, shortest))
    after = _pack(state, slope) | {"time": graph.where(lands, end, time + step)}
    after["peak"] = _largest([carried["peak"], *state.values()])
    return {name: graph.where(taken, value, carried[name]) for name, value in after.items()} | {
        "step": at_least(at_most(proposed, 5.0 * step), least),
        "steps left": graph.where(forced & ~taken, 0.0, carried["steps left"] - 1),
    }


def _stop(events: Events, time: Node, end: Node, shortest: Node) -> Node:
    """Where a step must end: just before an event, or from there just after it."""
    if events is None:
        return end
    margin = shortest / 4
    event = events(time - margin / 2)
    return graph.minimum(end, event + graph.where(event - time > 2 * margin, -margin, margin))


def solve(
    derivative: Derivative, events: Events, start: Values, begin: Node, times: Node
) -> tuple[Values, Node]:
    """Each state at the times, along a new first axis, and whether the solve got to the last of them."""
    span = times[-1] - begin
    shortest = _SHORTEST * span + _ROUNDING * graph.maximum(abs(begin), abs(times[-1]))

    def reach(number: Node, carried: Values) -> tuple[Values, Values]:
        end = times[number]
        carried = graph.while_loop(
            lambda now: (now["time"] < end) & (now["steps left"] > 0),
            carried,
            lambda _, now: _advance(derivative, now, _stop(events, now["time"], end, shortest), shortest),
            limit=_MOST_STEPS,
            typical=2 + 60 / times.size,
        )
        carried["steps left"] = graph.where(carried["time"] < end, 0.0, carried["steps left"])
        return carried, _unpack(carried, "state")

    first = _pack(start, derivative(begin, start))
    first |= {"time": begin, "step": 1e-3 * span, "peak": _largest(list(start.values()))}
    first["steps left"] = graph.data(float(most_steps(times.size)))
    last, solution = graph.scan(graph.data(times.size), first, reach)
    return solution, last["time"] >= times[-1]
