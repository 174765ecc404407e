"""Proves from how a matrix was made that it is symmetric, so that no kernel need compare its elements."""

from collections.abc import Hashable
from functools import cache

import numpy as np

from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import Array, Node

# A name for the index along each axis, or "" where that has length 1.
_Indices = tuple[str, ...]
_COMMUTATIVE = frozenset({"add", "multiply", "multiply_add", "maximum", "minimum", "equal"})
_DEEPEST = 40


def _is_diagonal(value: Array | None) -> bool:
    if value is None or value.ndim != 2 or len(value) != value.shape[1]:
        return False
    return bool(np.count_nonzero(value) == np.count_nonzero(value.diagonal()))


class _Formulas:
    """Numbers the formulas of elements. Those with one number are equal, but for rounding."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.of = cache(self._number)

    def _number(self, node: Node, indices: _Indices, depth: int = 0) -> int:
        own = indices[len(indices) - node.ndim :]
        own = tuple(index if length > 1 else "" for index, length in zip(own, node.shape, strict=True))
        formula = self._formula(node, own, depth + 1) if any(own) and depth < _DEEPEST else (node, own)
        return formula if isinstance(formula, int) else self._numbers.setdefault(formula, len(self._numbers))

    def _formula(self, node: Node, indices: _Indices, depth: int) -> Hashable:
        if node.value is not None:
            return _known(node.value, indices)
        first = node.args[0] if node.args else node
        if node.op in ELEMENTWISE or node.op in ("where", "convert"):
            return self._elementwise(node, indices, depth)
        match node.op:
            case "broadcast":
                return self.of(first, indices, depth)
            case "transpose":
                return self.of(first, tuple(indices[axis] for axis in np.argsort(node.attr)), depth)
            case "reshape" if [n for n in node.shape if n > 1] == [n for n in first.shape if n > 1]:
                named = filter(None, indices)
                return self.of(first, tuple(next(named) if n > 1 else "" for n in first.shape), depth)
            case "sum" if node.attr == (node.ndim,):
                return "sum", self.of(first, (*indices, f"k{depth}"), depth)
            case "matmul" if node.ndim == 2:
                left, right = (indices[0], f"k{depth}"), (f"k{depth}", indices[1])
                return "dot", frozenset([self.of(first, left, depth), self.of(node.args[1], right, depth)])
            case "scatter" if node.ndim == 2 and node.args[2:] == node.args[2:3] * 2:
                return node, frozenset(indices), self.of(first, indices, depth)
        return node, indices

    def _elementwise(self, node: Node, indices: _Indices, depth: int) -> Hashable:
        first = node.args[0]
        if first.op == "subtract" and node.op in ("multiply", "absolute") and set(node.args) == {first}:
            return "gap", node.op, frozenset(self.of(end, indices, depth) for end in first.args)
        parts = [self.of(arg, indices, depth) for arg in node.args]
        if node.op == "where" and first.shape == node.shape and _is_diagonal(first.value):
            return node, frozenset(indices), parts[2]
        return node.op, *(sorted(parts[:2]) if node.op in _COMMUTATIVE else parts[:2]), *parts[2:]


def _known(value: Array, indices: _Indices) -> Hashable:
    names = [index for index in indices if index]
    return *sorted(names), value.dtype, value.squeeze().transpose(np.argsort(names)).tobytes()


def is_surely_symmetric(matrix: Node) -> bool:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        return False
    formulas = _Formulas()
    found = formulas.of(matrix, ("i", "j")) == formulas.of(matrix, ("j", "i"))
    formulas.of.cache_clear()
    return found
