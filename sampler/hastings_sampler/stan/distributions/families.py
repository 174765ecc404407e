"""What makes one of our distributions one of Stan's: its functions, and Stan's vectorisation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hastings_sampler import graph
from hastings_sampler.distributions import DISTRIBUTIONS, Distribution, ParameterError
from hastings_sampler.distributions.logs import surely
from hastings_sampler.distributions.truncation import Truncated
from hastings_sampler.graph import Node, Operand, Shape
from hastings_sampler.stan.signatures import Call, Table, same_size

TABLE = Table()
Make = Callable[..., Distribution]

# A value outside the support is an error in Stan, but for these, which give it a density of 0.
_LENIENT = (
    "uniform",
    "pareto",
    "weibull",
    "inv_gamma",
    "inv_chi_square",
    "scaled_inv_chi_square",
    "beta_binomial",
    "discrete_range",
)


def ours(name: str, *positional: Operand, **named: Operand) -> Distribution:
    try:
        return DISTRIBUTIONS[name].bind(positional, named)
    except ParameterError as error:
        raise ParameterError(error.from_one) from None


def ours_as(name: str, parameters: str = "") -> Make:
    """Ours, whose parameters Stan gives in this order, or in the same order."""
    if not parameters:
        return lambda *values: ours(name, *values)
    return lambda *values: ours(name, **dict(zip(parameters.split(), values, strict=True)))


@dataclass(frozen=True)
class Family:
    make: Make
    # The number that Stan gives to our outcome 0.
    first: int = 0

    def outcome(self, y: Node) -> Node:
        return y - self.first

    def bind(self, y: Node, *parameters: Node) -> Distribution:
        """The value and the parameters may each be one, or an array. Arrays must have the same size."""
        bound = self.make(*parameters)
        given = [each for each in bound.parameters() if each.name in bound.arguments]
        batches = [each.batch(bound.arguments[each.name].shape) for each in given]
        same_size(*map(graph.zeros, [y.shape[: y.ndim - len(bound.event)], *batches]))
        return bound

    def log_density(self, y: Node, *parameters: Node, insist: Callable[[Node], None] | None = None) -> Node:
        """`insist` is given whether a value that no parameter moves is within the support."""
        if not y.size and (y.ndim > 1 or any(each.shape == (0, 0) for each in parameters)):
            return graph.constant(0.0)
        bound, x = self.bind(y, *parameters), self.outcome(y)
        if insist and not y.varying:
            # The ends are let through: Stan gives most of them a density of 0.
            inside = bound.contains(x) | (
                False if bound.discrete or bound.multivariate else graph.equal(x, 0)
            )
            if not inside.varying and not surely(inside):
                insist(inside)
        return graph.sum(bound.log_density(x))

    def tail(self, method: str, total: Callable[[Node], Node]) -> Callable[..., Node]:
        def build(call: Call, y: Node, *parameters: Node) -> Node:
            bound = self.bind(y, *parameters)
            call.allow(bound.workspace(y.shape))
            return total(getattr(bound, method)(self.outcome(y)))

        return build

    def draw(self, call: Call, *parameters: Node) -> Node:
        bound = self.bind(graph.constant(0.0), *parameters)
        call.allow(bound.shape)
        return bound.draw(call.random) + self.first


FAMILIES: dict[str, Family] = {}


def add_density(name: str, signature: str, make: Make, first: int = 0) -> Family:
    """The signature's first parameter is the value."""
    family = FAMILIES[name] = Family(make, first)
    suffix = "lpmf" if signature.startswith("int") else "lpdf"

    def build(call: Call, *arguments: Node) -> Node:
        insist = partial(call.site.insist, reason=f"this has a value that `{name}` can't give")
        return family.log_density(*arguments, insist=None if name in _LENIENT else insist)

    TABLE.add(f"{name}_{suffix}", f"{signature} -> real", build, call=True, family=None if first else make)
    return family


def add_with_draws(name: str, signature: str, draws: str, make: Make, first: int = 0) -> Family:
    family = add_density(name, signature, make, first)
    TABLE.add(f"{name}_rng", draws, family.draw, call=True)
    return family


def add_tails(name: str, signature: str, family: Family) -> None:
    TABLE.add(f"{name}_lcdf", f"{signature} -> real", family.tail("log_cdf", graph.sum), call=True)
    TABLE.add(f"{name}_lccdf", f"{signature} -> real", family.tail("log_ccdf", graph.sum), call=True)
    TABLE.add(f"{name}_cdf", f"{signature} -> real", family.tail("cdf", graph.prod), call=True)


def truncated_lpdf(
    name: str,
    arguments: Sequence[Node],
    lower: Node | None,
    upper: Node | None,
    allow: Callable[[Shape], None] = lambda shape: None,
) -> Node:
    """The whole of `y ~ name(...) T[lower, upper]`, where y is the first argument."""
    if name not in FAMILIES:
        raise ValueError(f"`{name}` has no CDF, so it can't be truncated.")
    family, y = FAMILIES[name], arguments[0]
    bounds = (None if end is None else family.outcome(end) for end in (lower, upper))
    bound = family.bind(*arguments)
    allow(bound.workspace(()))
    return graph.sum(Truncated(bound, *bounds).log_density(family.outcome(y)))
