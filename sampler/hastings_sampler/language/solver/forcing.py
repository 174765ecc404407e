"""What error control can't see: a switch or a pulse in the rates that lies between a step's stages.

Whatever makes a rate change abruptly is a function whose argument passes some point. So each argument is
sampled along the step, with every switch held as it was at the start. No switch may flip, and no smooth
function's argument may move further than that function stays simple. By induction, each argument is then
simple enough for a few samples to bound it.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import ELEMENTWISE, finite_or_zero, stop_gradient
from hastings_sampler.graph.loops import trace
from hastings_sampler.graph.traverse import VIEWS, Regions, rebuild
from hastings_sampler.language.solver.outlook import CALM, Argument, Outlook, Samples, joined
from hastings_sampler.language.solver.system import Attempt, System, nudged

_WAVES = ("sin", "cos", "tan", "bessel_j", "bessel_y")
_KINKS = ("absolute", "maximum", "minimum", "max", "min")
_SCALINGS = ("multiply", "divide", "negative", "sqrt")
# Steps stop at these operations' zeros already, if they have any.
_NO_NEW_ZEROS = ("multiply", "exp", "real_power", "absolute")
_LINEAR = VIEWS | {"add", "subtract", "negative", "where", "gather", "concatenate", "sum"}
# Past this, a divisor is on its way back from overflow, as in `1 / (exp(z) + exp(-z))`.
_VAST = 1e30

_numbers = itertools.count()


def _stand_in(like: Node) -> Node:
    return graph.placeholder(f"sample {next(_numbers)}", like.shape)


def _is_function(node: Node) -> bool:
    """Beyond arithmetic and roots."""
    return node.op in ELEMENTWISE and ELEMENTWISE[node.op].cost > graph.sqrt.cost


def _arguments(node: Node) -> Sequence[Node]:
    """Those in which a node has features."""
    if node.op == "divide":
        return node.args[1:]
    return node.args if node.kind != "real" or node.op in (*_KINKS, "floor") or _is_function(node) else ()


class Forcing:
    """The outlook of a step, as a graph over stand-ins for the points in it."""

    def __init__(self, system: System, span: Node) -> None:
        self._system, self._span, self._regions = system, span, Regions()
        self._share, self._slope = _stand_in(span), {name: _stand_in(x) for name, x in system.state.items()}
        # For each node that moves smoothly along a step.
        self.samples = {x: [x, *map(_stand_in, [x] * 4)] for x in (system.time, *system.state.values())}
        self.samples[system.time][4] = self.samples[system.time][3]
        self._straight, nodes = {system.time}, graph.ordered(system.rates.values())
        self._watched = set(graph.ordered(arg for node in nodes for arg in _arguments(node)))
        variables = (node for node in nodes if node.varying and not node.args and node is not system.time)
        self._shifting = set(system.reading(variables))
        self.has_poles = False
        strain, reach, gap = self._watch(self._regions.top(system.rates.values()))
        self.has_strain, self.has_switches = strain is not CALM.strain, reach is not CALM.reach
        self.has_delay = gap is not CALM.gap and not graph.calls_out([gap])
        self._outlook = strain, reach, self._delay(gap) if self.has_delay else gap

    def __call__(
        self, time: Node, state: Values, slope: Values, step: Node, attempt: Attempt, allowed: Values
    ) -> list[Node]:
        """The strain, the reach, and the time until the jump, of which only the derivative is of use."""
        given = {self.samples[self._system.time][n]: time + step * (n / 3) for n in (1, 2, 3)}
        given |= {self._system.time: time, self._share: step * (1 / self._span)}
        moved = nudged(attempt.state, allowed)
        for name, node in self._system.state.items():
            y, end, leaving, arriving = state[name], attempt.state[name], *(x[name] for x in attempt[3:])
            early = y + (7.0 * (end - y) + 4.0 * leaving - 2.0 * arriving) * (1 / 27)
            late = y + (20.0 * (end - y) + 2.0 * leaving - 4.0 * arriving) * (1 / 27)
            given |= zip(self.samples[node], (y, early, late, end, moved[name]), strict=True)
            given[self._slope[name]] = slope[name]
        return graph.substitute(self._outlook, given)

    def _delay(self, gap: Node) -> Node:
        by_time, *by_state = graph.gradient(gap, [self._system.time, *self._system.state.values()])
        closing = -sum(map(graph.sum, map(graph.multiply, by_state, self._slope.values())), by_time)
        return gap * stop_gradient(finite_or_zero(1 / closing))

    def _of(self, node: Node) -> Samples:
        return self.samples.get(node) or [node] * 5

    def _watch(self, nodes: Sequence[Node]) -> Outlook:
        """Samples the nodes of one region."""
        found: list[Outlook] = []
        for node in nodes:
            moving = [arg for arg in self._regions.operands(node) if arg in self.samples]
            if moving and node.op == "loop":
                found.append(self._loop(node, [x for x in nodes if x.op == "result" and x.args[0] is node]))
            elif moving:
                args = [self._of(arg) for arg in node.args]
                found += self._switches(node, *args)
                found += self._strains(node, *args)
                if node.kind == "real" and node.op != "floor":
                    self.samples[node] = [rebuild(node, each) for each in zip(*args, strict=True)]
                scaled = node.op in ("multiply", "divide") and not self._bends(node)
                if (scaled or node.op in _LINEAR) and self._straight.issuperset(moving):
                    self._straight.add(node)
        return joined(found)

    def _bends(self, node: Node) -> bool:
        """Whether it is a product of two that move, or a quotient by one."""
        if node.op == "divide":
            return node.args[1] in self.samples
        return node.op.startswith("multiply") and all(arg in self.samples for arg in node.args[:2])

    def _core(self, node: Node, outer: Sequence[str]) -> Node:
        """What is inside such operations with values that hold still."""
        while node.op in outer and not self._bends(node):
            moving = [arg for arg in node.args if arg in self.samples]
            if len(moving) != 1:
                break
            node = moving[0]
        return node

    def _switches(self, node: Node, x: Samples, *others: Samples) -> Iterator[Outlook]:
        def switch(on: Samples, off: Samples | None = None, *, jumps: bool = False) -> Outlook:
            argument = Argument(on if off is None else list(map(graph.subtract, on, off)), self._share)
            straight = all(arg in self._straight for arg in node.args if arg in self.samples)
            return argument.switch(straight=straight, shifts=jumps and node in self._shifting)

        match node.op:
            case "less" | "less_equal" | "equal" if node.args[0] is not node.args[1]:
                if node.op != "less_equal":
                    yield switch(others[0], x, jumps=True)
                if node.op != "less":
                    yield switch(x, others[0], jumps=True)
            case "floor" | "convert":
                yield from (switch([graph.floor(x[0]) + up] * 5, x, jumps=True) for up in (0.0, 1.0))
            case "absolute" | "maximum" | "minimum":
                yield switch(x, *others)
            case "max" | "min":
                yield switch(_leaders(node, x), x)
            case op if node in self._watched and (
                op == "real_power" or (op != "divide" and self._bends(node))
            ):
                # A product that a function reads dips where its factors are zero, so steps stop there too.
                for factor in dict.fromkeys(node.args[: 1 if op == "real_power" else 2]):
                    if factor in self.samples and self._core(factor, _SCALINGS).op not in _NO_NEW_ZEROS:
                        yield switch(self.samples[factor])

    def _strains(self, node: Node, *args: Samples) -> Iterator[Outlook]:
        if node.op == "divide" and self._bends(node):
            # One that is a line in an exponential has its features where that has them.
            if self._core(node.args[1], (*_SCALINGS, *VIEWS, "add", "subtract")).op != "exp":
                yield self._divisor(args[1])
        elif node.op in _WAVES:
            yield Argument(args[-1], self._share).within(2.0, 2.0)
            if node.op == "tan":
                yield self._divisor([graph.cos(each) for each in args[0]])
        elif _is_function(node):
            if node.op == "real_power":
                # Much as the log of the result, where that can be a pulse, but finite at 0.
                args = ([y * (abs(x) - 1.0) for x, y in zip(*args, strict=True)],)
            elif node.op == "known_power":
                args = (list(map(graph.multiply, args[1], args[2])),)
            yield from (Argument(each, self._share).smooth() for each in args if each[0] is not each[1])

    def _divisor(self, samples: Samples) -> Outlook:
        self.has_poles, size = True, abs(samples[0])
        return Argument(samples, self._share).within(graph.where(size < _VAST, 0.75 * size, np.inf), np.inf)

    def _loop(self, node: Node, results: Sequence[Node]) -> Outlook:
        """A second loop, which carries the other samples of what moves, and the outlook so far."""
        loop = node.attr
        count, starts, nexts, rows, condition = loop.split(node)
        self._spread(loop.carried, starts)
        outlook = self._watch(self._regions.body(node))
        while self._spread(loop.carried, nexts):
            outlook = self._watch(self._regions.body(node))
        stand_ins, first, following = map(self._named, (loop.carried, starts, nexts), [loop.carried] * 3)
        stacked = self._named(rows, rows, len(nexts))
        seen = {name: x for name, x in outlook._asdict().items() if x is not getattr(CALM, name)}

        def iteration(index: Node, now: Values) -> tuple[Values, Values, Node]:
            given = {x: now[name] for name, x in stand_ins.items()} | {loop.index: index}
            new = graph.substitute_named(following | stacked | seen | {"going": condition}, given)
            so_far = joined(CALM._replace(**{name: each[name] for name in seen}) for each in (now, new))
            new |= {name: graph.where(new["going"], getattr(so_far, name), now[name]) for name in seen}
            return new, {name: new[name] for name in stacked}, new["going"]

        first |= {name: getattr(CALM, name) for name in seen}
        uniform = [name for name, x in stand_ins.items() if not x.varying]
        last, stacks = trace(count, first, iteration, loop.typical, uniform)
        for result in results:
            if f"{result.attr} 1" in last | stacks:
                self.samples[result] = [(last | stacks)[f"{result.attr} {n}"] for n in range(5)]
        return CALM._replace(**{name: last[name] for name in seen})

    def _spread(self, carried: Sequence[Node], values: Sequence[Node]) -> bool:
        """Each carried value moves if it gets one that does. Gives whether that is news for any."""
        new = [
            x
            for x, value in zip(carried, values, strict=True)
            if value in self.samples and x not in self.samples
        ]
        self.samples |= {x: [x, *map(_stand_in, [x] * 4)] for x in new}
        return bool(new)

    def _named(self, nodes: Sequence[Node], like: Sequence[Node], first: int = 0) -> Values:
        """By position: every sample of each node whose like moves, and the first of the others."""
        return {
            f"{position} {n}": sample
            for position, (node, other) in enumerate(zip(nodes, like, strict=True), first)
            for n, sample in enumerate(self._of(node) if other in self.samples else [node])
        }


def _leaders(node: Node, x: Samples) -> list[Node]:
    """The element that was the greatest, or the least, at the start."""
    shape = [1 if axis in node.attr else length for axis, length in enumerate(x[0].shape)]
    leads = graph.equal(x[0], graph.reshape(node, shape))
    return [graph.reshape(graph.max(graph.where(leads, each, -np.inf), node.attr), shape) for each in x]
