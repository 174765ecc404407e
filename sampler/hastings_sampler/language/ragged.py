"""Values whose lengths change in a loop, or with variables. Each is padded, beside its true lengths."""

from collections.abc import Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.node import make
from hastings_sampler.language.iterations import Iterations
from hastings_sampler.language.source import LanguageError, Span

# A node is a length that changes.
Lengths = tuple[int | Node, ...]


class RaggedError(LanguageError):
    """Something needs these numbers to hold still. A loop can lower its body for each value they take.

    If they can't be foreseen, a short loop can be written out.
    """

    def __init__(self, span: Span, sizes: Sequence[Node], message: str = "") -> None:
        # Whether variables, or carried values, set the sizes.
        self.is_open = any(size.varying for size in sizes)
        if self.is_open:
            message = message or "This needs a length that is known from the data and loop indices."
        super().__init__(
            span, message or "This takes too many lengths in one loop. Pad its arrays to one length."
        )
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


def bounded(iterations: Iterations, length: int | Node, size: int) -> tuple[int | Node, int]:
    """A length, as a number if it is the same on all live iterations, and the most that it is.

    `size` stands for the most, if the length can't be foreseen.
    """
    if isinstance(length, int):
        return length, length
    if (seen := iterations.foresee(length)) is None:
        return length, size
    return int(seen[0]) if seen.min() == seen.max() else length, int(seen.max())


def tightened(iterations: Iterations, node: Node) -> Node:
    """With no more padding than the live iterations need."""
    if not is_ragged(node):
        return node
    values, lengths = unpadded(node)
    lengths, most = zip(
        *(bounded(iterations, *axis) for axis in zip(lengths, values.shape, strict=True)), strict=True
    )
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
            inside &= graph.arange(shape[axis])[:, *(None,) * (len(shape) - 1 - axis)] < length
    return inside


def masked(node: Node, filler: float | bool) -> Node:
    """A plain array, with `filler` as its padding."""
    values, lengths = unpadded(node)
    return graph.where(within(lengths, values.shape), values, filler) if is_ragged(node) else node


def mismatch(iterations: Iterations, a: Lengths, b: Lengths) -> tuple[str, str] | None:
    """The two shapes on an iteration where they may differ."""
    if a == b:
        return None
    seen = iterations.foresee(graph.stack([graph.convert(length, "real") for length in a + b]))
    if seen is None:
        return _shown(a), _shown(b)
    first, second = seen[:, : len(a)].astype(int), seen[:, len(a) :].astype(int)
    rows = (first != second).any(1).nonzero()[0] if len(a) == len(b) else [0]
    return (str(first[rows[0]].tolist()), str(second[rows[0]].tolist())) if len(rows) else None


def _shown(lengths: Lengths) -> str:
    return f"[{', '.join('a length that variables set' if isinstance(n, Node) else str(n) for n in lengths)}]"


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
