"""Puts a file's columns together as a table: named, typed, and without the rows that the user left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hastings_sampler.errors import suggest
from hastings_sampler.headers import names_for
from hastings_sampler.table import Column
from hastings_service.tables.cells import Cells, Flags, Integers, Values
from hastings_service.tables.columns import interpret_cells, interpret_values
from hastings_service.tables.errors import TableError, quote
from hastings_service.tables.numbers import read_numbers
from hastings_service.tables.options import Decimal


class Sheet(dict[str, Column]):
    """A table that knows which rows of its file it lacks."""

    def __init__(self, columns: Mapping[str, Column], dropped_rows: Integers) -> None:
        super().__init__(columns)
        self.dropped_rows = dropped_rows


def assemble(
    stored: Sequence[Cells | Values],
    decimal: Decimal | None,
    drop_missing: Sequence[str],
    *,
    semicolons: bool = False,
) -> Sheet:
    named = dict(zip(names_for([column.header for column in stored]), stored, strict=True))
    dropped = _incomplete(named, drop_missing)
    if dropped.any():
        named = {name: column.keep(~dropped) for name, column in named.items()}
    numbers = iter(
        read_numbers([text for text in named.values() if isinstance(text, Cells)], decimal, semicolons)
    )
    columns = {
        name: interpret_cells(column, next(numbers))
        if isinstance(column, Cells)
        else interpret_values(column)
        for name, column in named.items()
    }
    return Sheet(_mark_repeated(columns), stored[0].rows[dropped])


def _incomplete(columns: Mapping[str, Cells | Values], asked: Sequence[str]) -> Flags:
    """The rows that lack a value in any of the columns asked for: each a header, or names between commas."""
    known = {column.header: column for column in columns.values()} | dict(columns)
    names = {
        name for item in asked for name in ([item] if item in known else map(str.strip, item.split(",")))
    }
    incomplete = np.zeros(len(next(iter(columns.values())).rows), np.bool_)
    for name in sorted(names):
        if name not in known:
            raise TableError(
                f"`drop_missing` names {quote(name)}, which is no column.{suggest(name, columns)}"
            )
        incomplete |= known[name].missing()
    if incomplete.all():
        raise TableError("`drop_missing` would leave no rows: each lacks a value in one of those columns.")
    return incomplete


def _mark_repeated(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Of two columns under one header, nobody can tell which a model means."""
    counts = Counter(column.header for column in columns.values() if column.header)
    flaw = "Several columns have the header {}. Give each a header of its own."
    return {
        name: replace(column, flaw=flaw.format(quote(column.header))) if counts[column.header] > 1 else column
        for name, column in columns.items()
    }
