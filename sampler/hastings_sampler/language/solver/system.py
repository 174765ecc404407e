"""A system of differential equations, and what a method makes of one step."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.composite import Composite
from hastings_sampler.graph.traverse import dependents

# Zero, with its operand's derivative. A kernel computes the operand only as far as a gradient needs it.
differential = Composite(
    "differential",
    lambda shape: shape,
    np.zeros_like,
    lambda shape: 0,
    lambda x: graph.zeros(x.shape),
    lambda cotangent, zero, x: (cotangent,),
)


@dataclass(frozen=True)
class System:
    """Each state's rate of change, as a graph over stand-ins for the time and the states."""

    time: Node
    state: Values
    rates: Values

    @classmethod
    def of(cls, time: Node, state: Values, rates: Values) -> "System":
        """With the jumps of `fmod` laid open."""

        def opened(node: Node) -> Node:
            if node.op != "fmod" or {time, *state.values()}.isdisjoint(graph.ordered(node.args)):
                return node
            return node.args[0] - node.args[1] * graph.trunc(node.args[0] / node.args[1])

        return cls(time, state, dict(zip(rates, graph.rewrite(list(rates.values()), opened), strict=True)))

    def given(self, time: Node, state: Values) -> dict[Node, Node]:
        return {self.time: time} | {self.state[name]: value for name, value in state.items()}

    def slope(self, time: Node, state: Values) -> Values:
        return graph.substitute_named(self.rates, self.given(time, state))

    def reading(self, sources: Iterable[Node]) -> list[Node]:
        """The nodes of the rates that depend on any of these, each after its args."""
        return list(dependents(self.rates.values(), sources))

    @cached_property
    def size(self) -> int:
        return sum(value.size for value in self.state.values())

    @cached_property
    def work(self) -> float:
        """One evaluation's, without what is the same for all of them."""
        changing = set(self.reading([self.time, *self.state.values()]))
        fixed = [arg for node in changing for arg in node.args if arg not in changing and not arg.loops]
        return graph.count_work(list(self.rates.values())) - graph.count_work(fixed)


class Attempt(NamedTuple):
    """The state and slope after a step, and the estimate of its error."""

    state: Values
    slope: Values
    error: Values
    # The slopes at the start and the end, times the step, of a cubic that follows the solution.
    leaving: Values
    arriving: Values


# From the time, the state, the slope there, and the step.
Method = Callable[[System, Node, Values, Values, Node], Attempt]


def largest(values: Sequence[Node]) -> Node:
    """In size, or NaN if any is. Sizes are in the order of their bits, which are quicker to compare."""
    sizes = (graph.reinterpret(abs(graph.max(abs(x)) if x.shape else x)) for x in values)
    return graph.reinterpret(reduce(graph.maximum, sizes))


def share(numbers: Any) -> Any:
    """For each whole number, a factor of size 1/2 to 1 that is unlike its neighbours'."""
    return (-1.0) ** numbers * (0.5 + numbers * 0.618 % 0.5)


def nudged(state: Values, amounts: Values) -> Values:
    """Each element moved by its own share of its amount, so that no sum or difference hides the moves."""
    moved, first = {}, 0
    for name, value in state.items():
        numbers = first + np.arange(value.size).reshape(value.shape)
        moved[name] = value + amounts[name] * graph.data(share(numbers))
        first += value.size
    return moved
