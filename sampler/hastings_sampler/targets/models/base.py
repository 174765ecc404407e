"""What the ready-made models share: reading columns, and priors that a spec can override."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from hastings_sampler.density.target import Target
from hastings_sampler.errors import Location, refuse, suggest
from hastings_sampler.fields import Fields, read_array
from hastings_sampler.graph import Array
from hastings_sampler.language.budget import check_length
from hastings_sampler.language.programs import read_expression
from hastings_sampler.language.source import Source
from hastings_sampler.language.syntax import Call
from hastings_sampler.limits import Limits
from hastings_sampler.table import Column, Table, spellings_of
from hastings_sampler.targets.spec import TargetSpec
from hastings_sampler.targets.written import written_target

PARAMS = ("target", "params")


class ReadyMade(Fields, ABC):
    """A model's parameters. The docstring is its formula in the catalogue."""

    example: ClassVar[dict[str, Any]]

    @abstractmethod
    def build(self, table: Table | None, limits: Limits) -> Target: ...


def write(
    variables: Sequence[Mapping[str, Any]],
    data: Mapping[str, Any],
    lines: Sequence[str],
    limits: Limits,
) -> Target:
    """The target that a user would get by writing this, which its settings report."""
    spec = TargetSpec.model_validate({"variables": variables, "data": data, "model": lines})
    return replace(written_target(spec, None, limits), settings={"model": list(lines)})


def prior_statements(
    defaults: Mapping[str, str],
    given: Mapping[str, str],
    variables: Sequence[Mapping[str, Any]],
    limits: Limits,
) -> list[str]:
    """A variable's prior is a distribution, such as "normal(0, 1)", or the product of "a(1); b(2)"."""
    statements = []
    for name, text in {**defaults, **given}.items():
        loc = (*PARAMS, "priors", name)
        if name not in defaults:
            raise refuse(loc, f"This model has no variable {name[:100]!r}.{suggest(name, defaults)}")
        check_length(len(text), loc, limits)
        own = [f"{name} ~ {_distribution(Source(part, loc), limits)}" for part in text.split(";")]
        if name in given:
            # Alone first, so that a fault in it is reported at its own field.
            alone = TargetSpec.model_validate({"variables": variables, "model": own})
            written_target(alone, None, limits, loc)
        statements += own
    return statements


def _distribution(source: Source, limits: Limits) -> str:
    prior = read_expression(source, limits)
    if not isinstance(prior, Call):
        raise source.error(prior.span, "A prior is one distribution, such as `normal(0, 1)`.")
    return source.text[prior.span.start : prior.span.end]


def shown(values: Any) -> str:
    """A number or a vector in the language, to all the digits that a weak prior's scale needs."""
    numbers = [f"{value:.4g}" for value in np.atleast_1d(values)]
    return numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers)}]"


def find_column(table: Table | None, name: str, loc: Location) -> tuple[str, Column]:
    """A column and its name in the language, by that name or by its header."""
    if table is None:
        raise refuse(loc, f'{name[:100]!r} names a column, but the target has no "dataset".')
    names = spellings_of(table)
    if name not in names:
        raise refuse(loc, f"The dataset has no column {name[:100]!r}.{suggest(name, table)}")
    column = table[names[name]]
    if fault := column.fault:
        raise refuse(loc, fault)
    return names[name], column


def read_vector(value: Any, table: Table | None, loc: Location) -> Array:
    """Numbers, from a list or a column's name."""
    if isinstance(value, str):
        _, column = find_column(table, value, loc)
        if column.type == "text":
            raise refuse(loc, f"The column {column.header!r} holds text, and this needs numbers.")
        value = column.values
    vector = read_array(value, loc)
    if vector.ndim != 1 or not vector.size:
        raise refuse(loc, f"Give a list of numbers or a column's name, not shape {list(vector.shape)}.")
    return vector


def spread(values: Array, loc: Location, what: str) -> float:
    """The standard deviation, to which a prior is scaled."""
    with np.errstate(all="ignore"):
        sd = float(np.std(values))
    if not (values.min() < values.max() and 1e-150 < sd < 1e150):
        raise refuse(loc, f"{what} is constant, or too extreme in size, so nothing can be learnt from it.")
    return sd
