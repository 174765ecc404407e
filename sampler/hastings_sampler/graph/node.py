"""The one node type of the expression graph, and its leaves.

A node is an immutable array value for one chain. Nodes are interned, so equal expressions are one object,
and a node whose operands are all known is computed as it is built: work on data alone is done once.
"""

from __future__ import annotations

import gc
import itertools
import math
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hastings_sampler import graph
from hastings_sampler.pausing import pause

Shape: TypeAlias = tuple[int, ...]
Kind: TypeAlias = Literal["real", "integer", "boolean"]
Array: TypeAlias = NDArray[Any]
Operand: TypeAlias = "Node | float | int | bool | np.generic | Array"

DTYPES: dict[Kind, type[np.generic]] = {"real": np.float64, "integer": np.int64, "boolean": np.bool_}
_KINDS: dict[str, Kind] = {"f": "real", "i": "integer", "u": "integer", "b": "boolean"}
# The length of an axis that only the running kernel knows: see `scan`.
OPEN = -1

_UNFOLDED = frozenset({"input", "loop", "result", "note", "routine"})
_NO_LOOPS = frozenset[int]()
_serials = itertools.count()
_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_interning = threading.RLock()


class Node:
    """`op` applied to `args`. Arithmetic, comparisons, `& | ^ ~`, `@` and indexing work as in NumPy.

    `==` is identity: compare values with `graph.equal`.
    """

    __slots__ = (
        "__weakref__", "args", "attr", "kind", "loops", "op", "origin", "serial", "shape", "value", "varying",
    )  # fmt: skip
    __array_ufunc__ = None

    def __init__(
        self,
        op: str,
        args: tuple[Node, ...],
        attr: Any,
        shape: Shape,
        kind: Kind,
        value: Array | None = None,
    ) -> None:
        self.op = op
        self.args = args
        self.attr = attr
        self.shape = shape
        self.kind: Kind = kind
        # The node's value where it depends on no input.
        self.value = value
        # For a known value that has lost digits, the node that it was computed from: see `logspace.known`.
        self.origin: Node | None = None
        self.serial = next(_serials)
        # Whether lanes can differ, and the loops whose index or carried values the node depends on.
        varying, loops = False, _NO_LOOPS
        for arg in args:
            varying |= arg.varying
            if not arg.loops <= loops:
                loops = arg.loops if loops <= arg.loops else loops | arg.loops
        self.varying: bool = varying
        self.loops: frozenset[int] = loops

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Node:
        return graph.transpose(self)

    def __repr__(self) -> str:
        return f"<{self.op} {self.kind}{list(self.shape)}>"

    def __bool__(self) -> bool:
        raise TypeError("A node has no truth value: use graph.where, or its .value where that is known.")

    def __iter__(self) -> Iterator[Node]:
        return (self[position] for position in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Node:
        return graph.index(self, key)

    def __neg__(self) -> Node:
        return graph.negative(self)

    def __abs__(self) -> Node:
        return graph.absolute(self)

    def __invert__(self) -> Node:
        return graph.invert(self)

    def __add__(self, other: Operand) -> Node:
        return graph.add(self, other)

    def __radd__(self, other: Operand) -> Node:
        return graph.add(other, self)

    def __sub__(self, other: Operand) -> Node:
        return graph.subtract(self, other)

    def __rsub__(self, other: Operand) -> Node:
        return graph.subtract(other, self)

    def __mul__(self, other: Operand) -> Node:
        return graph.multiply(self, other)

    def __rmul__(self, other: Operand) -> Node:
        return graph.multiply(other, self)

    def __truediv__(self, other: Operand) -> Node:
        return graph.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return graph.divide(other, self)

    def __pow__(self, other: Operand) -> Node:
        return graph.power(self, other)

    def __rpow__(self, other: Operand) -> Node:
        return graph.power(other, self)

    def __matmul__(self, other: Operand) -> Node:
        return graph.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Node:
        return graph.matmul(other, self)

    def __lt__(self, other: Operand) -> Node:
        return graph.less(self, other)

    def __le__(self, other: Operand) -> Node:
        return graph.less_equal(self, other)

    def __gt__(self, other: Operand) -> Node:
        return graph.less(other, self)

    def __ge__(self, other: Operand) -> Node:
        return graph.less_equal(other, self)

    def __and__(self, other: Operand) -> Node:
        return graph.bitwise_and(self, other)

    def __or__(self, other: Operand) -> Node:
        return graph.bitwise_or(self, other)

    def __xor__(self, other: Operand) -> Node:
        return graph.bitwise_xor(self, other)

    def __lshift__(self, other: Operand) -> Node:
        return graph.shift_left(self, other)

    def __rshift__(self, other: Operand) -> Node:
        return graph.shift_right(self, other)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs hold no cycles, and searching a large one for them as it grows takes a fifth of the time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _known(value: ArrayLike) -> tuple[Array, Kind]:
    array = np.asarray(value)
    kind = _KINDS[array.dtype.kind]
    return array.astype(DTYPES[kind], copy=False), kind


def constant(value: float | int | bool | np.generic | Array) -> Node:
    """A number that is written into the machine code."""
    number = value.item() if isinstance(value, np.generic | np.ndarray) else value
    # The text tells apart what == doesn't: 0.0 and -0.0, 1 and True.
    return _recent_constant(repr(number), number if number == number else math.nan)


@lru_cache(1024)
def _recent_constant(text: str, number: float) -> Node:
    array, kind = _known(number)
    return _intern(text, Node("constant", (), text, (), kind, array))


def _intern(key: Hashable, node: Node) -> Node:
    """Another thread may have made an equal node meanwhile, and both must use the same one."""
    with _interning:
        return _interned.setdefault(key, node)


ZERO, ONE, TRUE = constant(0.0), constant(1.0), constant(True)


def data(value: ArrayLike) -> Node:
    """A known value that reaches the kernel as an input, so that another value needs no new kernel."""
    array, kind = _known(value)
    return Node("data", (), None, array.shape, kind, array)


def as_node(value: Operand) -> Node:
    """A Python number becomes a constant, and a NumPy array data."""
    if isinstance(value, Node):
        return value
    return data(value) if isinstance(value, np.ndarray) else constant(value)


def placeholder(name: str, shape: Sequence[int] = (), kind: Kind = "real", *, varying: bool = True) -> Node:
    """An input that each call supplies: a value for each lane, or, if not `varying`, one for all."""
    return make("input", (), (name, varying), tuple(shape), kind)


def make(op: str, args: tuple[Node, ...], attr: Hashable, shape: Shape, kind: Kind) -> Node:
    """The interned node for an operation whose operands have been checked."""
    key = (op, attr, shape, kind, *[arg.serial for arg in args])
    node = _interned.get(key)
    if node is None:
        pause()
        node = _fold(Node(op, args, attr, shape, kind))
        # A constant may outlive its operands by far, and would keep their keys in the table.
        if node.op != "constant":
            node = _intern(key, node)
    return node


def _fold(node: Node) -> Node:
    if node.op in _UNFOLDED:
        if node.op == "input":
            node.varying = node.attr[1]
        elif node.op in ("result", "note"):
            node.varying = node.op == "result" and node.args[0].attr.varies(node.args[0], node.attr)
        return node
    if 0 in node.shape:
        return data(np.empty(node.shape, DTYPES[node.kind]))
    for arg in node.args:
        if arg.value is None:
            return node
    if not node.shape and node.op != "call" and all(arg.op == "constant" for arg in node.args):
        return _written(node.op, node.args, node.attr, node.kind)
    value = graph.evaluate_known(node)
    if (careful := graph.with_origin(node, value)) is not None:
        return careful
    # These two cost a kernel nothing, where their values would cost it memory.
    if node.op in ("broadcast", "arange"):
        node.value = value
        return node
    return data(value)


@lru_cache(1024)
def _written(op: str, args: tuple[Node, ...], attr: Hashable, kind: Kind) -> Node:
    node = Node(op, args, attr, (), kind)
    value = graph.evaluate_known(node)
    careful = graph.with_origin(node, value)
    return constant(value) if careful is None else careful
