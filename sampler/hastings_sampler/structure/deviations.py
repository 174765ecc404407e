"""Latents that show in a density as deviations from a location: squared, absolute or whitened."""

from collections.abc import Collection, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.graph.lines import lines
from hastings_sampler.graph.traverse import rebuild
from hastings_sampler.structure.views import Views, positive_or_one

_MOST_SQUARES, _MOST_FACTORS = 64, 4


class _Deviation(NamedTuple):
    """`slope * (base - root)`."""

    base: Node
    slope: Node
    root: Node


def _deviation(node: Node, views: Views, depth: int = _MOST_FACTORS) -> _Deviation | None:
    """Of a base with the node's shape. Outer factors stay out of the root, which they would only round."""
    if depth and node.op in ("multiply", "divide"):
        for side, arg in enumerate(node.args[: 1 + (node.op == "multiply")]):
            if arg.varying and arg.shape == node.shape and (inner := _deviation(arg, views, depth - 1)):
                factor = node.args[1 - side] if node.op == "multiply" else 1 / node.args[1]
                return inner._replace(slope=inner.slope * factor)
        return None
    for line in (line for line in lines(node, views.is_base) if line.base.shape == node.shape):
        negated = line.offset.op == "subtract" and is_constant(line.offset.args[0], 0)
        return _Deviation(line.base, line.slope, line.offset.args[1] / line.slope if negated else line.root)
    return None


def _divisor(factor: Node) -> Node | None:
    """The unknown that a known number is divided by."""
    return factor.args[1] if factor.op == "divide" and factor.args[0].value is not None else None


def _is_location(root: Node) -> bool:
    """Known values that differ are more likely observations."""
    return root.value is None or not np.ptp(root.value)


def _square(node: Node, views: Views) -> tuple[_Deviation, _Deviation] | None:
    """The factors of a product, if both are deviations of the same base."""
    if node.op not in ("multiply", "matmul") or node.loops or not node.varying:
        return None
    first, second = (_deviation(arg, views) for arg in node.args)
    if not (first and second and first.base is second.base):
        return None
    return None if node.op == "matmul" and first.base.ndim > 1 else (first, second)


class _Pull(NamedTuple):
    """One square, as a normal distribution of its base, whose precision is a weight times two slopes."""

    square: Node
    weight: Node
    slopes: tuple[Node, Node]
    mean: Node
    # Whether the log density is a line in the square, and whether it falls faster, as with a higher power.
    is_linear: bool
    steepens: bool

    @property
    def precision(self) -> Node:
        return self.weight * self.slopes[0] * self.slopes[1]

    @property
    def is_prior(self) -> bool:
        """Whether it is `(base - mean) / scale`, as a distribution of the base would write it."""
        return any(_divisor(slope) is not None for slope in self.slopes) and _is_location(self.mean)


def _pull(
    square: Node, factors: tuple[_Deviation, _Deviation], weight: Node, under_logs: Collection[Node]
) -> _Pull:
    """The square's weight in the density is taken at its least. Under a log, it only falls."""
    [least], (first, second) = graph.substitute([weight], {square: graph.zeros(square.shape)}), factors
    is_linear = least is weight
    steepens = not is_linear and square not in under_logs
    least = least.args[0] if least.op == "broadcast" else least
    return _Pull(square, -2 * least, (first.slope, second.slope), first.root, is_linear, steepens)


def _combined(pulls: list[_Pull]) -> tuple[Node, Node]:
    """The mean and the sd of their product. No slope is squared, as that of a tiny scale would overflow."""
    unit = graph.constant(1.0)
    if any(pull.slopes[0].varying for pull in pulls):
        unit = 1 / graph.stop_gradient(reduce(graph.maximum, [abs(pull.slopes[0]) for pull in pulls]))
    precisions = [pull.weight * (pull.slopes[0] * unit) * (pull.slopes[1] * unit) for pull in pulls]
    total = reduce(graph.add, precisions)
    means = [precision / total * pull.mean for precision, pull in zip(precisions, pulls, strict=True)]
    mean = reduce(graph.add, means) if pulls[1:] else pulls[0].mean
    return mean, unit / graph.sqrt(positive_or_one(total))


def _plain_scale(pull: _Pull, views: Views) -> Node | None:
    """The sd as the formula has it, where that is all there is to it."""
    first, second = pull.slopes
    if first is second and pull.weight.value is not None and (pull.weight.value > 0).all():
        divisor = _divisor(first)
        return (
            None
            if divisor is None
            else views.magnitude(divisor) * (1 / (abs(first.args[0]) * graph.sqrt(pull.weight)))
        )
    return None


