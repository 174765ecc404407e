"""What a value stands for beyond its numbers: the column that it is taken from, and its axes' names.

A graph holds only numbers, so text is there as the positions of its levels. Meanings are kept beside the
graph, for each name and each expression, and are worked out as an expression is lowered.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hastings_sampler.graph import Array, Node, Shape
from hastings_sampler.language.functions import ELEMENTWISE_FUNCTIONS, FUNCTIONS
from hastings_sampler.language.syntax import Call, Chain, Expression, Index, Name, Prefix, Slice
from hastings_sampler.naming import Axes
from hastings_sampler.table import Column

_NAN = 0x7FF8 << 48
_IN_PLACE = ("softmax", "log_softmax", "cumsum", "cholesky", "inverse", "missing")
_REDUCTIONS = ("sum", "prod", "mean", "min", "max", "variance", "sd", "norm", "logsumexp")


@dataclass(frozen=True, eq=False)
class Meaning:
    # The value is this column, or some of its elements.
    column: Column | None = None
    axes: Axes = ()
    has_gaps: bool = False
    # For numbers that name an axis of some variable, the names that they give it.
    ids: tuple[str, ...] = ()
    # For known values of the column and an axis's names, their positions. Every use shares one array.
    positions: dict[tuple[Node, tuple[str, ...]], Node] = field(default_factory=dict)

    @classmethod
    def of(cls, column: Column) -> "Meaning":
        return cls(column, has_gaps=bool(column.gaps.any()))

    def is_like(self, other: "Meaning") -> bool:
        if self.factor and other.factor:
            return self.factor.levels == other.factor.levels and self.has_gaps >= other.has_gaps
        return self.column is other.column and self.has_gaps >= other.has_gaps

    @property
    def factor(self) -> Column | None:
        return self.column if self.column is not None and self.column.type == "text" else None


def with_gaps_marked(values: Array) -> Array:
    """Each gap's NaN carries its position, so that it can be named wherever indexing takes it."""
    if not len(gaps := np.flatnonzero(np.isnan(values))):
        return values
    marked = values.copy()
    marked.view(np.int64)[gaps] = _NAN + gaps
    return marked


def gap_index(values: Array, column: Column) -> int:
    """Where in its column the first gap among these values is."""
    index = int(values[np.isnan(values)].view(np.int64)[0]) - _NAN
    return index if 0 <= index < len(column.values) and column.gaps[index] else int(column.gaps.argmax())


PLAIN = Meaning()
# An operand's shape, and a name or None for each of its axes.
Described = Callable[[Expression], tuple[Shape, Axes]]


def axes_of(expression: Expression, value: Node, described: Described) -> Axes:
    """The names that a value's axes inherit from its operands'."""
    match expression:
        case Index():
            axes = _indexed(expression, described)
        case Chain():
            axes = described(expression.first)[1]
            for link in expression.links:
                other = described(link.operand)[1]
                axes = axes[:-1] + other[1:] if link.operator == "@" else _aligned([axes, other])
        case Call():
            axes = _called(expression, value, described)
        case Prefix():
            axes = described(expression.operand)[1]
        case _:
            return ()
    if len(axes) != value.ndim:
        return ()
    axes = tuple(x if x and len(x) == n else None for x, n in zip(axes, value.shape, strict=True))
    return axes if any(axes) else ()


def _aligned(operands: Sequence[Axes]) -> Axes:
    """As they broadcast. An axis that two operands name differently has no names."""
    axes = []
    for back in range(max(map(len, operands), default=0), 0, -1):
        named = {x for each in operands if len(each) >= back and (x := each[-back])}
        named = {x for x in named if len(x) > 1} or named
        if len(named) > len(set(map(frozenset, named))):
            raise ValueError("These have the same levels in different orders. Give their shapes one order.")
        axes.append(named.pop() if len(named) == 1 else None)
    return tuple(axes)


def _indexed(index: Index, described: Described) -> Axes:
    own, axes, arrays = iter(described(index.array)[1]), list[tuple[str, ...] | None](), 0
    for part in index.parts:
        if isinstance(part, Slice):
            named = next(own)
            axes.append(None if part.children else named)
        elif isinstance(part, Name) and part.name == "None":
            axes.append(None)
        else:
            next(own)
            picks = described(part)[1]
            axes, arrays = [*axes, *picks], arrays + bool(picks)
    return (*axes, *own) if arrays < 2 else ()


def _called(call: Call, value: Node, described: Described) -> Axes:
    name, operands = call.function.name, [described(each) for each in call.positional]
    if name in ELEMENTWISE_FUNCTIONS or name in _IN_PLACE:
        return _aligned([axes for _, axes in operands])
    if name not in FUNCTIONS:
        return _aligned([axes for shape, axes in operands if shape == value.shape])
    shape, axes = operands[0] if operands else ((), ())
    if name in _REDUCTIONS:
        left = {
            axes[:n] + axes[n + 1 :] for n in range(len(axes)) if shape[:n] + shape[n + 1 :] == value.shape
        }
        return left.pop() if len(left) == 1 else ()
    match name, operands:
        case "transpose", _:
            return axes[::-1]
        case "diag", _:
            return axes * 2 if len(axes) == 1 else axes[:1]
        case "outer", [_, (_, other)]:
            return axes + other
    return ()
