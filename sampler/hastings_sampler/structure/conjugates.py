"""Latents that have a beta or a gamma distribution given the other variables.

With a large concentration these have funnels too. Their log odds, or logs, are then nearly normal.
"""

from collections.abc import Iterator

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.structure.views import Views, positive_or_one


def from_conjugates(formula: Node, views: Views) -> Iterator[Latent]:
    """The weights of log(x) and log(1 - x), or of log(x) and x, give the distribution's parameters."""
    nodes = [node for node in graph.ordered([formula]) if node.op in ("log", "log1p") and not node.loops]
    for log in (node for node in nodes if node.op == "log" and node.size > 1):
        if views.of(x := log.args[0]) is None:
            continue
        complements = [node for node in nodes if _is_log_complement(node, x)]
        first, *others = graph.gradient(formula, [log, *complements])
        if not first.varying:
            continue
        a = positive_or_one(first + 1)
        if others:
            b = positive_or_one(sum(others[1:], others[0]) + 1)
            yield Latent(graph.logit(x), graph.log(a / b), graph.sqrt(1 / a + 1 / b))
        else:
            [slope] = graph.gradient(graph.substitute([formula], {log: graph.stop_gradient(log)})[0], [x])
            yield Latent(log, graph.log(a / positive_or_one(-slope)), 1 / graph.sqrt(a))


def _is_log_complement(node: Node, x: Node) -> bool:
    [inner] = node.args
    if node.op == "log1p":
        return inner is -x
    return inner.op == "subtract" and inner.args[1] is x and is_constant(inner.args[0], 1)
