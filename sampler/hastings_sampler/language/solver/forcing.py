"""What error control can't see: a switch or a pulse in the rates that lies between a step's stages.

Whatever makes a rate change abruptly is a function whose argument passes some point. So each argument is
taken at four points of the step, with every switch held as it was at the start, and is bounded by the control
points of the Bezier cubic through those. No switch may flip, and no smooth function's argument may move
further than that function stays simple. By induction, each argument is then simple enough for the cubic.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import ELEMENTWISE, finite_or_zero
from hastings_sampler.graph.functions.logistic import held as stop_gradient
from hastings_sampler.graph.functions.pieces import at_least, at_most
from hastings_sampler.graph.loops import _trace
from hastings_sampler.graph.traverse import Regions, rebuild
from hastings_sampler.language.solver.system import Attempt, System, nudged

# A node at 0, 1/3, 2/3 and all of the way, then at the end with the states moved by their allowed errors.
Samples = Sequence[Node]
_WAVES = ("sin", "cos", "tan", "bessel_j", "bessel_y")
# Past this, `exp` and its kin are 0, 1 or infinite.
_SATURATED = 750.0
# Past this, a divisor is on its way back from overflow, as in `1 / (1 + exp(-z))`.
_VAST = 1e30

_numbers = itertools.count()


class Outlook(NamedTuple):
    # The furthest that an argument moves, as a multiple of what it may.
    strain: Node
    # Where the first switch flips, in steps from the start. Past 1, it is a cautious forecast.
    reach: Node
    # The sum of the distances from flipping of those switches that make the rates jump in this step.
    gap: Node


_CALM = Outlook(graph.constant(0.0), graph.constant(np.inf), graph.constant(0.0))


def _joined(outlooks: Iterable[Outlook]) -> Outlook:
    def both(a: Node, b: Node, calm: Node, pick: Callable[[Node, Node], Node]) -> Node:
        return b if a is calm else a if b is calm else pick(a, b)

    picks = (at_least, at_most, graph.add)
    return reduce(lambda a, b: Outlook(*map(both, a, b, _CALM, picks)), outlooks, _CALM)


def _controls(x: Samples) -> tuple[Node, Node, Node]:
    """The Bezier control points after the first, less the first."""
    a, b, c = (each - x[0] for each in x[1:4])
    return 3.0 * a - 1.5 * b + c * (1 / 3), 3.0 * b - 1.5 * a - c * (5 / 6), c


def _extent(x: Samples) -> tuple[Node, Node]:
    """How far an argument may fall and rise."""
    moves = _controls(x)
    return -reduce(at_most, moves), reduce(at_least, moves)


def _zip(function: Callable[..., Node], *samples: Samples) -> list[Node]:
    return list(map(function, *samples))


def _is_function(node: Node) -> bool:
    """Beyond arithmetic and roots."""
    return node.op in ELEMENTWISE and ELEMENTWISE[node.op].cost > graph.sqrt.cost


def _has_features(node: Node) -> bool:
    kinks = ("floor", "absolute", "maximum", "minimum", "max", "min", "divide")
    return node.kind != "real" or node.op in kinks or _is_function(node)


def _stand_in(like: Node) -> Node:
    return graph.placeholder(f"sample {next(_numbers)}", like.shape)


class Forcing:
    """The outlook of a step, as a graph over stand-ins for the points in it."""

    def __init__(self, system: System, span: Node) -> None:
        self._system, self._span, self._regions = system, span, Regions()
        self._step, self._slope = _stand_in(span), {name: _stand_in(x) for name, x in system.state.items()}
        self._samples = {x: [x, *map(_stand_in, [x] * 4)] for x in (system.time, *system.state.values())}
        self._samples[system.time][4] = self._samples[system.time][3]
        # A product that some function reads has its dips at its factors' zeros, so steps stop there too.
        readers = (node for node in graph.ordered(system.rates.values()) if _has_features(node))
        self._watched = set(
            graph.ordered(arg for node in readers for arg in node.args[node.op == "divide" :])
        )
        strain, reach, gap = self._watch(self._regions.top(system.rates.values()))
        self.has_strain, self.has_switches = strain is not _CALM.strain, reach is not _CALM.reach
        self.has_delay = gap is not _CALM.gap and not graph.calls_out([gap])
        self._outlook = strain, reach, self._delay(gap) if self.has_delay else gap

    def __call__(
        self, time: Node, state: Values, slope: Values, step: Node, attempt: Attempt, allowed: Values
    ) -> list[Node]:
        """The strain, the reach, and the time until the jump, of which only the derivative is of use."""
        given = {self._samples[self._system.time][n]: time + step * (n / 3) for n in (1, 2, 3)}
        given |= {self._system.time: time, self._step: step}
        moved = nudged(attempt.state, allowed)
        for name, node in self._system.state.items():
            y, end, leaving, arriving = state[name], attempt.state[name], *(x[name] for x in attempt[3:])
            early = y + (7.0 * (end - y) + 4.0 * leaving - 2.0 * arriving) * (1 / 27)
            late = y + (20.0 * (end - y) + 2.0 * leaving - 4.0 * arriving) * (1 / 27)
            given |= zip(self._samples[node], (y, early, late, end, moved[name]), strict=True)
            given[self._slope[name]] = slope[name]
        return graph.substitute(self._outlook, given)

    def rounded(self, time: Node, state: Values, side: Node) -> Values:
        """The slope with the time, the states and the terms of each sum off by a few roundings."""
        system, shares = self._system, itertools.count(1)

        def shaken(node: Node) -> Node:
            if node.op not in ("add", "subtract") or node.args[0] is system.time:
                return node
            return node + node.args[0] * (
                side * ((-1) ** (share := next(shares)) * (1 + share * 0.618 % 1) * 4e-16)
            )

        nodes = graph.ordered(system.rates.values())
        still = [node for node in nodes if node not in self._samples and node.op != "loop"]
        rates = graph.rewrite(list(system.rates.values()), shaken, leaving=still)
        near = nudged(state, {name: (1e-15 * side) * x for name, x in state.items()})
        given = system.given(time + (2e-16 * side) * time, near)
        return dict(zip(state, graph.substitute(rates, given), strict=True))

    def _delay(self, gap: Node) -> Node:
        by_time, *by_state = graph.gradient(gap, [self._system.time, *self._system.state.values()])
        closing = -sum(map(graph.sum, map(graph.multiply, by_state, self._slope.values())), by_time)
        return gap * stop_gradient(finite_or_zero(1 / closing))

    def _of(self, node: Node) -> Samples:
        return self._samples.get(node) or [node] * 5

    def _watch(self, nodes: Sequence[Node]) -> Outlook:
        """Samples those of one region's nodes that move smoothly. The others keep their first values."""
        found: list[Outlook] = []
        for node in nodes:
            if self._samples.keys().isdisjoint(self._regions.operands(node)):
                continue
            if node.op == "loop":
                found.append(self._loop(node, [x for x in nodes if x.op == "result" and x.args[0] is node]))
                continue
            args = [self._of(arg) for arg in node.args]
            found += self._guards(node, *args)
            if node.kind == "real" and node.op != "floor":
                self._samples[node] = [rebuild(node, each) for each in zip(*args, strict=True)]
        return _joined(found)

    def _loop(self, node: Node, results: Sequence[Node]) -> Outlook:
        """A second loop, which carries the other samples of what moves, and the outlook so far."""
        loop = node.attr
        count, starts, nexts, rows, condition = loop.split(node)
        arriving: Sequence[Node] = starts
        for turn in itertools.count():
            reached = [x for x, value in zip(loop.carried, arriving, strict=True) if value in self._samples]
            if turn and all(x in self._samples for x in reached):
                break
            self._samples |= {x: [x, *map(_stand_in, [x] * 4)] for x in reached if x not in self._samples}
            outlook, arriving = self._watch(self._regions.body(node)), nexts
        stand_ins, first, following = map(self._named, (loop.carried, starts, nexts), [loop.carried] * 3)
        stacked = self._named(rows, rows, len(nexts))
        seen = {
            name: x for name, x, calm in zip(Outlook._fields, outlook, _CALM, strict=True) if x is not calm
        }

        def iteration(index: Node, now: Values) -> tuple[Values, Values, Node]:
            given = {x: now[name] for name, x in stand_ins.items()} | {loop.index: index}
            new = graph.substitute_named(following | stacked | seen | {"going": condition}, given)
            so_far = _joined(_CALM._replace(**{name: each[name] for name in seen}) for each in (now, new))
            new |= {name: graph.where(new["going"], getattr(so_far, name), now[name]) for name in seen}
            return new, {name: new[name] for name in stacked}, new["going"]

        first |= {name: getattr(_CALM, name) for name in seen}
        last, stacks = _trace(count, first, iteration, loop.typical)
        for result in results:
            if f"{result.attr} 1" in last | stacks:
                self._samples[result] = [(last | stacks)[f"{result.attr} {n}"] for n in range(5)]
        return _CALM._replace(**{name: last[name] for name in seen})

    def _named(self, nodes: Sequence[Node], like: Sequence[Node], first: int = 0) -> Values:
        """By position: every sample of each node whose like moves, and the first of the others."""
        return {
            f"{position} {n}": sample
            for position, (node, other) in enumerate(zip(nodes, like, strict=True), first)
            for n, sample in enumerate(self._of(node) if other in self._samples else [node])
        }

    def _guards(self, node: Node, x: Samples, *others: Samples) -> Iterator[Outlook]:
        match node.op:
            case "less":
                yield self._switch(_zip(graph.subtract, others[0], x))
            case "less_equal" | "equal" if node.args[0] is not node.args[1]:
                yield self._switch(_zip(graph.subtract, x, others[0]))
                if node.op == "equal":
                    yield self._switch(_zip(graph.subtract, others[0], x))
            case "floor" | "convert":
                below = graph.floor(x[0])
                yield self._switch([below - each for each in x])
                yield self._switch([below + 1.0 - each for each in x])
            case "absolute":
                yield self._switch(x, jumps=False)
            case "maximum" | "minimum":
                yield self._switch(_zip(graph.subtract, x, others[0]), jumps=False)
            case "max" | "min":
                yield self._switch(_behind_leader(node, x), jumps=False)
            case "multiply" | "multiply_add" if node in self._watched and self._is_product(node):
                factors = filter(self._has_own_zeros, dict.fromkeys(node.args[:2]))
                yield from (self._switch(self._of(factor), jumps=False) for factor in factors)
            case "divide" if node.args[1] in self._samples:
                size = abs(others[0][0])
                yield self._strain(others[0], graph.where(size < _VAST, 0.75 * size, np.inf), np.inf)
            case "real_power":
                if node in self._watched and self._has_own_zeros(x[0]):
                    yield self._switch(x, jumps=False)
                yield self._smooth([y * (abs(base) - 1.0) for base, y in zip(x, others[0], strict=True)])
            case "known_power":
                yield self._smooth(_zip(graph.multiply, others[0], others[1]))
            case op if op in _WAVES:
                yield self._strain((x, *others)[-1], 2.0, 2.0)
            case _ if _is_function(node):
                yield from (self._smooth(each) for each in (x, *others) if each[0] in self._samples)

    def _is_product(self, node: Node) -> bool:
        return node.op.startswith("multiply") and all(arg in self._samples for arg in node.args[:2])

    def _has_own_zeros(self, node: Node) -> bool:
        """Not if they are those of a product, at which steps stop already, or if it has none."""
        while node.op in ("multiply", "divide", "negative", "sqrt") and not self._is_product(node):
            node = next((arg for arg in node.args if arg in self._samples), graph.constant(1.0))
        return node in self._samples and node.op not in ("multiply", "exp", "real_power", "absolute")

    def _matters(self, x: Samples, fall: Node, rise: Node) -> Node:
        """Not if, at this pace, the whole solve would move it by no more than the states' errors do."""
        noise = 0.0 if x[4] is x[3] else abs(x[4] - x[3]) * (self._step * (1 / self._span))
        return at_least(fall, rise) > noise

    def _smooth(self, x: Samples) -> Outlook:
        """A function such as `exp` or `tanh`, whose features have a width near 1, and are near 0."""
        size = abs(x[0])
        outlook = self._strain(x, 2.0 + 0.5 * size, graph.where(size < _SATURATED, 2.0 + 3.0 * size, np.inf))
        # As with `log(t)` from 0, nothing is known of an argument that starts at infinity.
        unknown = graph.any_true(graph.is_finite(x[3]) & ~graph.is_finite(x[0]))
        return outlook._replace(strain=graph.where(unknown, np.inf, outlook.strain))

    def _strain(self, x: Samples, inwards: Node | float, outwards: Node | float) -> Outlook:
        """For an argument that may move so far towards 0, and so far away."""
        fall, rise = _extent(x)
        down, up = graph.where(x[0] > 0.0, inwards, outwards), graph.where(x[0] < 0.0, inwards, outwards)
        strain = at_least(fall / down, rise / up)
        strain = graph.where(self._matters(x, fall, rise) & (strain > 0.0), strain, 0.0)
        return _CALM._replace(strain=graph.max(strain))

    def _switch(self, x: Samples, *, jumps: bool = True) -> Outlook:
        """For one that is on where x is positive."""
        side = graph.where(x[0] > 0.0, 1.0, -1.0)
        start, (early, late, end) = abs(x[0]), (side * each for each in _controls(x))
        first, second, third = (start + each <= 0.0 for each in (early, late, end))
        # Where the control polygon meets zero, or else the parabola that goes on from the end, bent inwards.
        left, approach, bend = start + end, 3.0 * (late - end), 12.0 * abs(early - 2.0 * late + end)
        ahead = approach + graph.sqrt(approach * approach + bend * left)
        legs = [(first, 0.0, start, -early), (second, 1.0, start + early, early - late)]
        legs.append((third, 2.0, start + late, late - end))
        before, height, drop = graph.constant(3.0), 6.0 * left, ahead
        for meets, *leg in reversed(legs):
            before, height, drop = map(graph.where, [meets] * 3, leg, (before, height, drop))
        # A polygon that bends much may meet zero far sooner than the curve does.
        reach = at_least((before + height / drop) * (1 / 3), at_most(bend / (100.0 * abs(end)), 0.06))
        matters = self._matters(x, *_extent(x)) & (reach >= 0.0) & (first | second | third | (approach > 0.0))
        outlook = _CALM._replace(reach=graph.min(graph.where(matters, reach, np.inf)))
        if jumps and any(each.varying and not each.args for each in self._sources(x[0])):
            flips = (x[0] > 0.0) ^ (x[3] > 0.0)
            return outlook._replace(gap=graph.sum(graph.where(flips, side * x[0], 0.0)))
        return outlook

    def _sources(self, node: Node) -> set[Node]:
        return set(graph.ordered([node])) - {self._system.time}


def _behind_leader(node: Node, x: Samples) -> list[Node]:
    """How far each element is from the one that was the greatest, or least, at the start."""
    shape = [1 if axis in node.attr else length for axis, length in enumerate(x[0].shape)]
    leads = graph.equal(x[0], graph.reshape(node, shape))
    lead = [graph.reshape(graph.max(graph.where(leads, each, -np.inf), node.attr), shape) for each in x]
    return _zip(graph.subtract, lead, x)
