"""Targets that are Python code: a function given to `sample()`, or one that the operator installed."""

import importlib.metadata
import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hastings_sampler import graph, pausing
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.errors import SamplingError, refuse, suggest
from hastings_sampler.graph import Array
from hastings_sampler.language.names import FlawedColumnError, Names
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.declarations import declared_data, declared_variables
from hastings_sampler.targets.spec import TargetSpec

ENTRY_POINT_GROUP = "hastings.targets"


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True, eq=False)
class _Function:
    """A user's log density, as the graph calls it. It sees only points within the variables' constraints."""

    function: Callable[..., Any]
    data: Mapping[str, Array]

    def __call__(self, inside: Array, *values: Array) -> Array:
        chosen = np.flatnonzero(inside)
        densities = np.full(len(inside), -np.inf)
        if not chosen.size:
            return densities
        try:
            with pausing.control().foreign:
                found = np.asarray(self.function(*(value[chosen] for value in values), **self.data))
        except Exception as error:
            raise SamplingError(
                "target_error", f"The target's function raised {_described(error)}"
            ) from error
        if found.shape not in (chosen.shape, (chosen.size, 1)) or found.dtype.kind not in "fiu":
            raise SamplingError(
                "target_error",
                f"The target's function must return one real number for each of the {chosen.size} points on "
                f"its arguments' first axis, not {found.dtype} values of shape {list(found.shape)}.",
            )
        densities[chosen] = found.reshape(-1)
        return densities


def function_target(spec: TargetSpec, table: Table | None, limits: Limits) -> Target:
    """The function takes an array for each variable, in order, and then by name the data that it asks for."""
    assert spec.function is not None
    data = declared_data(spec, table, limits)
    variables, data = declared_variables(spec, data, limits)
    values = {variable.name: variable_input(variable) for variable in variables}
    inside = Target(variables, graph.constant(0.0)).contains(values)
    arguments = _arguments(spec.function, data, values) if spec.data or table else {}
    function = _Function(spec.function, arguments)
    return Target(variables, graph.call(function, [inside, *values.values()], ()), data)


def _arguments(function: Callable[..., Any], data: Names, variables: Collection[str]) -> dict[str, Array]:
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    try:
        nodes = {name: data[name] for name in parameters if name in data and name not in variables}
        for meaning in map(data.meaning, nodes):
            if meaning.has_gaps and meaning.column:
                raise FlawedColumnError(meaning.column.fault)
    except FlawedColumnError as flaw:
        raise refuse(("target", "dataset"), str(flaw)) from None
    for name in data.keys() - variables if takes_all else ():
        with suppress(FlawedColumnError):
            nodes |= {} if data.meaning(name).has_gaps else {name: data[name]}
    # `broadcast_to` gives a view that can't be written to.
    return {name: np.broadcast_to(np.asarray(node.value), node.shape) for name, node in nodes.items()}


@cache
def entry_points() -> dict[str, importlib.metadata.EntryPoint]:
    """Each names a function that takes a job's `params` by keyword and returns a target, as a dict."""
    return {each.name: each for each in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)}


def installed_spec(name: str, params: Mapping[str, Any]) -> TargetSpec:
    try:
        factory = entry_points()[name].load()
    except Exception as error:
        raise refuse(
            ("target", "name"), f"The installed target {name} won't load: {_described(error)}"
        ) from error
    parameters = inspect.signature(factory).parameters
    for key in params:
        if key not in parameters and all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
            raise refuse(("target", "params", key), f"{name} has no {key[:100]!r}.{suggest(key, parameters)}")
    try:
        return TargetSpec.model_validate(factory(**params))
    except Exception as error:
        raise refuse(
            ("target", "params"), f"The installed target {name} raised {_described(error)}"
        ) from error


def installed_catalogue(hidden: Collection[str]) -> list[dict[str, Any]]:
    return [_entry(name) for name in sorted(entry_points()) if name not in hidden]


def _entry(name: str) -> dict[str, Any]:
    entry = {"name": name, "parameters": [], "spec": {"target": {"name": name}}}
    try:
        factory = entry_points()[name].load()
    except Exception as error:
        return entry | {"formula": f"This target won't load: {_described(error)}"}
    parameters = [
        {"name": each.name, "default": each.default if isinstance(each.default, int | float | str) else None}
        for each in inspect.signature(factory).parameters.values()
    ]
    spec = {"target": {"name": name, "params": getattr(factory, "example", {})}}
    return entry | {"parameters": parameters, "formula": inspect.getdoc(factory) or "", "spec": spec}
