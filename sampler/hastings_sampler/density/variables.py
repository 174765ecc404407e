"""A target's variables: their shapes, columns, and the constraints outside which the density is zero."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.density.bijections import wrap
from hastings_sampler.density.constraints import CONSTRAINTS, Constraint
from hastings_sampler.density.constraints import VariableType as VariableType
from hastings_sampler.graph import Array, Node, Operand, Shape
from hastings_sampler.naming import Axes


@dataclass(frozen=True)
class Variable:
    """Every value is held as a real, whatever its type. `declare` makes one from what a user wrote.

    Its nodes broadcast to its shape, and may read the `variable_input`s of earlier variables.
    """

    name: str
    shape: Shape = ()
    type: VariableType = "real"
    # These hold for all elements, whatever the other variables are.
    lower: float = -math.inf
    upper: float = math.inf
    # The bounds themselves, where those numbers don't say all.
    lowers: Node | None = None
    uppers: Node | None = None
    # The free coordinate is (value - offset) / multiplier, which has no bearing on the density.
    offset: Node | None = None
    multiplier: Node | None = None
    axes: Axes = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "lower", max(self.lower, self.constraint.least))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def constraint(self) -> Constraint:
        return CONSTRAINTS[self.type]

    @property
    def discrete(self) -> bool:
        return self.constraint.discrete

    @property
    def event(self) -> Shape:
        """The last axes, along which the type constrains it."""
        return self.shape[len(self.shape) - self.constraint.axes :]

    @property
    def bounded(self) -> bool:
        return self.constraint.compact or self.upper - self.lower < math.inf

    @property
    def expressions(self) -> list[Node]:
        return [node for node in (self.lowers, self.uppers, self.offset, self.multiplier) if node is not None]

    @cached_property
    def parents(self) -> frozenset[Node]:
        """The inputs of the variables that its declaration reads."""
        return inputs_of(self.expressions)

    @cached_property
    def limits(self) -> tuple[Node, Node]:
        """Its elements' lower and upper bounds."""
        lower = graph.data(self.lower) if self.lowers is None else self.lowers
        return lower, graph.data(self.upper) if self.uppers is None else self.uppers

    @cached_property
    def known_limits(self) -> Array:
        """(2, element): those, or `lower` and `upper` where they depend on other variables."""
        pairs = zip(self.limits, (self.lower, self.upper), strict=True)
        return np.array([self.each(end if node.value is None else node.value) for node, end in pairs], float)

    def each(self, values: Array | float) -> Array:
        """Values that broadcast to its shape, such as those for one event, as one for each element."""
        return np.broadcast_to(values, self.shape).reshape(-1)

    @property
    def constants(self) -> Array:
        """For each element, the one value that its type allows it, or NaN."""
        return self.each(self.constraint.constants(self.event))

    @property
    def independent(self) -> Array:
        """For each element, whether it is among those that are free to vary and that decide the rest."""
        lower, upper = self.known_limits
        return np.asarray(self.each(self.constraint.independent(self.event)) & (lower < upper))

    @property
    def equations(self) -> str:
        """Those among its elements, which no step in all of them at once would keep. Completes "keep ..."."""
        return "" if self.constraint.independent(self.event).all() else self.constraint.equations

    @property
    def rule(self) -> str:
        """Completes "it must be ..."."""
        rules, equal = [self.constraint.words], "=" * self.discrete
        for node, end, sign, side in (
            (self.lowers, self.lower, ">", "lower"),
            (self.uppers, self.upper, "<", "upper"),
        ):
            if node is not None or math.isfinite(end):
                rules.append(f"{sign}{equal} {f'{end:g}' if node is None else f'its {side} bound'}")
        if any(node is not None and node.value is None for node in (self.offset, self.multiplier)):
            rules.append("given a finite offset and a positive multiplier")
        return " and ".join(filter(None, rules)) or "finite"

    def wrap(self, value: Node) -> Node:
        """An angle brought into [-pi, pi). Other values are left as they are."""
        return wrap(value) if self.constraint.periodic else value

    def contains(self, value: Node, *, closed: bool = False) -> Node:
        """Whether the whole value meets the constraints. NaN and infinity never do.

        If `closed`, as for data, a value may lie on a bound, even an infinite one, and be NaN if it has none.
        """
        if not self.size:
            return graph.constant(True)
        inside = self._within(value, closed) & graph.all_true(self.constraint.holds(value, closed))
        if self.offset is not None:
            inside &= graph.all_true(graph.is_finite(self.offset))
        if self.multiplier is not None:
            inside &= graph.all_true((self.multiplier > 0) & (self.multiplier < np.inf))
        return inside

    def _within(self, value: Node, closed: bool) -> Node:
        lower, upper = self.limits
        if self.discrete:
            whole = graph.is_whole(value) & (abs(value) <= 2.0**53)
            return graph.all_true(whole & (value >= lower) & (value <= upper))
        if self.upper == -self.lower == math.inf and self.lowers is None and self.uppers is None:
            # Zero times a value is NaN unless that is finite.
            return graph.constant(True) if closed else graph.equal(graph.sum(0.0 * value), 0.0)
        if closed:
            return graph.all_true((value >= lower) & (value <= upper))
        return graph.all_true((value > lower) & (value < upper))


