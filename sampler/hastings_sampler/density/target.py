"""A target: variables and a log density over them, whether it was named, written or installed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.edges import Implied, implied_by
from hastings_sampler.density.variables import Variable, column_names
from hastings_sampler.graph import Array, Node, Random, Values


def variable_input(variable: Variable) -> Node:
    """The node that stands for a variable in a target's graphs."""
    return graph.placeholder(f"variable {variable.name}", variable.shape)


@dataclass(frozen=True)
class Latent:
    """A value that a model draws about a location, with a scale that depends on its variables."""

    value: Node
    location: Node
    scale: Node
    # Whether it may be better left as it is, as when it is non-centred as written.
    doubtful: bool = False


@dataclass(frozen=True, eq=False)
class Target:
    """A position is all the variables, in order, as one flat vector of reals."""

    variables: tuple[Variable, ...]
    # The log density as a scalar over `variable_input`s, meant only for values within their constraints.
    # A negative `density` shows as +inf, which no chain can leave, so the engine finds it where it stopped.
    formula: Node
    # What `derived` may use besides the variables: data, and the last value of each assigned name.
    names: Mapping[str, Node] = field(default_factory=dict)
    # For a position whose log density is not finite, a sentence that says why, or an empty one.
    explain: Callable[[Array], str] = lambda position: ""
    # Builds a count, over the `variable_input`s, of the separate conditions and terms that rule a point out.
    faults: Callable[[], Node] | None = None
    # An exact draw of the position, where there is one. It serves as a start.
    draw: Callable[[Random], Node] | None = None
    # What the job reports of choices that the target made, such as a regression's priors.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Derived columns that come with the target, as a spec would give them.
    derived: Mapping[str, str] = field(default_factory=dict)
    # Names for the position's coordinates, where the variables' own won't do.
    labels: tuple[str, ...] = ()
    # Hints at coordinates that may be easier to sample in, and the formula before it was simplified.
    latents: tuple[Latent, ...] = ()
    as_written: Node | None = None

    @cached_property
    def implied(self) -> Implied:
        return Implied({}, []) if self.as_written is None else implied_by(self.as_written)

    @cached_property
    def narrowed(self) -> "Target":
        """The same density, with the bounds that its formula implies declared too."""
        edges, variables = self.implied.bounds, []
        for variable in self.variables:
            lower, upper = edges.get(variable_input(variable), (variable.lower, variable.upper))
            narrow = replace(variable, lower=max(lower, variable.lower), upper=min(upper, variable.upper))
            variables.append(narrow if variable.type == "real" and narrow.lower < narrow.upper else variable)
        return self if tuple(variables) == self.variables else replace(self, variables=tuple(variables))

    @cached_property
    def dimensions(self) -> int:
        return sum(variable.size for variable in self.variables)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return self.labels or tuple(name for v in self.variables for name in column_names(v.name, v.shape))

    @cached_property
    def discrete(self) -> tuple[bool, ...]:
        return tuple(variable.discrete for variable in self.variables for _ in range(variable.size))

    @cached_property
    def work(self) -> float:
        """One evaluation's, in additions."""
        return graph.count_work([self.formula])

    @cached_property
    def calls_out(self) -> bool:
        return graph.calls_out([self.formula])

    @cached_property
    def bounds(self) -> Array:
        """(2, coordinate): the lower and upper bounds that a real value may creep up to, but never reach."""
        pairs = [
            (-np.inf, np.inf) if v.discrete else (0, np.inf) if v.type == "simplex" else (v.lower, v.upper)
            for v in self.narrowed.variables
        ]
        return np.repeat(np.array(pairs, float).T, [v.size for v in self.variables], axis=1)

    def split(self, position: Node) -> Values:
        ends = np.cumsum([variable.size for variable in self.variables]).tolist()
        return {
            variable.name: graph.reshape(position[end - variable.size : end], variable.shape)
            for variable, end in zip(self.variables, ends, strict=True)
        }

    def join(self, values: Mapping[str, Node]) -> Node:
        return graph.concatenate([graph.flatten(values[variable.name]) for variable in self.variables])

    def wrap(self, position: Node) -> Node:
        """The position with its angles brought into [-pi, pi)."""
        if all(variable.type != "angle" for variable in self.variables):
            return position
        values = self.split(position)
        return self.join({variable.name: variable.wrap(values[variable.name]) for variable in self.variables})

    def at(self, node: Node, values: Mapping[str, Node]) -> Node:
        """A graph over the `variable_input`s, such as `formula`, at these values."""
        return graph.substitute([node], {variable_input(v): values[v.name] for v in self.variables})[0]

    def contains(self, values: Mapping[str, Node]) -> Node:
        inside = graph.constant(True)
        for variable in self.variables:
            inside &= variable.contains(values[variable.name])
        return inside

    def log_density(self, position: Node) -> Node:
        """-inf outside the variables' constraints."""
        values = self.split(position)
        return graph.where(self.contains(values), self.at(self.formula, values), -np.inf)
