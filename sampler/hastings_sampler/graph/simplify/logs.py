"""Functions that end in a logarithm, as a cheap part plus the log of a factor near 1.

`sum_log` multiplies the factors of many rows and takes one log. The cheap part carries the whole derivative.
"""

import math
from collections.abc import Callable, Sequence

from hastings_sampler.graph.elementwise import Elementwise, maximum, stop_gradient, where
from hastings_sampler.graph.exponential import log_factor, log_twos
from hastings_sampler.graph.functions.logistic import difference, exp_of_rounded_negative
from hastings_sampler.graph.functions.pieces import at_least
from hastings_sampler.graph.node import Node

Factored = Callable[..., tuple[Node, Node]]


def _factored(name: str, parts: Factored, derivative: Callable[..., Sequence[Node]]) -> Factored:
    carrier = Elementwise(
        f"part_of_{name}",
        lambda part, *operands: part,
        lambda result, part, *operands: (0, *derivative(*operands)),
        lambda part, *operands: part,
        cost=0,
    )

    def apply(*operands: Node) -> tuple[Node, Node]:
        part, factor = parts(*operands)
        return carrier(stop_gradient(part), *operands), stop_gradient(factor)

    return apply


def _small(gap: Node) -> Node:
    return exp_of_rounded_negative(-abs(gap))


def _shares(gap: Node) -> tuple[Node, Node]:
    """inv_logit(gap) and inv_logit(-gap), from the exponential that the value needs anyway."""
    greater = 1.0 / (1.0 + _small(gap))
    lesser = _small(gap) * greater
    return where(gap < 0.0, lesser, greater), where(gap < 0.0, greater, lesser)


_log = _factored("log", lambda x: (log_twos(x) * math.log(2), log_factor(x)), lambda x: (1 / x,))

FACTORED: dict[str, Factored] = {
    "log": _log,
    "log1p": lambda x: _log(1.0 + x),
    "softplus": _factored(
        "softplus", lambda x: (at_least(x, 0.0), 1.0 + _small(x)), lambda x: _shares(x)[:1]
    ),
    "logaddexp": _factored(
        "logaddexp",
        lambda a, b: (maximum(a, b), 1.0 + _small(difference(a, b))),
        lambda a, b: _shares(difference(a, b)),
    ),
}
