"""The coordinates of the position that nodes pick out."""

from collections.abc import Collection

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.traverse import rebuild


def positive_or_one(node: Node) -> Node:
    return graph.where((node > 0) & (node < np.inf), node, 1.0)


class Views:
    def __init__(self, target: Target) -> None:
        self.owners = np.repeat(np.arange(len(target.variables)), [v.size for v in target.variables])
        self._bounded = np.array(np.isfinite(target.bounds).any(axis=0))
        self._positive = target.bounds[0] >= 0
        for variable in (each for each in target.variables if each.parents):
            self._bounded[target.places[variable.name]] = True
        numbers = target.split(graph.data(np.arange(target.dimensions)))
        self._found: dict[Node, Node | None] = {variable_input(v): numbers[v.name] for v in target.variables}

    def of(self, node: Node) -> Array | None:
        chain = []
        while node not in self._found and _only_picks(node):
            chain.append(node)
            node = node.args[0]
        found = self._found.get(node)
        for view in reversed(chain):
            found = self._found[view] = None if found is None else graph.data(_picked(view, found))
        return None if found is None else found.value

    def under(self, node: Node) -> Array | None:
        """Those that a node picks out, or takes the log or the log odds of."""
        return self.of(node.args[0] if node.op in ("log", "logit") else node)

    def is_base(self, node: Node) -> bool:
        return self.under(node) is not None

    def is_bounded(self, node: Node) -> bool:
        return (places := self.of(node)) is not None and bool(self._bounded[places].any())

    def is_positive(self, node: Node) -> bool:
        return (places := self.of(node)) is not None and bool(self._positive[places].all())

    def magnitude(self, node: Node) -> Node:
        return node if self.is_positive(node) else abs(node)

    def read_by(self, nodes: list[Node], leaving: Collection[Node] = ()) -> Array:
        read = np.zeros(len(self.owners), bool)
        for node in graph.ordered(
            nodes, lambda node: node.args if self.of(node) is None and node not in leaving else ()
        ):
            if (places := self.of(node)) is not None:
                read[places] = True
        return read


def _only_picks(node: Node) -> bool:
    if node.op == "gather":
        return all(index.value is not None for index in node.args[1:])
    return node.op in ("slice", "reshape", "transpose")


def _picked(view: Node, numbers: Node) -> Array:
    return np.asarray(rebuild(view, [numbers, *view.args[1:]]).value, int)
