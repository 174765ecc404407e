"""A whole solve: legs of explicit steps, and of stiff ones for as long as those are the cheaper."""

from collections.abc import Callable
from dataclasses import dataclass

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import finite_or_zero, stop_gradient
from hastings_sampler.graph.functions.pieces import at_least, at_most
from hastings_sampler.graph.loops import trace
from hastings_sampler.language.solver import explicit, rosenbrock
from hastings_sampler.language.solver.floors import first_floors, raised_floors
from hastings_sampler.language.solver.stepping import Point, Stepper
from hastings_sampler.language.solver.system import Method, System, differential, largest

# The steps in a leg, at least.
_LEG = 100
# A solve fails after so many rounds that cover so small a part of the time so far.
_CRAWLS, _CRAWLING = 6, 1e-9
# After so many of any kind, it fails if it would need twice its budget, unless it is gathering pace.
_PATIENCE = 100
# With a larger Jacobian, there is no stiff method.
_MOST_ELEMENTS = 100_000


@dataclass(frozen=True)
class Effort:
    """The error that a step may make in each element, as a part of it, and what a solve may cost."""

    tolerance: float
    steps: float
    work: float


def solve(
    system: System, start: Values, begin: Node, times: Node, effort: Effort, wanted: Node
) -> tuple[Values, Node]:
    """Each state at the times, along a new first axis, and whether the solve got to the last of them."""
    solver = _Solver(system, begin, times, effort)
    last, solution = graph.scan(graph.data(times.size), solver.first(start, begin, wanted), solver.reach)
    return solution, last["elapsed"] >= solver.ends[-1]


def _pack(**parts: Values) -> Values:
    return {f"{part} {name}": value for part, values in parts.items() for name, value in values.items()}


def _unpack(carried: Values, part: str) -> Values:
    return {key.removeprefix(f"{part} "): x for key, x in carried.items() if key.startswith(f"{part} ")}


def _point(carried: Values) -> Point:
    numbers = [carried[name] for name in Point._fields[2:] if name in carried]
    return Point(_unpack(carried, "state"), _unpack(carried, "slope"), *numbers)


def _going(carried: Values, end: Node) -> Node:
    return (carried["elapsed"] < end) & (carried["budget"] > 0.0)


