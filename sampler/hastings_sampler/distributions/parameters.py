"""A distribution's parameters: the values each may take, and how a call's arguments are matched to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.logs import free_log, free_logit
from hastings_sampler.errors import suggest
from hastings_sampler.graph import Node, Operand, Shape, Values


class _Bound(Protocol):
    arguments: Values


class ParameterError(ValueError):
    """Arguments that a distribution can't take. `parameter` is the one at fault, where there is just one."""

    def __init__(self, message: str, parameter: str | None = None, from_one: str = "") -> None:
        super().__init__(message)
        self.parameter = parameter
        # The message for a language whose indices count from 1.
        self.from_one = from_one or message


@dataclass(frozen=True)
class Domain:
    """The valid values of a parameter. `description` completes "it must be ..."."""

    description: str
    holds: Callable[[Node], Node]


def _is_positive(value: Node) -> Node:
    return value > 0 if free_log(value) is None else graph.constant(True)


def _is_not_negative(value: Node) -> Node:
    return value >= 0 if free_log(value) is None else graph.constant(True)


def _is_probability(value: Node) -> Node:
    """A regression's link needs no check, and the density may never compute it."""
    return (value >= 0) & (value <= 1) if free_logit(value) is None else graph.constant(True)


REAL = Domain("finite", lambda value: graph.constant(True))
POSITIVE = Domain("greater than 0", _is_positive)
NOT_NEGATIVE = Domain("at least 0", _is_not_negative)
PROBABILITY = Domain("from 0 to 1", _is_probability)
FRACTION = Domain("greater than 0 and less than 1", lambda value: (value > 0) & (value < 1))
WHOLE = Domain("a whole number", graph.is_whole)
SIZE = Domain("a whole number, at least 1", lambda value: graph.is_whole(value) & (value >= 1))
COUNT = Domain("a whole number, at least 0", lambda value: graph.is_whole(value) & (value >= 0))


@dataclass
class Parameter:
    """Declared in a distribution's class. Read from an instance, it is the argument that was given."""

    domain: Domain
    default: float | None = None
    # The attribute's name, unless it is given.
    name: str = ""
    named_only: bool = False
    # Where a distribution has alternative forms, the one that this parameter belongs to, from 1.
    form: int = 0
    # The trailing axes that make up one value: 1 for a vector, 2 for a matrix.
    axes: int = 0

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name

    def __get__(self, instance: _Bound, owner: type) -> Node:
        return instance.arguments[self.name]

    def batch(self, shape: Shape) -> Shape:
        """The axes of an argument that hold several values."""
        return shape[: -self.axes or None]

    def check(self, distribution: str, value: Node) -> Node:
        """Where the value is valid. One that is known not to be is refused."""
        valid = self.domain.holds(value)
        if value.value is None:
            return valid
        domain = self.domain
        if not np.isfinite(value.value).all():
            domain, valid = REAL, graph.is_finite(value)
        if np.all(np.asarray(valid.value)):
            return valid
        message = f"The parameter '{self.name}' of {distribution} must be {domain.description}"
        if valid.shape != value.shape:
            raise ParameterError(f"{message}.", self.name)
        position = np.argwhere(~np.asarray(valid.value))[0]
        elements = [f"{self.name}{(position + first).tolist()}" if value.shape else "it" for first in (0, 1)]
        plain, from_one = (f"{message}, but {each} is {value.value[*position]:.15g}." for each in elements)
        raise ParameterError(plain, self.name, from_one)


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        """As the manual writes it: `gamma(shape, *, scale | rate)`."""
        text, named_only, form = "", False, 0
        for parameter in self.parameters:
            if text:
                text += " | " if form and parameter.form != form else ", "
            text += "*, " if parameter.named_only and not named_only else ""
            text += parameter.name if parameter.default is None else f"{parameter.name}={parameter.default:g}"
            named_only, form = parameter.named_only, parameter.form
        return f"{self.name}({text})"

    def match(self, positional: Sequence[Operand], named: Mapping[str, Operand]) -> Values:
        """The real value of each parameter of the form that was called, defaults included."""
        given = self._by_name(positional, named)
        form = self._form(given)
        arguments = {}
        for parameter in self.parameters:
            if parameter.form in (0, form):
                value = given.get(parameter.name, parameter.default)
                if value is None:
                    raise ParameterError(f"{self} needs '{parameter.name}'.", parameter.name)
                arguments[parameter.name] = graph.convert(value, "real")
        return arguments

    def _by_name(self, positional: Sequence[Operand], named: Mapping[str, Operand]) -> dict[str, Operand]:
        names = [parameter.name for parameter in self.parameters]
        in_order = [parameter.name for parameter in self.parameters if not parameter.named_only]
        if len(positional) > len(in_order):
            raise ParameterError(self._too_many(len(positional), len(in_order)))
        given = dict(zip(in_order, positional, strict=False))
        for name in named:
            if name not in names:
                raise ParameterError(f"{self} has no parameter '{name[:100]}'.{suggest(name, names)}", name)
            if name in given:
                raise ParameterError(f"{self} was given '{name}' twice: by position and by name.", name)
        return {**given, **named}

    def _too_many(self, given: int, allowed: int) -> str:
        forms: dict[int, list[str]] = {}
        for parameter in self.parameters:
            if parameter.named_only:
                forms.setdefault(parameter.form, []).append(f"{parameter.name}=...")
        if not forms:
            return f"{self} takes at most {allowed} argument{'s' * (allowed > 1)}, but was given {given}."
        choices = " or ".join(", ".join(names) for names in forms.values())
        return (
            f"{self} takes {allowed or 'no'} argument{'s' * (allowed != 1)} by position. Name the rest, "
            f"because R, MATLAB and Stan disagree about their meaning: {choices}"
        )

    def _form(self, given: Mapping[str, Operand]) -> int:
        forms: dict[int, list[str]] = {}
        for parameter in self.parameters:
            if parameter.form:
                forms.setdefault(parameter.form, []).append(parameter.name)
        used = [form for form, names in forms.items() if any(name in given for name in names)]
        if forms and len(used) != 1:
            choices = " or ".join(" and ".join(map(repr, names)) for names in forms.values())
            raise ParameterError(f"{self} needs either {choices}{', not both' if used else ''}.")
        return used[0] if used else 0
