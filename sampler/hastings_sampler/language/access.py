"""Reading and writing an array's elements by their flat positions. A position of -1 is no element.

An array that a loop fills is *tracked*: while the body is lowered, its reads and writes stay as nodes of
their own, from which `loops.dataflow` finds what each iteration needs of the others. None outlives its loop.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.arrays import take_slices
from hastings_sampler.graph.node import make


class Manner(NamedTuple):
    """Of a write."""

    # Whether it adds to the elements, and whether some positions may be -1.
    adds: bool = False
    masked: bool = False


def tracked(stand_in: Node, guards: int) -> Node:
    """An array as an iteration finds it. `guards` counts those outside its loop."""
    return make("tracked", (stand_in,), guards, stand_in.shape, "real")


def is_tracked(array: Node) -> bool:
    return array.op in ("tracked", "write")


def versions(array: Node) -> list[Node]:
    """A tracked array at the start of the iteration, and after each write up to this one."""
    chain = [array]
    while chain[-1].op == "write":
        chain.append(chain[-1].args[0])
    return chain[::-1]


def everywhere(array: Node) -> Node:
    """The positions of all its elements."""
    return graph.reshape(graph.arange(array.size), array.shape)


def read(array: Node, positions: Node) -> Node:
    if array.op == "write" and array.args[2] is positions and not (positions.shape or array.attr.adds):
        return array.args[1]
    if is_tracked(array) and not positions.varying:
        return make("read", (array, positions), None, positions.shape, "real")
    return picked(graph.flatten(array), positions)


def note_write(array: Node, positions: Node, values: Node, manner: Manner) -> Node:
    """A tracked array's next version."""
    values = graph.broadcast(values, positions.shape)
    return make("write", (array, values, positions), manner, array.shape, "real")


def written(array: Node, positions: Node, values: Node, manner: Manner) -> Node:
    """The array after a write. Of values for one position, the last stays."""
    flat, values = graph.flatten(array), graph.broadcast(values, positions.shape)
    if positions.value is not None:
        return _assembled(array, positions.value.astype(np.int64), values, manner.adds)
    if not manner.masked:
        flat = graph.scatter(flat, [positions], values, add=manner.adds)
    elif manner.adds or not positions.shape:
        values = graph.where(positions >= 0, values, 0.0 if manner.adds else flat[_whole(positions)])
        flat = graph.scatter(flat, [positions], values, add=manner.adds)
    else:
        # The values for no element go to the first, so they become what that is to hold.
        positions, values = graph.flatten(positions), graph.flatten(values)
        last = graph.max(graph.where(graph.equal(positions, 0), graph.arange(positions.size), -1))
        first = graph.where(last >= 0, graph.gather(values, last), graph.gather(flat, 0))
        flat = graph.scatter(flat, [positions], graph.where(positions >= 0, values, first))
    return graph.reshape(flat, array.shape)


def _whole(positions: Node) -> Node:
    return graph.convert(positions, "integer")


def _assembled(array: Node, positions: Array, values: Node, adds: bool) -> Node:
    """Whole rows or columns side by side are joined to the rest, which needs no copy of it."""
    inside = (positions >= 0) & (positions < array.size)
    if not inside.any():
        return array
    if not inside.all():
        values, positions = picked(values, *map(graph.data, np.nonzero(inside))), positions[inside]
    if not adds and (joined := _joined(array, positions, values)) is not None:
        return joined
    if not adds and array.ndim == 2:
        row, column = np.divmod(positions, array.shape[1])
        if (joined := _joined(array.T, column * array.shape[0] + row, values)) is not None:
            return joined.T
    return graph.reshape(
        graph.scatter(graph.flatten(array), [graph.data(positions)], values, add=adds), array.shape
    )


def _joined(array: Node, positions: Array, values: Node) -> Node | None:
    """The array after a write, if that fills a run of its rows."""
    start, stop, width = int(positions.min()), int(positions.max()) + 1, array.size // array.shape[0]
    if start % width or stop % width or stop - start > positions.size:
        return None
    sources = np.full(stop - start, -1)
    sources[positions.ravel() - start] = np.arange(positions.size)
    if sources.min() < 0:
        return None
    middle = picked(graph.flatten(values), graph.data(sources.reshape(-1, *array.shape[1:])))
    return graph.concatenate(
        [*_rows(array, 0, start // width), middle, *_rows(array, stop // width, array.shape[0])]
    )


def _rows(array: Node, start: int, stop: int) -> list[Node]:
    pieces, offset = [], 0
    for piece in array.args if array.op == "concatenate" else [array]:
        if max(start, offset) < min(stop, offset + piece.shape[0]):
            pieces.append(piece[max(start - offset, 0) : stop - offset])
        offset += piece.shape[0]
    return pieces


def picked(array: Node, *indices: Node) -> Node:
    """`graph.gather`, but as slices and the like where the indices are known and evenly spaced."""
    known = [index.value.astype(np.int64) for index in indices if index.value is not None]
    if len(known) < len(indices) or not all(index.size for index in known):
        return graph.gather(array, *indices)
    view = _view(array, known)
    if view is None and array.ndim == 1 and array.op == "reshape" and array.args[0].shape:
        source = array.args[0]
        view = _view(source, np.unravel_index(known[0].clip(0, array.size - 1), source.shape))
    if view is None and array.ndim == 1 and known[0].ndim > 1:
        view = _view(array, [known[0].ravel()])
        view = None if view is None else graph.reshape(view, known[0].shape)
    return graph.gather(array, *indices) if view is None else view


def _view(array: Node, indices: Sequence[Array]) -> Node | None:
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    ranges, axes = [], []
    for index, length in zip(indices, array.shape, strict=False):
        line = _line(np.reshape(index, (1,) * (len(shape) - index.ndim) + index.shape), length)
        if line is None or (line[1] is not None and line[1] in axes):
            return None
        ranges.append(line[0])
        axes += [] if line[1] is None else [line[1]]
    rest = array.shape[len(indices) :]
    part = take_slices(array, [*ranges, *map(range, rest)])
    part = graph.reshape(part, (*(shape[axis] for axis in axes), *rest))
    part = graph.transpose(part, [*np.argsort(axes).tolist(), *range(len(axes), part.ndim)])
    kept = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    return graph.broadcast(graph.reshape(part, (*kept, *rest)), (*shape, *rest))


def _line(index: Array, length: int) -> tuple[range, int | None] | None:
    """The positions that an index runs through, and along which one of its axes, if that is all it does."""
    first = int(index.flat[0])
    steps = [int(index.take(1, axis).flat[0]) - first if n > 1 else 0 for axis, n in enumerate(index.shape)]
    axis = next((axis for axis, step in enumerate(steps) if step), None)
    count, step = (1, 1) if axis is None else (index.shape[axis], steps[axis])
    run = range(first, first + step * count, step)
    if not (0 <= first < length and 0 <= run[-1] < length):
        return None
    along = [count if each == axis else 1 for each in range(index.ndim)]
    return (run, axis) if (index == np.arange(run.start, run.stop, step).reshape(along)).all() else None
