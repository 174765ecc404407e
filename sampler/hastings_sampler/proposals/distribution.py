"""The `distribution` proposal: candidates from any distribution in the table."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Fixed, angles, require_real_steps
from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.density.constraints import CONSTRAINTS
from hastings_sampler.density.target import Target
from hastings_sampler.distributions import DISTRIBUTIONS, Distribution
from hastings_sampler.distributions.given import bind_params, read_numbers, typical_draws
from hastings_sampler.errors import refuse, suggest
from hastings_sampler.graph import Node, Shape
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.proposals.dependent import Dependent, DependentProposal

_PARAMS = ("proposal", "params")
# Independent draws of this many integers are a permutation once in 400 tries, and of more, ever more rarely.
_LONGEST_PERMUTATION = 8


class DistributionSpec(ProposalSpec):
    """Candidates from a named distribution, whose parameters may be expressions of `current`."""

    kind: Literal["distribution"]
    name: str = Field(description="A distribution. Unless multivariate, it is drawn for each coordinate.")
    params: dict[str, Any] = Field({}, description="Numbers, lists, or expressions of `current`.")
    example: ClassVar = {
        "target": {"name": "gamma", "params": {"shape": 3, "rate": 2}},
        "proposal": {"kind": "distribution", "name": "lognormal", "params": {"meanlog": "log(current)"}},
        "draws": 2000,
    }

    def build(self, target: Target, limits: Limits) -> Proposal:
        if self.name not in DISTRIBUTIONS:
            hint = suggest(self.name, DISTRIBUTIONS)
            raise refuse(("proposal", "name"), f"There is no distribution {self.name[:100]!r}.{hint}")
        family = DISTRIBUTIONS[self.name]
        _check_pairing(family, target)
        params = {key: _read(value, key, target, limits) for key, value in self.params.items()}

        def given(current: Node) -> Distribution:
            return bind_params(family, {key: value(current) for key, value in params.items()}, _PARAMS)

        current = graph.placeholder("current", (target.dimensions,))
        _check_sizes({key: value(current) for key, value in params.items()}, family, target)
        distribution = given(current)
        shape = _candidate_shape(distribution, target)
        if all(value.value is not None for value in distribution.arguments.values()):
            known = Dependent(target, lambda _: distribution, shape)
            return Fixed(known.independent(_middle(distribution, target)))
        return DependentProposal(Dependent(target, given, shape))


def _read(value: Any, key: str, target: Target, limits: Limits) -> Callable[[Node], Node]:
    if isinstance(value, str):
        # The language is slow to import, and parsing a spec has no need of it.
        from hastings_sampler.proposals.expressions import expression_of_current

        return expression_of_current(value, (*_PARAMS, key), target, limits)
    numbers = read_numbers(value, (*_PARAMS, key))
    return lambda current: numbers


def _check_pairing(family: type[Distribution], target: Target) -> None:
    own = CONSTRAINTS[family.variable_type]
    if not (family.discrete or own.equations):
        require_real_steps(target, family.name)
    for variable in target.variables:
        if family.discrete and not variable.discrete:
            reason = f"gives only whole numbers, but '{variable.name}' is continuous"
        elif own.equations and variable.type != family.variable_type:
            reason = f"always keeps {own.equations}, but '{variable.name}' is not a {family.variable_type}"
        elif own.periodic and not variable.constraint.periodic:
            reason = f"gives angles, but '{variable.name}' is not of type 'angle'"
        elif variable.type == "permutation" and variable.shape[-1] > _LONGEST_PERMUTATION:
            reason = f"would hardly ever give a permutation as long as '{variable.name}'"
        else:
            continue
        raise refuse(("proposal", "name"), f"The {family.name} proposal {reason}. Use another, or 'auto'.")


def _check_sizes(arguments: dict[str, Node], family: type[Distribution], target: Target) -> None:
    for parameter in family.parameters():
        shape = arguments[parameter.name].shape if parameter.name in arguments else ()
        if parameter.batch(shape) not in ((), (1,), () if family.multivariate else (target.dimensions,)):
            raise refuse(
                (*_PARAMS, parameter.name),
                f"'{parameter.name}' has shape {list(shape)}, which doesn't fit the target's "
                f"{target.dimensions} coordinates.",
            )


def _candidate_shape(distribution: Distribution, target: Target) -> Shape:
    """A position as an array of the distribution's draws: several simplexes are drawn one by one."""
    if not (event := distribution.event):
        return (target.dimensions,)
    one_by_one = CONSTRAINTS[distribution.variable_type].equations
    for needed in [v.event for v in target.variables] if one_by_one else [(target.dimensions,)]:
        if event != needed:
            given, wanted = (" by ".join(map(str, shape)) for shape in (event, needed))
            what = "matrices of" if event[1:] else "vectors of length"
            raise refuse(_PARAMS, f"These parameters give {what} {given}, but the target needs {wanted}.")
    count = target.dimensions // math.prod(event)
    return (count, *event) if distribution.batch or count > 1 else event


def _middle(distribution: Distribution, target: Target) -> Node:
    """Of the turn that holds most of the proposal's draws, for a target with angles."""
    support = distribution.variable("")
    if support.constraint.periodic or not angles(target).any():
        return graph.constant(0.0)
    middle = np.median(typical_draws(distribution), axis=0).reshape(-1)
    return graph.data(np.maximum(np.minimum(middle, support.upper - math.pi), support.lower + math.pi))
