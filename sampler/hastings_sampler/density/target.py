"""A target: variables and a log density over them, whether it was named, written or installed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.density.constraints import slack_from
from hastings_sampler.density.edges import Implied, implied_by
from hastings_sampler.density.variables import Variable
from hastings_sampler.density.variables import variable_input as variable_input
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.naming import Axes, column_names


@dataclass(frozen=True)
class Quantity:
    """A value that a target computes for each draw, with a column for each element in row-major order."""

    name: str
    value: Node
    whole: bool = False
    axes: Axes = ()


@dataclass(frozen=True)
class Latent:
    """A value that a model draws about a location, with a scale that depends on its variables."""

    value: Node
    location: Node
    scale: Node
    # Whether it may be better left as it is, as when it is non-centred as written.
    doubtful: bool = False
    # Whether the scale is a lower triangular matrix, which acts on the value's first axis.
    correlated: bool = False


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
    # More of them, as graphs over the `variable_input`s and the given random numbers.
    quantities: Callable[[Random], Sequence[Quantity]] = lambda random: ()
    # Names for the position's coordinates, where the variables' own won't do.
    labels: tuple[str, ...] = ()
    # Hints at coordinates that may be easier to sample in, and the formula before it was simplified.
    latents: tuple[Latent, ...] = ()
    as_written: Node | None = None
    # The first index in the names of columns.
    origin: int = 0
    # `as_written` and the formula that was made of it, which a copy's formula, as when tempered, may enclose.
    _made: tuple[Node, Node] | None = None

    def __post_init__(self) -> None:
        if self.as_written is not None and (self._made is None or self._made[0] is not self.as_written):
            object.__setattr__(self, "_made", (self.as_written, self.formula))

    def rewritten(self, change: Callable[[Node], Node]) -> Node:
        """The formula, with a change that is made before it is simplified."""
        if self.as_written is None or self._made is None:
            return change(self.formula)
        if (changed := change(self.as_written)) is self.as_written:
            return self.formula
        return graph.substitute([self.formula], {self._made[1]: graph.simplify(changed)})[0]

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
            is_plain = variable.type == "real" and not variable.expressions
            variables.append(narrow if is_plain and narrow.lower < narrow.upper else variable)
        return self if tuple(variables) == self.variables else replace(self, variables=tuple(variables))

    @cached_property
    def dimensions(self) -> int:
        return sum(variable.size for variable in self.variables)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        names = (name for v in self.variables for name in column_names(v.name, v.shape, self.origin, v.axes))
        return self.labels or tuple(names)

    def by_coordinate(self, of: Callable[[Variable], Any]) -> Array:
        """For each coordinate of a position, something about its variable."""
        return np.repeat([of(v) for v in self.variables], [v.size for v in self.variables])

    @cached_property
    def discrete(self) -> tuple[bool, ...]:
        return tuple(variable.discrete for variable in self.variables for _ in range(variable.size))

    @cached_property
    def discrete_inputs(self) -> frozenset[Node]:
        return frozenset(variable_input(variable) for variable in self.variables if variable.discrete)

    @cached_property
    def fixed(self) -> tuple[bool, ...]:
        """For each column, whether its variable's type allows it only one value."""
        return tuple(fixed for v in self.variables for fixed in (~np.isnan(v.constants)).tolist())

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each variable lies in a position."""
        ends = np.cumsum([variable.size for variable in self.variables]).tolist()
        return {v.name: slice(end - v.size, end) for v, end in zip(self.variables, ends, strict=True)}

    @cached_property
    def _names(self) -> dict[Node, str]:
        return {variable_input(variable): variable.name for variable in self.variables}

    def coordinates_read(self, inputs: Collection[Node]) -> Array:
        """Where the variables that have these inputs lie in a position."""
        runs = (self.places[self._names[node]] for node in inputs)
        return np.concatenate([np.empty(0, int), *(np.arange(run.start, run.stop) for run in runs)])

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
        bounds = np.tile([[-np.inf], [np.inf]], self.dimensions)
        for v in self.narrowed.variables:
            if not v.discrete:
                own = bounds[:, self.places[v.name]]
                own[:] = v.known_limits
                own[0, v.each(v.constraint.positive(v.event))] = 0.0
        return bounds

    def split(self, position: Node) -> Values:
        return {v.name: graph.reshape(position[self.places[v.name]], v.shape) for v in self.variables}

    def join(self, values: Mapping[str, Node]) -> Node:
        return graph.concatenate(
            [graph.zeros((0,)), *(graph.flatten(values[v.name]) for v in self.variables)]
        )

    def wrap(self, position: Node) -> Node:
        """The position with its angles brought into [-pi, pi)."""
        if not any(variable.constraint.periodic for variable in self.variables):
            return position
        values = self.split(position)
        return self.join({variable.name: variable.wrap(values[variable.name]) for variable in self.variables})

    def at(self, node: Node, values: Mapping[str, Node]) -> Node:
        """A graph over the `variable_input`s, such as `formula`, at these values."""
        given = {each: values[name] for each, name in self._names.items() if name in values}
        return graph.substitute([node], given)[0]

    @cached_property
    def inside(self) -> Node:
        """Whether the `variable_input`s meet their constraints."""
        inside = graph.constant(True)
        for variable in self.variables:
            inside &= variable.contains(variable_input(variable))
        return inside

    def contains(self, values: Mapping[str, Node]) -> Node:
        return self.at(self.inside, values)

    @cached_property
    def has_joint_bounds(self) -> bool:
        return any(v.parents or v.constraint.slack(variable_input(v)) is not None for v in self.variables)

    def slack(self, position: Node) -> Node:
        """For each column, its distance from the constraints that `bounds` lacks, as a share of its size."""
        shares = {}
        for variable in self.variables:
            value = variable_input(variable)
            own = variable.constraint.slack(value)
            share = graph.broadcast(np.inf if own is None else own, variable.shape)
            for bound in variable.limits if variable.parents and not variable.discrete else ():
                if bound.value is None:
                    share = graph.minimum(share, slack_from(bound, value))
            shares[variable.name] = share
        return self.at(self.join(shares), self.split(position))

    def violation(self, values: Mapping[str, Node]) -> str:
        """For known values, a sentence on the first variable that breaks its constraints, or an empty one."""
        for variable in self.variables:
            holds = variable.contains(values[variable.name])
            holds = self.at(holds, values) if variable.parents else holds
            if not (graph.evaluate({"it": holds}, {})["it"] if holds.value is None else holds.value).all():
                return f"The variable {variable.name} is outside its constraints: it must be {variable.rule}."
        return ""

    def log_density(self, position: Node) -> Node:
        """-inf outside the variables' constraints."""
        values = self.split(position)
        return graph.where(self.contains(values), self.at(self.formula, values), -np.inf)