def variable_input(variable: Variable) -> Node:
    """The node that stands for a variable in a target's graphs."""
    return graph.placeholder(f"variable {variable.name}", variable.shape)


def inputs_of(nodes: list[Node]) -> frozenset[Node]:
    return frozenset(node for node in graph.ordered(nodes) if node.op == "input")


def declare(
    name: str,
    shape: Shape = (),
    type: VariableType = "real",
    *,
    lower: "Operand | None" = None,
    upper: "Operand | None" = None,
    offset: "Operand | None" = None,
    multiplier: "Operand | None" = None,
) -> Variable:
    """Raises ValueError, with a sentence for the user."""
    given = {"lower": lower, "upper": upper, "offset": offset, "multiplier": multiplier}
    nodes = {field: graph.convert(value, "real") for field, value in given.items() if value is not None}
    check_form(type, shape, nodes)
    for field, node in nodes.items():
        _check_expression(field, node, shape)
    variable = Variable(name, tuple(shape), type if math.prod(shape) else "real")
    if not (variable.size and nodes):
        return variable
    least, lowers = _bound(variable, nodes.get("lower"), 1)
    most, uppers = _bound(variable, nodes.get("upper"), -1)
    return Variable(
        name, variable.shape, type, least, most, lowers, uppers, nodes.get("offset"), nodes.get("multiplier")
    )


def check_form(type: VariableType, shape: Shape, fields: Iterable[str]) -> None:
    """Raises ValueError unless the type can have this shape, and these of `declare`'s keywords."""
    constraint, it = CONSTRAINTS[type], f"A variable of type {type}"
    if (leading := len(shape) - constraint.axes) < 0:
        raise ValueError(f'{it} needs a shape, such as "shape": {[3] * constraint.axes}.')
    if 0 not in shape[:leading] and (fault := constraint.fault(shape[leading:])):
        raise ValueError(f"{it} {fault}, but this has shape {list(shape)}.")
    for field in fields:
        is_bound = field in ("lower", "upper")
        if not (constraint.takes_bounds if is_bound else type == "real"):
            raise ValueError(f"{it} takes no {'bounds' if is_bound else field}.")


def _check_expression(field: str, node: Node, shape: Shape) -> None:
    lengths = zip(node.shape[::-1], shape[::-1], strict=False)
    if node.ndim > len(shape) or any(length not in (1, whole) for length, whole in lengths):
        raise ValueError(f"`{field}` has shape {list(node.shape)}, which doesn't fit {list(shape)}.")
    if node.value is None:
        return
    if np.isnan(node.value).any():
        raise ValueError(f"`{field}` is NaN.")
    if field in ("offset", "multiplier") and np.isinf(node.value).any():
        raise ValueError(f"`{field}` must be finite.")
    if field == "multiplier" and (node.value <= 0).any():
        raise ValueError("`multiplier` must be positive.")


def _bound(variable: Variable, node: Node | None, side: int) -> tuple[float, Node | None]:
    """A lower bound (`side` 1) or an upper one (-1): its hull, and itself if that doesn't say all."""
    widest = variable.lower if side > 0 else variable.upper
    if node is None:
        return widest, None
    if variable.discrete:
        node = 0.0 - graph.floor(-node) if side > 0 else graph.floor(node)
    if math.isfinite(widest):
        node = graph.maximum(node, widest)
    if node.value is None:
        return widest, node
    ends = float(node.value.min()), float(node.value.max())
    return ends[side < 0], None if ends[0] == ends[1] else node


def check_inhabited(variable: Variable) -> None:
    """Raises ValueError if known bounds leave an element no value that could be sampled."""
    lower, upper = variable.known_limits
    if variable.constraint.axes and variable.size:
        lower = np.maximum.accumulate(lower.reshape(-1, variable.shape[-1]), axis=1).ravel()
    empty = (lower > upper) | (lower == upper) & (np.isinf(lower) | (not variable.discrete))
    for at in np.flatnonzero(empty)[:1]:
        raise ValueError(f"No {variable.type} value lies between lower {lower[at]} and upper {upper[at]}.")