class _Solver:
    """Besides a point and the floors, its loops carry:

    budget: the part of the effort that is left.
    leg: the explicit steps left in this leg, or less than 0 after stiff ones.
    rounds: those made so far, each of an explicit leg and a stiff one.
    reviewed, pace: where this round began, and the mean step of its explicit leg.
    credit: the explicit steps that the stiff method has saved. It goes on while that is positive.
    """

    def __init__(self, system: System, begin: Node, times: Node, effort: Effort) -> None:
        self.system, self.times, self.effort, self.ends = system, times, effort, stop_gradient(times - begin)
        self.stepper = Stepper(system, begin, self.ends[-1], effort.tolerance)
        calls_out = graph.calls_out(system.rates.values())
        # Of a stiff step, in explicit ones, or 0 if there are to be none.
        self.price = 0.0
        if rosenbrock.elements(system) <= _MOST_ELEMENTS and not calls_out:
            self.price = rosenbrock.work(system) / explicit.work(system)
        # Trying the stiff method in vain then costs little.
        self.leg = float(max(_LEG, int(16 * self.price)))

    def _flat(self, point: Point) -> Values:
        numbers = Point._fields[2 : 6 if self.stepper.forcing.has_switches else 4]
        return _pack(state=point.state, slope=point.slope) | {name: getattr(point, name) for name in numbers}

    def first(self, start: Values, begin: Node, wanted: Node) -> Values:
        time, zero, step = self.stepper.begin, graph.constant(0.0), 1e-3 * self.ends[-1]
        if begin.varying:
            slope = self.system.slope(time, start)
            start = {name: x - differential(stop_gradient(slope[name]) * begin) for name, x in start.items()}
        # A rate may be infinite at the first time alone, as `1 / sqrt(t)` is.
        slope, later = (self.system.slope(each, start) for each in (time, time + 1e-6 * step))
        wanted &= graph.is_finite(largest(list(later.values()))) | graph.equal(step, 0.0)
        return (
            self._flat(Point(start, {name: finite_or_zero(x) for name, x in slope.items()}, zero, step))
            | _pack(floor=first_floors(start))
            | {"budget": graph.where(wanted, 1.0, 0.0), "leg": graph.where(wanted, self.leg, 0.0)}
            | dict.fromkeys(("rounds", "reviewed", "pace", "credit"), zero)
        )

    def reach(self, number: Node, carried: Values) -> tuple[Values, Values]:
        end = self.ends[number]

        def legs(_: Node, now: Values) -> tuple[Values, Values, Node]:
            after = self._explicit_leg(now, end)
            after = graph.when(_going(after, end), after, lambda x: self._change_over(x, end), typical=1e-3)
            return after, {}, _going(now, end)

        carried = trace(int(self.effort.steps), carried, legs, 1)[0]
        state, slope = _unpack(carried, "state"), _unpack(carried, "slope")
        if self.times.varying:
            later = {name: differential(stop_gradient(x) * self.times[number]) for name, x in slope.items()}
            state = {name: x + later[name] for name, x in state.items()}
        return carried, state

    def _step(self, method: Method, carried: Values, end: Node) -> Values:
        after = self.stepper.advance(method, _point(carried), _unpack(carried, "floor"), end)
        return self._flat(after) | {"leg": carried["leg"] - 1.0}

    def _steps(
        self, carried: Values, going: Callable[[Values], Node], step: Callable[[Values], Values], *more: str
    ) -> Values:
        start = self._flat(_point(carried)) | {name: carried[name] for name in ("leg", *more)}
        typical = 2 + 60 / self.times.size
        return carried | graph.while_loop(
            going, start, lambda _, now: step(carried | now), limit=int(self.leg), typical=typical
        )

    def _explicit_leg(self, carried: Values, end: Node) -> Values:
        return self._steps(
            carried,
            lambda now: (now["elapsed"] < end) & (now["leg"] > 0.0),
            lambda now: self._step(explicit.attempt, now, end),
        )

    def _cost(self, steps: float, work: float) -> Node:
        return graph.data(max(steps / self.effort.steps, work / self.effort.work))

    def _change_over(self, carried: Values, end: Node) -> Values:
        stiff = carried["credit"] > 0.0
        after = carried | {
            name: graph.where(stiff, carried[name], stop_gradient(x))
            for name, x in self._review(carried).items()
        }
        after = self._stiff_leg(after, end) if self.price else after
        back, elapsed = after["credit"] <= 0.0, after["elapsed"]
        budget = graph.where(back, self._judged(after, elapsed - carried["reviewed"]), after["budget"])
        return after | {
            "budget": budget,
            "rounds": carried["rounds"] + back,
            "leg": graph.where(back & (budget > 0.0), self.leg, after["leg"]),
            "reviewed": graph.where(back, elapsed, carried["reviewed"]),
            "step": graph.where(back, at_most(after["step"], carried["step"]), after["step"]),
        }

    def _judged(self, carried: Values, gained: Node) -> Node:
        """The budget after a round of legs. A solve that is not going to finish should fail early."""
        elapsed, rounds = carried["elapsed"], carried["rounds"]
        behind = 2.0 * elapsed < (1.0 - carried["budget"]) * self.ends[-1]
        hopeless = behind & (rounds > _PATIENCE) & (gained * rounds < 2.0 * elapsed)
        crawled = gained <= _CRAWLING * elapsed
        return carried["budget"] - graph.where(hopeless, 1.0, graph.where(crawled, 1 / _CRAWLS, 0.0))

    def _review(self, carried: Values) -> Values:
        """What follows from a leg of explicit steps. The stiff method gets credit for two attempts."""
        pace = (carried["elapsed"] - carried["reviewed"]) * (1 / self.leg)
        return _pack(floor=raised_floors(self.stepper, _point(carried), _unpack(carried, "floor"))) | {
            "budget": carried["budget"] - self.leg * self._cost(1, explicit.work(self.system)),
            "pace": pace + 1e-300,
            "credit": graph.constant(2 * self.price),
            "step": at_least(carried["step"], 2 * self.price * pace),
        }

    def _stiff_leg(self, carried: Values, end: Node) -> Values:
        def step(now: Values) -> Values:
            after = self._step(rosenbrock.attempt, now, end)
            saved = (after["elapsed"] - now["elapsed"]) / now["pace"] - self.price
            # Now and then the explicit method gets a turn, as its pace may have changed.
            credit = graph.where(after["leg"] > -_LEG, at_most(now["credit"] + saved, 20 * self.price), 0.0)
            cost = self._cost(min(self.price, 4), rosenbrock.work(self.system))
            return after | {"credit": stop_gradient(credit), "budget": now["budget"] - cost}

        return self._steps(
            carried, lambda now: _going(now, end) & (now["credit"] > 0.0), step, "credit", "budget"
        )
