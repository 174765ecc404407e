"""Elementwise operations: how one is defined, and the primitives that the machine has instructions for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph.node import Array, Kind, Node, Operand, as_node, make

# Given the result and then the operands, the partial derivative by each operand.
Derivative = Callable[..., Sequence[Operand]]

ELEMENTWISE: dict[str, "Elementwise"] = {}
_LEAST_KIND: dict[str, Kind] = {"real": "real", "number": "integer", "bits": "boolean"}


@dataclass(frozen=True, eq=False)
class Elementwise:
    """An operation that broadcasts its operands. Calling it builds a node.

    A kernel uses the machine's instruction where there is one, else `expansion`, a definition on scalars in
    terms of other operations, and with neither it calls out to `numpy`.
    """

    name: str
    numpy: Callable[..., Array]
    derivative: Derivative | None = None
    expansion: Callable[..., Node] | None = None
    # "number" keeps integers whole; "bits" takes booleans or integers.
    takes: Literal["real", "number", "bits"] = "real"
    gives: Kind | None = None
    # Roughly, in additions.
    cost: int = 1
    shortcut: Callable[..., Node | None] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        ELEMENTWISE[self.name] = self

    def __call__(self, *operands: Operand) -> Node:
        args = [operand if type(operand) is Node else as_node(operand) for operand in operands]
        kind = common_kind(args, _LEAST_KIND[self.takes])
        for position, arg in enumerate(args):
            if arg.kind != kind:
                args[position] = convert(arg, kind)
        shape = broadcast_shape(args)
        if self.shortcut and (simpler := self.shortcut(*args)) is not None:
            return simpler if simpler.shape == shape else graph.broadcast(simpler, shape)
        return make(self.name, tuple(args), None, shape, self.gives or kind)


def function(
    numpy: Callable[..., Array], derivative: Derivative | None, *, cost: int
) -> Callable[[Callable[..., Node]], Elementwise]:
    """Defines a real function by its expansion, with NumPy's version as the reference."""
    return lambda expansion: Elementwise(expansion.__name__, numpy, derivative, expansion, cost=cost)


def broadcast_shape(nodes: Sequence[Node]) -> tuple[int, ...]:
    shape: tuple[int, ...] = ()
    for node in nodes:
        if node.shape and node.shape != shape:
            shape = np.broadcast_shapes(shape, node.shape) if shape else node.shape
    return shape


def common_kind(nodes: Sequence[Node], least: Kind = "boolean") -> Kind:
    for node in nodes:
        if least != "real" and node.kind != "boolean":
            least = node.kind
    return least


def convert(operand: Operand, kind: Kind) -> Node:
    """To an integer, a real is truncated; one that is out of range or NaN gives an arbitrary integer."""
    node = as_node(operand)
    if node.kind == kind:
        return node
    if kind == "boolean":
        return ~equal(node, 0)
    return make("convert", (node,), None, node.shape, kind)


def is_converted_condition(node: Node) -> bool:
    return node.op == "convert" and node.args[0].kind == "boolean"


def reinterpret(operand: Operand) -> Node:
    """A real's bits as an integer, or an integer's as a real."""
    node = as_node(operand)
    return make("reinterpret", (node,), None, node.shape, "integer" if node.kind == "real" else "real")


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Node:
    condition = convert(condition, "boolean")
    branches = [as_node(if_true), as_node(if_false)]
    kind = common_kind(branches)
    if_true, if_false = (convert(branch, kind) for branch in branches)
    shape = broadcast_shape([condition, if_true, if_false])
    if if_true is if_false or _all(condition, True):
        return graph.broadcast(if_true, shape)
    if _all(condition, False):
        return graph.broadcast(if_false, shape)
    if if_true.op == "where" and if_true.args[2] is if_false and not (shape or if_true.args[0].shape):
        # Guards one inside another, as of a support and of bounds, needn't wait for each other.
        return where(condition & if_true.args[0], if_true.args[1], if_false)
    return make("where", (condition, if_true, if_false), None, shape, kind)


def _all(node: Node, value: bool) -> bool:
    return node.kind == "boolean" and node.value is not None and bool((node.value == value).all())


