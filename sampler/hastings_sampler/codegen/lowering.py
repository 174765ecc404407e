"""Rewrites a graph into the operations that the emitter knows."""

from collections.abc import Mapping
from functools import cache
from typing import cast

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import avx512, routines
from hastings_sampler.codegen.instructions import INSTRUCTIONS
from hastings_sampler.codegen.masks import with_indices
from hastings_sampler.codegen.schedule import is_filled
from hastings_sampler.graph import Kind, Node
from hastings_sampler.graph.composite import COMPOSITES
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.functions.powers import real_power

_MANY_TERMS = 256


@cache
def expansion(op: str, kind: str, arity: int, vector: int = 2) -> tuple[tuple[Node, ...], Node]:
    """The parameters and result of an elementwise operation's definition, for registers of this width."""
    parameters = tuple(graph.placeholder(f"x{number}", kind=cast(Kind, kind)) for number in range(arity))
    define = ELEMENTWISE[op].expansion
    if vector == avx512.LANES:
        define = avx512.EXPANSIONS.get(op, define)
    assert define is not None
    return parameters, define(*parameters)


@cache
def _compiles(op: str, kind: str, arity: int) -> bool:
    if op in INSTRUCTIONS or op not in ELEMENTWISE:
        return True
    if ELEMENTWISE[op].expansion is None:
        return False
    nodes = graph.ordered([expansion(op, kind, arity)[1]])
    return all(node.op != "data" and _compiles(node.op, node.kind, len(node.args)) for node in nodes)


def _call_out(node: Node) -> Node:
    function = np.errstate(all="ignore")(ELEMENTWISE[node.op].numpy)
    return graph.call(function, [graph.broadcast(arg, node.shape) for arg in node.args], node.shape)


def _fused(node: Node) -> Node:
    """A sum with a product as one operation, unless the product is smaller and so better made apart."""
    a, b = node.args
    sign = 1 if node.op == "add" else -1
    if b.op == "multiply" and b.shape == node.shape:
        return graph.multiply_add(b.args[0] if sign > 0 else -b.args[0], b.args[1], a)
    if a.op == "multiply" and a.shape == node.shape:
        return graph.multiply_add(a.args[0], a.args[1], b if sign > 0 else -b)
    return node


def lower(outputs: Mapping[str, Node], *, single: bool) -> dict[str, Node]:
    by_chain = routines.gains_by_routines(list(outputs.values()))
    single |= by_chain

    def rule(node: Node) -> Node:
        if node.op in ("stop_gradient", "clip_gradient"):
            return node.args[0]
        if node.op in COMPOSITES:
            expanded = routines.with_routines(node) if by_chain else None
            if expanded is None:
                operands = _along_rows(*node.args) if single and node.op == "matmul" else node.args
                expanded = COMPOSITES[node.op].expansion(*operands)
            return graph.rewrite([expanded], rule, leaving=node.args)[0]
        if node.op == "real_power" and 4 * node.args[0].size <= node.size:
            # Written out, one logarithm serves a base's many powers, as in `rho^lags`.
            assert real_power.expansion is not None
            return graph.rewrite([real_power.expansion(*node.args)], rule, leaving=node.args)[0]
        if not _compiles(node.op, node.kind, len(node.args)):
            return _call_out(node)
        if node.op in ("add", "subtract") and node.kind == "real":
            return _fused(node)
        if node.op == "scatter" and node.attr and node.args[1].size >= max(_MANY_TERMS, 4 * node.size):
            return _added_last(node)
        if single and node.op == "data" and node.ndim == 2 and node.shape[0] > node.shape[1] > 1:
            return _by_columns(node)
        return node

    lowered = graph.rewrite(list(outputs.values()), rule)
    if by_chain:
        lowered = graph.rewrite(routines.without_unread_vectors(lowered), with_indices)
    return dict(zip(outputs, lowered, strict=True))


def _added_last(scatter: Node) -> Node:
    """Added to zeros, the terms needn't be stored while they wait for the base."""
    base, terms, *indices = scatter.args
    zeros = graph.broadcast(graph.convert(0, base.kind), base.shape)
    return scatter if is_filled(base) else base + graph.scatter(zeros, indices, terms, add=True)


def _along_rows(a: Node, b: Node) -> tuple[Node, Node]:
    """The factors of the same product, in which a single chain's lanes can take neighbours in memory."""
    if a.ndim == 1 and (table := routines.turned(b)) is not None:
        return table, a
    # With data, they take a table's rows in a loop that the rest of a likelihood shares.
    if b.ndim == 1 and (table := routines.turned(a)) is not None and table.value is None:
        return b, table
    return a, b


def _by_columns(table: Node) -> Node:
    """The same table with its rows side by side in memory, so that the lanes can take them."""
    assert table.value is not None
    return Node("transpose", (graph.data(table.value.T),), (1, 0), table.shape, table.kind)
