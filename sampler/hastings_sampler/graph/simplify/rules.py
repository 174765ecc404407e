"""Rules for one node. Each gives a cheaper node that broadcasts to the same shape, or None."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from hastings_sampler.graph.arrays import broadcast, gather, reshape, slice_ranges, take_slices
from hastings_sampler.graph.cotangents import split_factor
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_constant, where
from hastings_sampler.graph.exponential import log
from hastings_sampler.graph.loop_nodes import is_carried_result, result
from hastings_sampler.graph.node import ONE, Node

Rule = Callable[[Node], Node | None]

_COSTLIER_THAN_GATHER = 8


def _other(node: Node, op: str, known: Callable[[Node], bool]) -> tuple[Node, Node] | None:
    """For a commutative operation, the operand that passes a test and then the other."""
    orders = (node.args, node.args[::-1]) if node.op == op else ()
    return next(((first, second) for first, second in orders if known(first)), None)


def _is_positive(node: Node) -> bool:
    return node.value is not None and bool(np.all((node.value > 0) & (node.value < np.inf)))


def _log(node: Node) -> Node | None:
    factors = _scaled_data(node.args[0])
    return log(factors[0]) + apply_rules(log(factors[1])) if factors else None


def _cheap_inverse(x: Node, rows: int) -> Node | None:
    if x.value is not None:
        return 1 / x if np.all((abs(x.value) > 1e-300) & (abs(x.value) < 1e300)) else None
    if x.size < rows:
        return 1 / x
    factors = _scaled_data(x)
    if factors and (inverse := _cheap_inverse(factors[0], rows)) is not None:
        return (1 / factors[1]) * inverse
    return _before_spreading(1 / x)


def _divide(node: Node) -> Node | None:
    """A reciprocal that is made once serves many rows."""
    top, bottom = node.args
    inverse = _cheap_inverse(bottom, node.size) if node.shape else None
    return None if inverse is None else apply_rules(top * inverse)


def _multiply(node: Node) -> Node | None:
    """Scalars move outwards and meet. Of two arrays only one gives up its own, so a square can't overflow."""
    if not node.shape:
        return None
    first, second = node.args
    if not (first.shape and second.shape):
        scale, array = split_factor(node)
        return scale * array
    for one, other in ((first, second), (second, first)):
        scale, array = split_factor(one)
        if scale is not ONE:
            return scale * (array * other)
    return None


def _where(node: Node) -> Node | None:
    """The same function on both sides is applied once, after the choice."""
    condition, a, b = node.args
    shared = []
    while a.op == b.op and a.op in ELEMENTWISE and len(a.args) == 1 and a.shape == b.shape == node.shape:
        shared.append(ELEMENTWISE[a.op])
        a, b = a.args[0], b.args[0]
    if not shared:
        return None
    return reduce(lambda inner, function: function(inner), reversed(shared), where(condition, a, b))


def _is_choice_of_scalars(node: Node) -> bool:
    return node.op == "where" and not (node.args[1].shape or node.args[2].shape)


def _before_spreading(node: Node) -> Node | None:
    """A function of a few values that are spread over many rows is applied to the few."""
    spread = {arg for arg in node.args if arg.shape}
    function = where if node.op == "where" else ELEMENTWISE.get(node.op)
    if function is None or not spread:
        return None

    def on_operand(position: int) -> Node:
        return apply_rules(function(*(arg.args[position] if arg.shape else arg for arg in node.args)))

    if all(map(_is_choice_of_scalars, spread)) and len({arg.args[0] for arg in spread}) == 1:
        return where(spread.pop().args[0], on_operand(1), on_operand(2))
    if all(arg.op == "broadcast" for arg in spread):
        return on_operand(0)
    only, *others = spread
    costly = node.op in ELEMENTWISE and ELEMENTWISE[node.op].cost >= _COSTLIER_THAN_GATHER
    if costly and not others and only.op == "gather" and 2 * only.args[0].size <= only.size:
        return gather(on_operand(0), *only.args[1:])
    return None


def _scaled_data(node: Node) -> tuple[Node, Node] | None:
    """A known positive array and the scalar that multiplies it, as in `sigma * errors`."""
    factors = _other(node, "multiply", _is_positive)
    return factors if factors and node.shape and not factors[1].shape else None


def _compare(node: Node) -> Node | None:
    """Neither a positive factor nor a root changes a sign."""
    if is_constant(node.args[0], 0) and node.args[1].op == "sqrt":
        return ELEMENTWISE[node.op](node.args[0], node.args[1].args[0])
    for position, arg in enumerate(node.args):
        if is_constant(node.args[1 - position], 0) and (factors := _scaled_data(arg)):
            return ELEMENTWISE[node.op](*(factors[1] if each is arg else each for each in node.args))
    return None


def _last_row(node: Node) -> Node | None:
    """Of the values that a loop carries on, the last needs no stack."""
    (stack,), (rows, *rest) = node.args, slice_ranges(node)
    if stack.op != "result" or is_carried_result(stack) or list(rows[:2]) != [stack.shape[0] - 1]:
        return None
    loop = stack.args[0]
    _, _, nexts, stacked, condition = loop.attr.split(loop)
    row = stacked[stack.attr - len(nexts)]
    sources = [each.args[0] if each.op == "reshape" else each for each in (*nexts, row)]
    position = sources.index(sources[-1])
    if position == len(nexts) or not is_constant(condition, True):
        return None
    return take_slices(reshape(result(loop, position, nexts[position].shape, row.kind), row.shape), rest)


_RULES: dict[str, Rule] = {
    "log": _log,
    "divide": _divide,
    "multiply": _multiply,
    "where": _where,
    "slice": _last_row,
    **dict.fromkeys(("less", "less_equal", "equal"), _compare),
}


def apply_rules(node: Node) -> Node:
    if node.kind == "integer" or node.value is not None:
        return node
    for rule in (_RULES.get(node.op), _before_spreading):
        if rule and (cheaper := rule(node)) is not None:
            return broadcast(cheaper, node.shape)
    return node
