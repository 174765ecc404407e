"""A distribution whose arguments come from the `params` of a spec."""

from collections.abc import Mapping
from typing import Any

from hastings_sampler import graph
from hastings_sampler.distributions.base import Distribution
from hastings_sampler.distributions.parameters import ParameterError
from hastings_sampler.errors import Location, refuse
from hastings_sampler.fields import read_array
from hastings_sampler.graph import Array, Node, Random

_MOST_AXES = 8


def read_numbers(value: Any, loc: Location) -> Node:
    numbers = read_array(value, loc)
    if numbers.ndim > _MOST_AXES:
        raise refuse(loc, f"The lists are nested {numbers.ndim} deep, and the limit is {_MOST_AXES}.")
    return graph.data(numbers)


def bind_params(family: type[Distribution], params: Mapping[str, Node], loc: Location) -> Distribution:
    """Raises SpecError at `loc`, or at the parameter within it."""
    try:
        return family.bind(named=params)
    except ParameterError as error:
        raise refuse((*loc, error.parameter) if error.parameter else loc, str(error)) from None


def typical_draws(distribution: Distribution) -> Array:
    """Some draws, the same each time, from a distribution whose arguments are known."""
    draws = {"x": distribution.draw(Random(graph.placeholder("key", kind="integer")))}
    return graph.evaluate(draws, {"key": graph.stream_keys(0, "typical draws", range(33))})["x"]
