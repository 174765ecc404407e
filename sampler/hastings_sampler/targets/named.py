"""A distribution from the table as a target. Its variable is `x`."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.distributions import DISTRIBUTIONS, Distribution
from hastings_sampler.distributions.given import bind_params, read_numbers, typical_draws
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array
from hastings_sampler.limits import Limits

_PARAMS = ("target", "params")


def named_target(name: str, params: Mapping[str, Any], limits: Limits) -> Target:
    """Parameters that are arrays give `x` independent elements, in the shape that they broadcast to."""
    arguments = {key: read_numbers(value, (*_PARAMS, key)) for key, value in params.items()}
    _check_size(arguments, DISTRIBUTIONS[name], limits)
    distribution = bind_params(DISTRIBUTIONS[name], arguments, _PARAMS)
    _check_count(math.prod(distribution.shape), limits)
    if distribution.discrete and np.abs(typical_draws(distribution)).max() > 2.0**53:
        raise refuse(_PARAMS, f"This {name} reaches past 2^53, where whole numbers can't all be told apart.")
    variable = distribution.variable("x")

    def explain(position: Array) -> str:
        if np.isfinite(np.asarray(distribution.log_density(position.reshape(variable.shape)).value)).all():
            return ""
        return f"The density of {name} is 0 there. It is {inspect.getdoc(distribution)}."

    return Target(
        (variable,),
        graph.sum(distribution.log_density(variable_input(variable))),
        explain=explain,
        draw=lambda random: graph.flatten(distribution.draw(random)),
    )


def _check_size(arguments: Mapping[str, graph.Node], family: type[Distribution], limits: Limits) -> None:
    """Before any work is done on them: small arrays can broadcast to a vast one."""
    matrices = {parameter.name for parameter in family.parameters() if parameter.axes == 2}
    lengths: dict[int, int] = {}
    for key, value in arguments.items():
        if not value.size:
            raise refuse((*_PARAMS, key), "This must hold at least one number.")
        for axis, length in enumerate(reversed(value.shape[key in matrices :])):
            lengths[axis] = max(length, lengths.get(axis, 1))
    _check_count(math.prod(lengths.values()), limits)


def _check_count(size: int, limits: Limits) -> None:
    if size > (most := limits.max_dimensions):
        raise refuse(_PARAMS, f"These parameters describe {size:,} values, and the limit is {most:,}.")


def named_catalogue() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "signature": family.signature(),
            "parameters": [
                {"name": each.name, "default": each.default, "description": each.domain.description}
                for each in family.parameters()
            ],
            "formula": inspect.getdoc(family),
            "spec": {"target": {"name": name, "params": family.example}},
        }
        for name, family in DISTRIBUTIONS.items()
    ]
