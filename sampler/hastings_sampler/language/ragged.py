"""Values whose lengths change with a loop's index. Each is padded, and kept with its true lengths."""

from collections.abc import Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.node import make
from hastings_sampler.language.iterations import Iterations
from hastings_sampler.language.source import LanguageError, Span

# A node is a length that data and loop indices decide.
Lengths = tuple[int | Node, ...]


class RaggedError(LanguageError):
    """Something needs these numbers to hold still. A loop can lower its body for each value they take."""

    def __init__(self, span: Span, sizes: Sequence[Node], message: str = "") -> None:
        reason = (
            "This has too many different lengths in one loop. Pad its arrays to one length, and mask them."
        )
        super().__init__(span, message or reason)
        self.sizes = sizes


def is_ragged(node: Node) -> bool:
    return node.op == "ragged"


def padded(values: Node, lengths: Lengths) -> Node:
    axes = tuple(axis for axis, length in enumerate(lengths) if isinstance(length, Node))
    if not axes:
        return values[tuple(map(slice, lengths))]
    values = values[tuple(slice(None if isinstance(length, Node) else length) for length in lengths)]
    return make("ragged", (values, *changing(lengths)), axes, values.shape, values.kind)


def unpadded(node: Node) -> tuple[Node, Lengths]:
    if not is_ragged(node):
        return node, node.shape
    given = dict(zip(node.attr, node.args[1:], strict=True))
    return node.args[0], tuple(given.get(axis, length) for axis, length in enumerate(node.shape))


def changing(lengths: Lengths) -> list[Node]:
    return [length for length in lengths if isinstance(length, Node)]


def bounded(iterations: Iterations, length: int | Node) -> tuple[int | Node, int]:
    """A length, as a number if it is the same on all live iterations, and the most that it is."""
    if isinstance(length, int):
        return length, length
    seen = iterations.foresee(length)
    assert seen is not None
    return int(seen[0]) if seen.min() == seen.max() else length, int(seen.max())


def tightened(iterations: Iterations, node: Node) -> Node:
    """With no more padding than the live iterations need."""
    if not is_ragged(node):
        return node
    values, lengths = unpadded(node)
    lengths, most = zip(*(bounded(iterations, length) for length in lengths), strict=True)
    return padded(values[tuple(map(slice, most))], lengths)


def resized(values: Node, shape: Shape) -> Node:
    """Cut to a shape, or padded to it."""
    if not values.size:
        return graph.zeros(shape)
    for axis, length in enumerate(shape):
        key = slice(length) if length <= values.shape[axis] else graph.arange(length)
        values = values[(slice(None),) * axis + (key,)]
    return values


def within(lengths: Lengths, shape: Shape) -> Node:
    """Which elements of a padded array are its own."""
    inside = graph.constant(True)
    for axis, length in enumerate(lengths):
        if isinstance(length, Node):
            inside &= (
                graph.reshape(graph.arange(shape[axis]), (shape[axis], *(1,) * (len(shape) - 1 - axis)))
                < length
            )
    return inside


def masked(node: Node, filler: float | bool) -> Node:
    """A plain array, with `filler` as its padding."""
    values, lengths = unpadded(node)
    return graph.where(within(lengths, values.shape), values, filler) if is_ragged(node) else node


def mismatch(iterations: Iterations, a: Lengths, b: Lengths) -> tuple[list[int], list[int]] | None:
    """The two shapes on an iteration where they differ."""
    if not changing(a + b):
        return None if a == b else ([*map(_number, a)], [*map(_number, b)])
    seen = iterations.foresee(graph.stack([graph.convert(length, "real") for length in a + b]))
    assert seen is not None
    first, second = seen[:, : len(a)].astype(int), seen[:, len(a) :].astype(int)
    rows = (first != second).any(1).nonzero()[0] if len(a) == len(b) else [0]
    return (first[rows[0]].tolist(), second[rows[0]].tolist()) if len(rows) else None


def _number(length: int | Node) -> int:
    assert isinstance(length, int)
    return length


def chosen(iterations: Iterations, condition: Node, a: Node, b: Node) -> Node | None:
    """`a` where a scalar condition holds, and otherwise `b`. None if no value has both their shapes."""
    (a, first), (b, second) = unpadded(a), unpadded(b)
    if a.ndim != b.ndim:
        return None
    lengths = first
    if iterations.grid(condition) is not None:
        pairs = zip(first, second, strict=True)
        lengths = tuple(p if p is q or p == q else graph.where(condition, p * 1.0, q * 1.0) for p, q in pairs)
    elif mismatch(iterations, first, second):
        return None
    shape = tuple(map(max, a.shape, b.shape))
    return padded(graph.where(condition, resized(a, shape), resized(b, shape)), lengths)
