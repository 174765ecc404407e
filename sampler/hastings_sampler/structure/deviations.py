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


class _Quadratic(NamedTuple):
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


def _quadratic(
    square: Node, factors: tuple[_Deviation, _Deviation], weight: Node, under_logs: Collection[Node]
) -> _Quadratic:
    """The square's weight in the density is taken at its least. Under a log, it only falls."""
    [least], (first, second) = graph.substitute([weight], {square: graph.zeros(square.shape)}), factors
    is_linear = least is weight
    steepens = not is_linear and square not in under_logs
    least = least.args[0] if least.op == "broadcast" else least
    return _Quadratic(square, -2 * least, (first.slope, second.slope), first.root, is_linear, steepens)


def _combined(terms: list[_Quadratic]) -> tuple[Node, Node]:
    """The mean and the sd of their product. No slope is squared, as that of a tiny scale would overflow."""
    unit = graph.constant(1.0)
    if any(term.slopes[0].varying for term in terms):
        unit = 1 / graph.stop_gradient(reduce(graph.maximum, [abs(term.slopes[0]) for term in terms]))
    precisions = [term.weight * (term.slopes[0] * unit) * (term.slopes[1] * unit) for term in terms]
    total = reduce(graph.add, precisions)
    means = [precision / total * term.mean for precision, term in zip(precisions, terms, strict=True)]
    mean = reduce(graph.add, means) if terms[1:] else terms[0].mean
    return mean, unit / graph.sqrt(positive_or_one(total))


def _plain_scale(term: _Quadratic, views: Views) -> Node | None:
    """The sd as the formula has it, where that is all there is to it."""
    first, second = term.slopes
    if first is second and term.weight.value is not None and (term.weight.value > 0).all():
        divisor = _divisor(first)
        if divisor is not None:
            return views.magnitude(divisor) * (1 / (abs(first.args[0]) * graph.sqrt(term.weight)))
    return None


def _is_doubtful(base: Node, terms: list[_Quadratic], formula: Node, views: Views) -> bool:
    """Whether something else may hold the base in, so that this scale would make a funnel, not undo one."""
    is_standard = any(
        not term.precision.varying and term.mean.value is not None and not term.mean.value.any()
        for term in terms
    )
    if is_standard or any(term.steepens for term in terms):
        return True
    if any(
        term.is_prior or (base.size > 1 and term.precision.varying and term.mean.size == 1) for term in terms
    ):
        return False
    others = views.read_by([formula], leaving={term.square for term in terms})
    return bool((others & views.read_by([base])).any())


def _where_weighted(parts: list[Node], terms: list[_Quadratic], views: Views) -> tuple[Node, Node, Node]:
    """A base, mean and scale, less the elements whose squares have no weight. Others may take those."""
    base, weights = parts[0], reduce(graph.add, [abs(term.weight) for term in terms]).value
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
    by_base: dict[Node, list[_Quadratic]] = {}
    for (square, factors), weight in zip(squares.items(), weights, strict=False):
        by_base.setdefault(factors[0].base, []).append(_quadratic(square, factors, weight, under_logs))
    for base, terms in by_base.items():
        # A bounded value's square is more often a variance than a deviation.
        is_plain = not views.is_bounded(base) or all(term.is_prior or term.is_linear for term in terms)
        if is_plain and any(term.precision.varying for term in terms):
            plain = None if terms[1:] else _plain_scale(terms[0], views)
            mean, scale = _combined(terms) if plain is None else (terms[0].mean, plain)
            if not ((doubtful := _is_doubtful(base, terms, formula, views)) and views.is_bounded(base)):
                yield Latent(*_where_weighted([base, mean, scale], terms, views), doubtful)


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
