"""Indexing, with every index checked: now if data and loop indices decide it, and otherwise in the kernel."""

from typing import TYPE_CHECKING

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.functions import known_integer
from hastings_sampler.language.habits import FROM_ZERO
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import LanguageError, Span, blaming
from hastings_sampler.language.syntax import Expression, Index, Name, Slice

if TYPE_CHECKING:
    from hastings_sampler.language.expressions import Lowering

Key = list[int | slice | Node | None]

_MASK = "To use part of an array, write `where(arange(len(y)) < k, ..., 0)`."


class RaggedSliceError(LanguageError):
    """A slice whose length changes with a loop's index. A short loop can be written out to allow it."""


def pick(lowering: "Lowering", index: Index, array: Node) -> Node:
    lengths = iter(_lengths(array, index))
    key: Key = []
    windows: dict[int, Node] = {}
    picks_elements = len(index.parts) == array.ndim and not any(map(_spans_axis, index.parts))
    with lowering.moving_elements(not picks_elements):
        for part in index.parts:
            if isinstance(part, Slice):
                with blaming(part.span):
                    taken = _slice(lowering, part, length := next(lengths))
                if isinstance(taken, Node):
                    windows[sum(each is not None for each in key)] = _checked(
                        lowering.scope, part.span, taken, length
                    )
                key.append(slice(taken.size) if isinstance(taken, Node) else taken)
            else:
                key.append(None if _is_new_axis(part) else _position(lowering, part, next(lengths)))
    _allow(lowering.scope, index, array, key)
    for axis, window in windows.items():
        array = array[(slice(None),) * axis + (window,)]
    return graph.index(array, tuple(key))


def replace_elements(lowering: "Lowering", index: Index, values: Node) -> Node:
    """The array after `array[i, ...] = values`."""
    array = lowering.real(index.array)
    positions = []
    for part, length in zip(index.parts, _lengths(array, index), strict=False):
        if _spans_axis(part):
            raise LanguageError(
                part.span, "A slice can't be assigned to. Give positions: `x[arange(a, b)] = ...`."
            )
        positions.append(graph.as_node(_position(lowering, part, length)))
    _allow(lowering.scope, index, array, [*positions])
    place = np.broadcast_shapes(*(each.shape for each in positions)) + array.shape[len(positions) :]
    if values.shape not in ((), place):
        raise ValueError(f"A value of shape {list(values.shape)} doesn't fit shape {list(place)}.")
    return lowering.stored(index.span, graph.scatter(array, positions, values))


def _is_new_axis(part: Expression) -> bool:
    return isinstance(part, Name) and part.name == "None"


def _spans_axis(part: Expression) -> bool:
    return isinstance(part, Slice) or _is_new_axis(part)


def _lengths(array: Node, index: Index) -> tuple[int, ...]:
    count = sum(not _is_new_axis(part) for part in index.parts)
    if count > array.ndim:
        what = (
            f"has shape {list(array.shape)}" if array.shape else 'is one number (a variable needs a "shape")'
        )
        raise ValueError(f"This {what}, so it can't take {count} {'index' if count == 1 else 'indices'}.")
    return array.shape


def _allow(scope: Scope, index: Index, array: Node, key: Key) -> None:
    shapes = [part.shape for part in key if isinstance(part, Node)]
    try:
        shape = list(np.broadcast_shapes(*shapes))
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"Indices of shapes {listed} don't fit together.") from None
    lengths = iter(array.shape)
    for part in key:
        length = 1 if part is None else next(lengths)
        if part is None or isinstance(part, slice):
            shape.append(len(range(length)[part or slice(None)]))
    scope.budget.allow(index.span, (*shape, *lengths))


def _position(lowering: "Lowering", part: Expression, length: int) -> int | Node:
    position = lowering.value(part)
    if position.kind == "boolean" and position.shape == (length,):
        if position.value is None:
            raise LanguageError(part.span, f"Only data can select elements by a condition. {_MASK}")
        return graph.data(np.flatnonzero(position.value))
    if not length:
        raise LanguageError(part.span, "An empty array can't take an index.")
    position = graph.convert(position, "real")
    if position.op == "constant" and position.value is not None and -length <= position.value < 0:
        position = position + length
    checked = _checked(lowering.scope, part.span, position, length)
    if checked.value is not None and not checked.shape and 0 <= checked.value < length:
        return int(checked.value)
    return checked


def _checked(scope: Scope, span: Span, position: Node, length: int) -> Node:
    """The position as an integer. Unless it is sure to be in range, the kernel is left a check to make."""
    in_range = (position >= 0) & (position < graph.data(float(length)))
    in_range &= graph.equal(graph.floor(position), position)
    foreseen = scope.iterations.foresee(in_range)
    if foreseen is None or not foreseen.all():
        holds = in_range
        for guard in scope.guards:
            holds |= ~(guard if guard.shape == in_range.shape else graph.any_true(guard))
        rule = f"for length {length} it must be a whole number from 0 to {length - 1}"
        outcome = scope.iterations.foresee(holds)
        if outcome is None:
            scope.check(span, holds, "undefined", f"this index is out of range: {rule}")
        elif not outcome.all():
            found = scope.iterations.foresee(graph.where(holds, -np.inf, position))
            assert found is not None
            worst = found[~outcome].max()
            hint = f" {FROM_ZERO} Subtract 1 from any that count from 1." if worst == length else ""
            raise LanguageError(span, f"The index {worst:g} is out of range: {rule}.{hint}")
    return graph.convert(position, "integer")


def _slice(lowering: "Lowering", part: Slice, length: int) -> slice | Node:
    """A slice, or the positions of a window that moves with a loop's index."""
    start, stop, step = (lowering.real(each) if each else None for each in (part.start, part.stop, part.step))
    stride = 1 if step is None else known_integer(step, "A slice's step")
    if not stride:
        raise ValueError("A slice's step can't be 0.")
    if any(bound is not None and bound.value is None for bound in (start, stop)):
        first = graph.constant(0.0) if start is None else start
        last = graph.data(float(length)) if stop is None else stop
        return _window(lowering.scope, part.span, first, last, stride, length)
    first_known, last_known = (None if bound is None else _end(bound, length) for bound in (start, stop))
    if first_known is not None and last_known is not None and (last_known - first_known) * stride < 0:
        raise ValueError(f"The slice {first_known}:{last_known} runs backwards.")
    return slice(first_known, last_known, stride)


def _end(bound: Node, length: int) -> int:
    end = known_integer(bound, "A slice's index")
    if not (-length if bound.op == "constant" else 0) <= end <= length:
        raise ValueError(
            f"The index {end} is out of range for a slice of length {length}. {FROM_ZERO} "
            f"A slice leaves out its end, so all of this array is 0:{length}."
        )
    return end + length if end < 0 else end


def _window(scope: Scope, span: Span, start: Node, stop: Node, step: int, length: int) -> Node:
    if start.shape or stop.shape:
        raise ValueError("A slice's index must be one number.")
    if start.varying or stop.varying:
        raise ValueError(f"A slice's ends must be known from the data and loop indices. {_MASK}")
    widths = scope.iterations.foresee(stop - start)
    if widths is None or step < 0 or np.any(widths != widths[:1]):
        raise RaggedSliceError(span, f"In a loop this long, a slice must keep its length. {_MASK}")
    width = known_integer(graph.data(widths[0]), "A slice's length")
    if not 0 <= width <= length or not length:
        raise ValueError(f"A slice of {width} elements is out of range for length {length}.")
    return start + graph.data(np.arange(0, width, step, dtype=float))
