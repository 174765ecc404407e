"""The reverse-mode rule of each operation: from a node and its cotangent, the cotangent of one operand."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import COMPOSITES
from hastings_sampler.graph.cotangents import Cotangent, guarded, nonzero
from hastings_sampler.graph.elementwise import ELEMENTWISE, broadcast_shape, equal, where
from hastings_sampler.graph.node import OPEN, Node, data

Pullback = Callable[[Node, Cotangent, int], Cotangent]
# Composites whose rules need no guard against NaN, or have their own.
_SUMS = frozenset({"cumsum", "matmul"})


class NotDifferentiableError(ValueError):
    """The graph depends on a variable through a call out, or through the tape of another gradient."""


def _elementwise(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    derivative = ELEMENTWISE[node.op].derivative
    assert derivative is not None
    partial = derivative(node, *node.args)[operand]
    return cotangent.times(partial).summed(node.shape, node.args[operand].shape)


def _where(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    taken = node.args[0] if operand == 1 else ~node.args[0]
    return cotangent.given(taken).summed(node.shape, node.args[operand].shape)


def _composite(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    pullback = COMPOSITES[node.op].pullback
    found = cotangent.through(lambda value: pullback(value, node, *node.args)[operand], node.shape)
    if node.op in _SUMS or not any(condition.shape for condition in cotangent.conditions):
        return found
    # A result of which nothing is used may be NaN throughout.
    return found.given(arrays.any_true(cotangent.through(lambda value: value, node.shape).value))


def _matmul(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    a, b = node.args
    other = node.args[1 - operand].value
    if not any(c.shape for c in cotangent.conditions) or (other is not None and np.isfinite(other).all()):
        return _composite(node, cotangent, operand)
    # Rows that are left out may be infinite, so the conditions must be applied term by term.
    factors, terms = (arrays.reshape(a, a.shape + (1,) * (b.ndim - 1)), b), a.shape + b.shape[1:]
    spread = _reshaped(cotangent, node, (*a.shape[:-1], 1, *b.shape[1:]))
    summed = spread.times(factors[1 - operand]).summed(terms, factors[operand].shape)
    return _reshaped(summed, factors[operand], node.args[operand].shape)


def _reshaped(cotangent: Cotangent, node: Node, shape: tuple[int, ...]) -> Cotangent:
    if not cotangent.value.shape and not any(condition.shape for condition in cotangent.conditions):
        return cotangent
    reshaped = cotangent.through(lambda value: arrays.reshape(value, shape), node.shape)
    return reshaped if shape else reshaped._replace(value=Cotangent().value).times(reshaped.value)


def _transpose(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    return cotangent.through(
        lambda value: arrays.transpose(value, np.argsort(node.attr).tolist()), node.shape
    )


def _slice(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    return cotangent.through(lambda value: value, node.shape)._replace(
        ranges=tuple(arrays.slice_ranges(node))
    )


def _gather(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    if OPEN in node.args[0].shape:
        return _taped(node, cotangent, operand)
    return cotangent.through(lambda value: value, node.shape)._replace(indices=node.args[1:])


def _concatenate(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    start = sum(piece.shape[0] for piece in node.args[:operand])
    return cotangent.through(lambda value: value[start : start + node.args[operand].shape[0]], node.shape)


@lru_cache(4)
def _turns(shape: tuple[int, ...]) -> Node:
    """One node for the pullbacks of both operands, so that they share the write."""
    return data(np.arange(float(math.prod(shape))).reshape(shape))


def _scatter(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    indices = node.args[2:]
    if operand == 0 and node.attr:
        return cotangent
    written = broadcast_shape(indices)
    picked = cotangent.through(lambda value: arrays.gather(value, *indices), node.shape)
    if operand == 1 and (node.attr or math.prod(written) == 1):
        return picked
    # Of the values that are written to one place, only the last counts. Writing their turns shows which.
    known = math.prod(written) == 1 or all(index.value is not None for index in indices)

    def marked(value: Node) -> Node:
        """In the cotangent itself, as a new array would cost more than the write."""
        return value if known else arrays.scatter(value, indices, _turns(node.args[1].shape))

    if operand == 0:
        kept = cotangent.through(lambda value: arrays.scatter(marked(value), indices, 0.0), node.shape)
        return kept.given(nonzero(kept.value))
    if known:
        order = arrays.reshape(arrays.arange(math.prod(written)), written)
        last = arrays.scatter(arrays.broadcast(0, node.shape[: len(indices)]), indices, order)
        stays = equal(arrays.gather(last, *indices), order)
        return picked.given(arrays.reshape(stays, written + (1,) * (node.ndim - len(indices))))
    last = arrays.gather(cotangent.through(marked, node.shape).value, *indices)
    return picked.given(equal(last, _turns(last.shape)))


def _kept_shape(node: Node) -> tuple[int, ...]:
    """A reduction's shape with its reduced axes kept, of length 1."""
    return tuple(1 if axis in node.attr else length for axis, length in enumerate(node.args[0].shape))


def _kept(reduced: Node, node: Node) -> Node:
    return arrays.reshape(reduced, _kept_shape(node)) if node.shape else reduced


def _sum(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    return _reshaped(cotangent, node, _kept_shape(node))


def _extreme(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    """Ties share the cotangent."""
    reached = equal(node.args[0], _kept(node, node))
    return _sum(node, cotangent.times(1 / arrays.sum(reached, node.attr)), operand).given(reached)


def _prod(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    """Each element's partial is the product of the others, which dividing alone can't give at a zero."""
    zero = equal(node.args[0], 0.0)
    factors = where(zero, 1.0, node.args[0])
    others_nonzero = equal(_kept(arrays.sum(zero, node.attr), node), zero)
    partial = _kept(arrays.prod(factors, node.attr), node) / factors
    return _sum(node, cotangent, operand).times(partial).given(others_nonzero)


def _clipped(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    value = cotangent.whole()
    return guarded(where(value > 1e150, 1e150, where(value < -1e150, -1e150, value)))


def _call(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    raise NotDifferentiableError("a call out of the kernel has no derivative")


def _taped(node: Node, cotangent: Cotangent, operand: int) -> Cotangent:
    raise NotDifferentiableError(
        "a loop whose length isn't known, or that fills an array, has one derivative"
    )


_PULLBACKS: dict[str, Pullback] = {
    "where": _where,
    "broadcast": lambda node, cotangent, _: cotangent.summed(node.shape, node.args[0].shape),
    "reshape": lambda node, cotangent, _: _reshaped(cotangent, node, node.args[0].shape),
    "transpose": _transpose,
    "slice": _slice,
    "concatenate": _concatenate,
    "gather": _gather,
    "scatter": _scatter,
    "sum": _sum,
    "prod": _prod,
    "max": _extreme,
    "min": _extreme,
    "sum_log": lambda node, cotangent, _: _sum(node, cotangent, 0).times(1 / node.args[0]),
    "matmul": _matmul,
    "clip_gradient": _clipped,
    "call": _call,
    "history": _taped,
    "recall": _taped,
}


def pullback_of(node: Node) -> Pullback | None:
    """None for a node that is constant between its jumps, such as `floor` or any that is not real."""
    if node.kind != "real":
        return None
    if node.op in ELEMENTWISE and node.op not in _PULLBACKS:
        return _elementwise if ELEMENTWISE[node.op].derivative else None
    return _PULLBACKS.get(node.op, _composite if node.op in COMPOSITES else None)