def _is_doubtful(base: Node, pulls: list[_Pull], formula: Node, views: Views) -> bool:
    """Whether something else may hold the base in, so that this scale would make a funnel, not undo one."""
    is_standard = any(
        not p.precision.varying and p.mean.value is not None and not p.mean.value.any() for p in pulls
    )
    if is_standard or any(pull.steepens for pull in pulls):
        return True
    if any(p.is_prior or (base.size > 1 and p.precision.varying and p.mean.size == 1) for p in pulls):
        return False
    others = views.read_by([formula], leaving={pull.square for pull in pulls})
    return bool((others & views.read_by([base])).any())


def _where_pulled(parts: list[Node], pulls: list[_Pull], views: Views) -> tuple[Node, Node, Node]:
    """A base, mean and scale, less the elements whose squares have no weight. Others may take those."""
    base, weights = parts[0], reduce(graph.add, [abs(pull.weight) for pull in pulls]).value
    if (
        weights is not None
        and weights.shape == base.shape
        and not weights.all()
        and views.of(base) is not None
    ):
        parts = [graph.flatten(graph.broadcast(part, base.shape))[np.flatnonzero(weights)] for part in parts]
    return parts[0], parts[1], parts[2]


def from_squares(formula: Node, views: Views) -> Iterator[Latent]:
    squares = {node: pair for node in graph.ordered([formula]) if (pair := _square(node, views))}
    weights = graph.gradient(formula, list(squares)[:_MOST_SQUARES]) if squares else []
    under_logs = set(graph.ordered(node for node in graph.ordered([formula]) if node.op in ("log", "log1p")))
    by_base: dict[Node, list[_Pull]] = {}
    for (square, factors), weight in zip(squares.items(), weights, strict=False):
        by_base.setdefault(factors[0].base, []).append(_pull(square, factors, weight, under_logs))
    for base, pulls in by_base.items():
        # A bounded value's square is more often a variance than a deviation.
        is_plain = not views.is_bounded(base) or all(pull.is_prior or pull.is_linear for pull in pulls)
        if is_plain and any(pull.precision.varying for pull in pulls):
            plain = None if pulls[1:] else _plain_scale(pulls[0], views)
            mean, scale = _combined(pulls) if plain is None else (pulls[0].mean, plain)
            if not ((doubtful := _is_doubtful(base, pulls, formula, views)) and views.is_bounded(base)):
                yield Latent(*_where_pulled([base, mean, scale], pulls, views), doubtful)


def _absolute(node: Node, views: Views) -> Latent | None:
    """From `abs(value - location) / scale`, as in Laplace and logistic distributions."""
    if node.op not in ("multiply", "divide") or node.args[0].op != "absolute":
        return None
    scale = node.args[1] if node.op == "divide" else _divisor(node.args[1])
    found = _deviation(node.args[0].args[0], views) if scale is not None and scale.varying else None
    if scale is None or found is None or not is_constant(found.slope, 1) or not _is_location(found.root):
        return None
    return Latent(found.base, found.root, views.magnitude(scale))


def _whitened(node: Node, views: Views) -> Latent | None:
    """From `solve_lower(factor, value - location)`, as in multivariate normal and t distributions."""
    if node.op != "solve_lower" or not node.args[0].varying:
        return None
    (factor, gap), shapings = node.args, list[Node]()
    while gap.op in ("reshape", "transpose") and not views.is_base(gap):
        shapings, gap = [gap, *shapings], gap.args[0]
    found = _deviation(gap, views)
    if found is None or not is_constant(found.slope, 1) or views.of(found.base) is None:
        return None
    value, location = found.base, graph.broadcast(found.root, gap.shape)
    for shaping in shapings:
        value, location = rebuild(shaping, [value]), rebuild(shaping, [location])
    return Latent(value, location, factor, not _is_location(found.root), correlated=True)


def from_patterns(formula: Node, views: Views) -> Iterator[Latent]:
    """A mixture's component says little of where a value lies, so those are passed over."""
    nodes = graph.ordered([formula], lambda node: () if node.op in ("exp", "logaddexp") else node.args)
    for node in (node for node in nodes if node.varying and not node.loops):
        if latent := _absolute(node, views) or _whitened(node, views):
            yield latent