def is_constant(node: Node, value: float) -> bool:
    """Whether every element is this written number. Data never is, as the kernel must serve other data."""
    if node.op == "broadcast":
        node = node.args[0]
    return node.op == "constant" and node.value is not None and bool(node.value.item() == value)


def _identity(value: float) -> Callable[[Node, Node], Node | None]:
    def shortcut(a: Node, b: Node) -> Node | None:
        if b.value is not None and is_constant(b, value):
            return a
        return b if a.value is not None and is_constant(a, value) else None

    return shortcut


def _right_identity(value: float) -> Callable[[Node, Node], Node | None]:
    return lambda a, b: a if is_constant(b, value) else None


def _logical(neutral: bool) -> Callable[[Node, Node], Node | None]:
    def shortcut(a: Node, b: Node) -> Node | None:
        for known, other in ((a, b), (b, a)):
            if _all(known, neutral):
                return other
            if _all(known, not neutral):
                return as_node(not neutral)
        return None

    return shortcut


def _shift_right(a: Array, b: Array) -> Array:
    return np.asarray(a.view(np.uint64) >> b.view(np.uint64)).view(np.int64)


add = Elementwise("add", np.add, lambda y, a, b: (1, 1), takes="number", shortcut=_identity(0))
subtract = Elementwise(
    "subtract", np.subtract, lambda y, a, b: (1, -1), takes="number", shortcut=_right_identity(0)
)
multiply = Elementwise("multiply", np.multiply, lambda y, a, b: (b, a), takes="number", shortcut=_identity(1))
divide = Elementwise(
    "divide", np.divide, lambda y, a, b: (1 / b, -(y * (1 / b))), cost=8, shortcut=_right_identity(1)
)
# a * b + c, rounded once where the machine can and twice where it can't.
multiply_add = Elementwise("multiply_add", lambda a, b, c: a * b + c, lambda y, a, b, c: (b, a, 1))
negative = Elementwise(
    "negative",
    np.negative,
    lambda y, a: (-1,),
    takes="number",
    shortcut=lambda a: a.args[0] if a.op == "negative" else None,
)
absolute = Elementwise("absolute", np.abs, lambda y, a: (where(a < 0, -1.0, 1.0),), takes="number")
# 0 stands for the infinite slope at 0, so that a zero distance under a root leaves a gradient finite.
sqrt = Elementwise("sqrt", np.sqrt, lambda y, a: (where(equal(y, 0.0), 0.0, 0.5 * (1 / y)),), cost=12)
floor = Elementwise("floor", np.floor)
# Its operand, with no derivative.
stop_gradient = Elementwise("stop_gradient", np.positive, expansion=lambda a: a, cost=0)
# Its operand, whose cotangent is kept from overflowing.
clip_gradient = Elementwise("clip_gradient", np.positive, expansion=lambda a: a, cost=0)

less = Elementwise("less", np.less, takes="number", gives="boolean")
less_equal = Elementwise("less_equal", np.less_equal, takes="number", gives="boolean")
equal: Elementwise = Elementwise("equal", np.equal, takes="number", gives="boolean")

bitwise_and = Elementwise("bitwise_and", np.bitwise_and, takes="bits", shortcut=_logical(True))
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, takes="bits", shortcut=_logical(False))
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, takes="bits")
invert = Elementwise("invert", np.invert, takes="bits")
# Counts run from 0 to 63, and a shift to the right brings in zeros.
shift_left = Elementwise("shift_left", np.left_shift, takes="bits")
shift_right = Elementwise("shift_right", _shift_right, takes="bits")


def is_nan(x: Operand) -> Node:
    return ~equal(x, x)


def is_finite(x: Operand) -> Node:
    return absolute(x) < np.inf


def is_whole(x: Operand) -> Node:
    """True of the infinities too."""
    return equal(floor(x), x)


def finite_or_zero(x: Operand) -> Node:
    return where(is_finite(x), x, 0.0)


# Both give NaN if either operand is NaN.
maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda y, a, b: (a > b, a <= b),
    lambda a, b: where(is_nan(a), a, where(a > b, a, b)),
    takes="number",
    cost=3,
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda y, a, b: (a < b, a >= b),
    lambda a, b: where(is_nan(a), a, where(a < b, a, b)),
    takes="number",
    cost=3,
)
