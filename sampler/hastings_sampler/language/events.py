"""The times at which an ODE's rates may change abruptly. Steps land on them, so none passes a pulse by."""

from collections.abc import Collection, Iterable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.graph.lines import Line, lines


def next_event(rates: Iterable[Node], time: Node, states: Collection[Node]) -> Node | None:
    """The first after `time`, or None if the rates have none.

    An event is where a line in the time meets 0, what it is compared with, or under `floor` a whole number.
    """
    nodes, changing = graph.ordered(rates), {time, *states}
    # The floors of lines, which hold still from one event to the next.
    steady: set[Node] = set()

    def is_steady(line: Line) -> bool:
        return changing.isdisjoint(graph.ordered(line[1:], lambda node: () if node in steady else node.args))

    def line_of(node: Node) -> Line | None:
        return next(filter(is_steady, lines(node, lambda base: base is time)), None)

    timed, times = {time}, []
    for node in nodes:
        if timed.isdisjoint(node.args) or node.loops:
            continue
        if line_of(node):
            timed.add(node)
        elif node.op == "floor" and (line := line_of(node.args[0])):
            steady.add(node)
            ahead = node + graph.where(line.slope > 0, 1.0, 0.0)
            times.append((ahead - line.offset) / line.slope)
        else:
            compared = [node.args[0] - node.args[1]] if node.op in ("less", "less_equal") else node.args
            found = filter(None, map(line_of, compared))
            times += [line.root for line in found if not is_constant(line.offset, 0)]
    later = [graph.flatten(graph.where(each > time, each, np.inf)) for each in dict.fromkeys(times)]
    return graph.min(graph.concatenate(later)) if later else None
