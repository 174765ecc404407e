"""Special functions that only a loop computes, such as a continued fraction.

One definition on scalars gives the kernel's code, the NumPy version and the derivatives. Those are taken in
forward mode, so that they need no tape.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from hastings_sampler.graph.elementwise import ELEMENTWISE, Elementwise, where
from hastings_sampler.graph.evaluate import Evaluator
from hastings_sampler.graph.loop_nodes import bound, loop_node, result
from hastings_sampler.graph.node import (
    ZERO,
    Array,
    Node,
    Operand,
    as_node,
    constant,
    placeholder,
)
from hastings_sampler.graph.traverse import ordered, rebuild, substitute

Definition = Callable[..., Node]


def iterated(
    *, cost: int, slopes: Mapping[int, Definition] | None = None
) -> Callable[[Definition], Elementwise]:
    """`slopes` gives any partials that have a closed form, by position, from the result and the operands."""
    return lambda define: _function(define.__name__, define, define.__code__.co_argcount, cost, slopes or {})


def _function(
    name: str, define: Definition, arity: int, cost: int, slopes: Mapping[int, Definition]
) -> Elementwise:
    @cache
    def traced() -> tuple[list[Node], Node]:
        parameters = [placeholder(f"x{number}") for number in range(arity)]
        return parameters, define(*parameters)

    @cache
    def evaluator() -> Evaluator:
        return Evaluator({"y": traced()[1]})

    def numpy(*operands: Array) -> Array:
        spread = np.broadcast_arrays(*operands)
        inputs = {f"x{number}": each.ravel() for number, each in enumerate(spread)}
        return evaluator()(inputs)["y"].reshape(spread[0].shape)

    @cache
    def partial(position: int) -> Elementwise:
        def slope(*operands: Node) -> Node:
            parameters, value = traced()
            found = _tangent(value, parameters[position])
            return substitute([found], dict(zip(parameters, operands, strict=True)))[0]

        return _function(f"{name}_{position}", slope, arity, 2 * cost, {})

    def derivative(y: Node, *operands: Node) -> list[Node]:
        return [slopes[n](y, *operands) if n in slopes else partial(n)(*operands) for n in range(arity)]

    return Elementwise(name, numpy, derivative, define, cost=cost)


def _tangent(scalar: Node, variable: Node) -> Node:
    """The derivative of a graph of scalars. A loop carries a tangent beside each of its reals."""
    values: dict[Node, Node] = {}
    tangents = {variable: constant(1.0)}
    for node in ordered([scalar]):
        args, moves = [values[arg] for arg in node.args], [tangents.get(arg, ZERO) for arg in node.args]
        values[node] = _with_tangents(node, args, tangents) if node.op == "loop" else rebuild(node, args)
        if node.kind != "real" or node.op == "loop":
            continue
        if node.op == "bound":
            tangents[node] = bound(min(node.loops), (), "real", varying=True)
        elif node.op == "result":
            carried = node.args[0].attr.carried
            position = len(carried) + sum(each.kind == "real" for each in carried[: node.attr])
            tangents[node] = result(args[0], position, (), "real")
        elif any(move is not ZERO for move in moves):
            tangents[node] = _chain_rule(values[node], node.op, args, moves)
    return tangents.get(scalar, ZERO)


def _with_tangents(node: Node, args: list[Node], tangents: dict[Node, Node]) -> Node:
    loop = node.attr
    _, starts, nexts, _, _ = loop.split(node)
    reals = [number for number, each in enumerate(loop.carried) if each.kind == "real"]
    twins = [tangents.get(loop.carried[number]) for number in reals]
    carried = [bound(loop.number, (), "real", varying=True) if twin is None else twin for twin in twins]
    first, following = ([tangents.get(ends[number], ZERO) for number in reals] for ends in (starts, nexts))
    middle = 1 + len(starts)
    widened = replace(loop, carried=(*loop.carried, *carried))
    return loop_node(widened, (*args[:middle], *first, *args[middle:-1], *following, args[-1]))


def _chain_rule(value: Node, op: str, args: list[Node], moves: list[Node]) -> Node:
    if op == "where":
        return where(args[0], moves[1], moves[2])
    derivative = ELEMENTWISE[op].derivative
    terms = zip(derivative(value, *args), moves, strict=True) if derivative else ()
    return sum((_times(partial, move) for partial, move in terms if move is not ZERO), ZERO)


def _times(partial: Operand, move: Node) -> Node:
    factor = as_node(partial)
    return where(factor, move, 0.0) if factor.kind == "boolean" else factor * move
