"""The two sides of a `~`."""

from hastings_sampler.distributions import Distribution
from hastings_sampler.distributions.truncation import Truncated
from hastings_sampler.graph import Node
from hastings_sampler.language import calls, factors
from hastings_sampler.language.functions import common_shape
from hastings_sampler.language.operands import Operands
from hastings_sampler.language.syntax import Sampling


def measured(lowering: Operands, statement: Sampling) -> tuple[Node, Distribution]:
    call = statement.distribution
    x, meaning = lowering.coded(statement.value), lowering.scope.meaning(statement.value)
    family = calls.distribution_named(call)
    bound = calls.bind(lowering, call.span, family, call.positional, call.named, x.shape)
    is_category = meaning.factor and factors.has_categories(family)
    x = (
        factors.outcome(lowering, statement.value, call, bound)
        if is_category
        else lowering.real(statement.value)
    )
    if statement.truncation:
        lower, upper = (lowering.real(end) if end else None for end in statement.truncation)
        shape = common_shape(*(end for end in (lower, upper) if end is not None))
        lowering.scope.budget.allow(statement.span, bound.workspace(shape))
        bound = Truncated(bound, lower, upper)
    return x, bound
