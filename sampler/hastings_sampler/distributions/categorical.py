"""Distributions that a vector of parameters describes: choices among categories, and counts of them."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Discrete, along
from hastings_sampler.distributions.discrete import Binomial
from hastings_sampler.distributions.logs import log_power
from hastings_sampler.distributions.parameters import COUNT, POSITIVE, PROBABILITY, REAL, Domain, Parameter
from hastings_sampler.distributions.tails import Mass, Tails
from hastings_sampler.graph import Node, Operand, Random, Shape, Values


def _are_probabilities(p: Node) -> Node:
    return (
        graph.all_true(p >= 0, -1) & (abs(graph.sum(p, -1) - 1) <= 1e-6) if p.shape else graph.constant(True)
    )


def _are_increasing(values: Node) -> Node:
    return graph.all_true(values.T[:-1] < values.T[1:], 0).T if values.shape else graph.constant(True)


_SIMPLEX = Domain("probabilities that are at least 0 and sum to 1", _are_probabilities)


def _picked(table: Node, x: Node) -> Node:
    """Element x of the last axis, where the other axes broadcast with x."""
    if table.ndim == 1:
        return graph.gather(table, x)
    rows = graph.reshape(table, (math.prod(table.shape[:-1]), table.shape[-1]))
    return graph.gather(rows, graph.reshape(graph.arange(rows.shape[0]), table.shape[:-1]), x)


def _padded(table: Node, first: float, last: float) -> Node:
    """With an element before and after those of the last axis."""
    ends = [graph.broadcast(end, (1, *table.T.shape[1:])) for end in (first, last)]
    return graph.concatenate([ends[0], table.T, ends[1]]).T


class _Finite(Discrete):
    """A distribution on 0, ..., `_count` - 1."""

    def __init__(self, arguments: Values) -> None:
        super().__init__(arguments)
        self._count = self._categories()

    @abstractmethod
    def _categories(self) -> int: ...

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, graph.data(self._count - 1.0)

    def log_density(self, x: Operand) -> Node:
        """Picking by a NaN gives some element."""
        return super().log_density(x) + graph.where(graph.is_nan(x), math.nan, 0.0)

    def _tails_of(self, log_masses: Node, x: Node) -> Tails:
        below = graph.arange(self._count) <= along(x)
        lower, upper = (
            graph.logsumexp(graph.where(side, log_masses, -np.inf), -1) for side in (below, ~below)
        )
        return Tails.of_odds(graph.where(graph.is_nan(x), math.nan, lower - upper))


class Categorical(_Finite):
    """p[x], for x = 0, ..., len(p) - 1, where p = softmax(logit)"""

    name = "categorical"
    example: ClassVar = {"p": [0.2, 0.5, 0.3]}
    p = Parameter(_SIMPLEX, form=1, axes=1)
    logit = Parameter(REAL, named_only=True, form=2, axes=1)

    def _categories(self) -> int:
        return (
            self._length("p", "probabilities") if "p" in self.arguments else self._length("logit", "numbers")
        )

    def _log_density(self, x: Node) -> Node:
        if "logit" in self.arguments:
            return _picked(self.logit, x) - graph.logsumexp(self.logit, -1)
        if self.p.value is not None or self.p.size < x.size:
            return _picked(graph.log(self.p), x)
        return graph.log(_picked(self.p, x))

    def _terms(self) -> int:
        return self._count

    def _tails(self, x: Node) -> Tails:
        return self._tails_of(graph.log(self.p) if "p" in self.arguments else self.logit, x)

    def _draw(self, random: Random, size: Shape) -> Node:
        cumulative = graph.cumsum(_chances(self.arguments).T).T
        return graph.sum(cumulative < along(random.uniform(size) * graph.max(cumulative, -1)), -1)


def _chances(arguments: Values) -> Node:
    return arguments["p"] if "p" in arguments else graph.softmax(arguments["logit"])


class PoissonBinomial(_Finite):
    """the successes in independent trials that have the chances p[0], p[1], ..."""

    name = "poisson_binomial"
    example: ClassVar = {"p": [0.2, 0.5, 0.9, 0.6]}
    p = Parameter(PROBABILITY, axes=1)

    def _categories(self) -> int:
        return self._length("p", "probabilities", 0) + 1

    @cached_property
    def _log_masses(self) -> Node:
        hits, misses = graph.log(self.p).T, graph.log1p(-self.p).T
        start = _padded(graph.broadcast(-np.inf, self.p.shape), 0.0, 0.0).T[:-1]

        def add_trial(index: Node, now: Values) -> Values:
            shifted = graph.concatenate([graph.broadcast(-np.inf, start[:1].shape), now["logs"][:-1]])
            return {"logs": graph.logaddexp(now["logs"] + misses[index], shifted + hits[index])}

        if not self.p.size:
            return start.T
        logs = graph.repeat(self._count - 1, {"logs": start}, add_trial)["logs"].T
        # Too much work on data is left in the graph, where the limit on work sees it.
        if self.p.value is None or self.p.size * self._count > 3e7:
            return logs
        return graph.data(graph.evaluate({"logs": logs}, {})["logs"][0])

    def _log_density(self, x: Node) -> Node:
        return _picked(self._log_masses, x)

    def _terms(self) -> int:
        return self._count

    def _tails(self, x: Node) -> Tails:
        return self._tails_of(self._log_masses, x)

    def _draw(self, random: Random, size: Shape) -> Node:
        return graph.sum(random.uniform((*size, self._count - 1)) < self.p, -1)


class _Ordered(_Finite):
    """How many of the cutpoints lie below eta plus some noise."""

    eta = Parameter(REAL)
    cutpoints = Parameter(Domain("increasing", _are_increasing), axes=1)

    def _categories(self) -> int:
        return self._length("cutpoints", "numbers", 0) + 1

    def _edge(self, x: Node) -> Node:
        """The noise at which category x begins."""
        return _picked(_padded(self.cutpoints, -np.inf, np.inf), x) - self.eta

    def _upper_edge(self, x: Node) -> Node:
        return graph.where(graph.is_nan(x), math.nan, self._edge(x + 1))

    def _category(self, noise: Node) -> Node:
        return graph.sum(self.cutpoints < along(self.eta + noise), -1)


class OrderedLogistic(_Ordered):
    """the number of cutpoints below a logistic(eta), for x = 0, ..., len(cutpoints)"""

    name = "ordered_logistic"
    example: ClassVar = {"eta": 0.4, "cutpoints": [-1, 0.2, 1.5]}

    def _log_density(self, x: Node) -> Node:
        """inv_logit(b) - inv_logit(a) is inv_logit(b) inv_logit(-a) (1 - exp(a - b))."""
        gaps = _padded(graph.log1m_exp(self.cutpoints.T[:-1] - self.cutpoints.T[1:]).T, 0.0, 0.0)
        return _picked(gaps, x) - graph.softplus(self._edge(x)) - graph.softplus(-self._edge(x + 1))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(self._upper_edge(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._category(graph.logit(random.uniform(size)))


class OrderedProbit(_Ordered):
    """the number of cutpoints below a normal(eta), for x = 0, ..., len(cutpoints)"""

    name = "ordered_probit"
    example: ClassVar = {"eta": 0.4, "cutpoints": [-1, 0.2, 1.5]}

    def _log_density(self, x: Node) -> Node:
        return Mass.of_normal(self._edge(x), self._edge(x + 1)).log

    def _tails(self, x: Node) -> Tails:
        return Tails.of_normal(self._upper_edge(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._category(random.normal(size))


class _Counts(Discrete):
    """Vectors of counts that sum to the first parameter, `n`."""

    multivariate = True

    def _event(self) -> Shape:
        return (self._length(list(self.arguments)[-1], "numbers"),)

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, along(self.arguments["n"])

    def _outside(self, x: Node) -> Node:
        return graph.any_true(super()._outside(x), -1) | (abs(graph.sum(x, -1) - self.arguments["n"]) > 0)

    def _log_orders(self, x: Node) -> Node:
        return graph.lgamma(self.arguments["n"] + 1) - graph.sum(graph.lgamma(x + 1), -1)

    def _dealt(self, random: Random, weights: Node, size: Shape) -> Node:
        """Each category takes a binomial share of what the earlier ones have left."""
        weights = graph.broadcast(weights, size + self.event).T
        later = graph.concatenate([graph.cumsum(weights[::-1])[::-1][1:], graph.zeros(weights[:1].shape)])
        logits = graph.where(later > 0, graph.log(weights / later), np.inf)

        def deal(index: Node, now: Values) -> tuple[Values, Values]:
            taken = Binomial({"n": now["left"], "logit": logits[index]})._draw(random.fork(index), size[::-1])
            return {"left": now["left"] - taken}, {"taken": taken}

        start = {"left": graph.broadcast(self.arguments["n"], size).T}
        return graph.scan(self.event[0], start, deal)[1]["taken"].T


class Multinomial(_Counts):
    """n! prod(p^x / x!), for counts x with sum(x) = n, where p = softmax(logit)"""

    name = "multinomial"
    example: ClassVar = {"n": 12, "p": [0.2, 0.5, 0.3]}
    n = Parameter(COUNT)
    p = Parameter(_SIMPLEX, form=1, axes=1)
    logit = Parameter(REAL, named_only=True, form=2, axes=1)

    def _log_density(self, x: Node) -> Node:
        powers = log_power(self.p, x) if "p" in self.arguments else x * graph.log_softmax(self.logit)
        return self._log_orders(x) + graph.sum(powers, -1)

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._dealt(random, _chances(self.arguments), size)


class DirichletMultinomial(_Counts):
    """multinomial(n, p), where p is dirichlet(alpha)"""

    name = "dirichlet_multinomial"
    example: ClassVar = {"n": 12, "alpha": [2, 3.3, 5]}
    n = Parameter(COUNT)
    alpha = Parameter(POSITIVE, axes=1)

    def _log_density(self, x: Node) -> Node:
        rises, total = graph.log_rising(self.alpha, x), graph.sum(self.alpha, -1)
        return self._log_orders(x) + (graph.sum(rises, -1) - graph.log_rising(total, self.n))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._dealt(
            random, graph.softmax(variates.log_standard_gamma(random, self.alpha, size + self.event)), size
        )
