"""A step of Tsitouras's explicit Runge-Kutta pair of order 5(4).

"Runge-Kutta pairs of order 5(4) satisfying only the first column simplifying assumption" (2011).
"""

from collections.abc import Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.language.solver.system import Attempt, System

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


def _moved(start: Node, step: Node, weights: Sequence[float], slopes: Sequence[Node]) -> Node:
    """`start` plus a step along weighted slopes."""
    total = weights[0] * slopes[0]
    for weight, slope in zip(weights[1:], slopes[1:], strict=True):
        total = graph.multiply_add(slope, weight, total)
    return graph.multiply_add(step, total, start)


def attempt(system: System, time: Node, state: Values, slope: Values, step: Node) -> Attempt:
    slopes, after = {name: [slope[name]] for name in state}, state
    for fraction, weights in zip(_TIMES, _WEIGHTS, strict=True):
        after = {name: _moved(state[name], step, weights, slopes[name]) for name in state}
        slope = system.slope(time + fraction * step, after)
        for name in state:
            slopes[name].append(slope[name])
    # A state that overflowed would be allowed any error, but its product with 0 is NaN.
    error = {name: _moved(0.0 * after[name], step, _ERROR_WEIGHTS, slopes[name]) for name in state}
    leaving, arriving = ({name: step * slopes[name][end] for name in state} for end in (0, -1))
    return Attempt(after, slope, error, leaving, arriving)


def work(system: System) -> float:
    return 6 * system.work + 45 * system.size + 30
