"""Indexing, with every index checked: now if data and loop indices decide it, and otherwise in the kernel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape
from hastings_sampler.language import access, ragged
from hastings_sampler.language.operands import Operands
from hastings_sampler.language.positions import Part, Positions
from hastings_sampler.language.ragged import Lengths
from hastings_sampler.language.syntax import Expression, Index, Name, Slice


class _Layout(NamedTuple):
    """An index for each axis that is picked along, such that they broadcast to the result's leading axes."""

    indices: list[Node]
    shape: Shape
    lengths: Lengths


def pick(operands: Operands, index: Index, array: Node) -> Node:
    scope, (array, lengths) = operands.scope, ragged.unpadded(array)
    if array.op == "read":
        positions, lengths = ragged.unpadded(pick(operands, index, ragged.padded(array.args[1], lengths)))
        return ragged.padded(access.read(array.args[0], positions), lengths)
    parts, lengths = _parts(operands, index, array.shape, lengths)
    if access.is_tracked(array):
        positions, lengths = _flat(operands, index, parts, array.shape, lengths)
        reached = scope.conditions(access.versions(array)[0].attr)[0]
        if reached.value is None:
            positions = graph.where(reached, positions, -1.0)
        return ragged.padded(access.read(array, positions), lengths)
    return _gathered(operands, index, parts, array, lengths)


def replace_elements(operands: Operands, name: Name, index: Index, value: Node) -> None:
    """`name[i, ...] = value`."""
    scope = operands.scope
    positions, lengths = _place(operands, index)
    values, given = ragged.unpadded(value)
    if given and (shapes := ragged.mismatch(scope.iterations, given, lengths)):
        raise ValueError(f"A value of shape {shapes[0]} doesn't fit shape {shapes[1]}.")
    values = graph.convert(ragged.resized(values, positions.shape) if given else values, "real")
    scope.store(name.name, positions, values, access.Manner(masked=bool(ragged.changing(lengths))))
    operands.stored(index.span, scope.assigned[name.name])


def _place(operands: Operands, index: Index) -> tuple[Node, Lengths]:
    if isinstance(index.array, Index):
        inner = pick(operands, index, ragged.padded(*_place(operands, index.array)))
        return ragged.masked(inner, -1.0), ragged.unpadded(inner)[1]
    array, lengths = ragged.unpadded(operands.padded(index.array))
    parts, rest = _parts(operands, index, array.shape, lengths)
    return _flat(operands, index, parts, array.shape, rest)


def _is_new_axis(part: Expression) -> bool:
    return isinstance(part, Name) and part.name == "None"


def _parts(operands: Operands, index: Index, shape: Shape, lengths: Lengths) -> tuple[list[Part], Lengths]:
    """What each part picks, and the lengths of the axes after them."""
    new = [_is_new_axis(part) and not index.from_one for part in index.parts]
    if (count := new.count(False)) > len(shape):
        what = f"has shape {list(shape)}" if shape else 'is one number (a variable needs a "shape")'
        raise ValueError(f"This {what}, so it can't take {count} {'index' if count == 1 else 'indices'}.")
    picks_elements = len(new) == count == len(shape) and not any(isinstance(x, Slice) for x in index.parts)
    axes, parts = zip(lengths, shape, strict=True), []
    names = (labels or () for labels in operands.scope.meaning(index.array).axes)
    with operands.moving_elements(not picks_elements):
        for part, is_new in zip(index.parts, new, strict=True):
            if is_new:
                parts.append(Part(None, (1,)))
            else:
                parts.append(Positions(operands, part, *next(axes), index.from_one).part(next(names, ())))
    return parts, lengths[count:]


def _gathered(operands: Operands, index: Index, parts: list[Part], array: Node, rest: Lengths) -> Node:
    moving = [part for part in parts if isinstance(part.key, Node)]
    layout = _layout(operands, index, parts, array.shape)
    operands.scope.budget.allow(index.span, layout.shape + array.shape[array.ndim - len(rest) :])
    if not array.size and moving:
        values = graph.zeros(layout.shape + array.shape[array.ndim - len(rest) :])
    elif len(moving) > 1 and any(part.alone for part in moving):
        values = graph.gather(array, *layout.indices)
        values = graph.broadcast(values, layout.shape + values.shape[len(layout.shape) :])
    else:
        values = graph.index(array, tuple(part.key for part in parts))
    return ragged.padded(values, layout.lengths + rest)


def _flat(
    operands: Operands, index: Index, parts: list[Part], shape: Shape, rest: Lengths
) -> tuple[Node, Lengths]:
    """The flat position of each element that is picked, or -1 for padding, and the lengths."""
    layout = _layout(operands, index, parts, shape)
    trailing, lengths = shape[len(layout.indices) :], layout.lengths + rest
    operands.scope.budget.allow(index.span, layout.shape + trailing)
    positions = graph.constant(0.0)
    for axis, each in enumerate(layout.indices):
        positions += each * float(math.prod(shape[axis + 1 :]))
    positions = graph.broadcast(positions, layout.shape)
    if trailing:
        offsets = np.arange(float(math.prod(trailing))).reshape(trailing)
        positions = graph.reshape(positions, layout.shape + (1,) * len(trailing)) + offsets
    return graph.where(ragged.within(lengths, positions.shape), positions, -1.0), lengths


def _layout(operands: Operands, index: Index, parts: Sequence[Part], shape: Shape) -> _Layout:
    """Arrays of positions that aren't `alone` broadcast together, and their axes stand as NumPy's would."""
    sizes = iter(shape)
    keys = [None if part.key is None else _spelled_out(part.key, next(sizes)) for part in parts]
    joint = [n for n, part in enumerate(parts) if isinstance(part.key, Node) and not part.alone]
    groups = [[n] for n, part in enumerate(parts) if n not in joint]
    if joint:
        apart = any(parts[n].lengths for n in range(joint[0], joint[-1]) if n not in joint)
        groups.insert(0 if apart else joint[0], joint)
    forms = [_joint(operands, index, [(keys[n], parts[n].lengths) for n in group]) for group in groups]
    after, indices = sum(len(form[0]) for form in forms), {}
    for group, (own, _) in zip(groups, forms, strict=True):
        after -= len(own)
        for n in group:
            if (key := keys[n]) is not None:
                indices[n] = graph.reshape(key, key.shape + (1,) * after) if key.shape else key
    lengths = tuple(length for form in forms for length in form[1])
    return _Layout(
        [indices[n] for n in sorted(indices)], tuple(n for form in forms for n in form[0]), lengths
    )


def _spelled_out(key: int | slice | Node, length: int) -> Node:
    if isinstance(key, slice):
        run = range(length)[key]
        return graph.arange(len(run)) * run.step + run.start if len(run) else graph.zeros((0,))
    return graph.constant(float(key)) if isinstance(key, int) else key


def _joint(
    operands: Operands, index: Index, keys: Sequence[tuple[Node | None, Lengths]]
) -> tuple[Shape, Lengths]:
    shapes = [(1,) if key is None else key.shape for key, _ in keys]
    lengths = [each for _, each in keys if each]
    if sizes := [size for each in lengths for size in ragged.changing(each)]:
        if any(ragged.mismatch(operands.scope.iterations, lengths[0], each) for each in lengths[1:]):
            raise ragged.RaggedError(index.span, sizes)
        return max(shapes), lengths[0]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"Indices of shapes {listed} don't fit together.") from None
    return shape, shape
