"""Puts a file's columns together as a table: named, typed, and without the rows that the user left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hastings_sampler.errors import suggest
from hastings_sampler.headers import names_for
from hastings_sampler.table import Column
from hastings_service.tables import columns as kinds
from hastings_service.tables.cells import Cells, Flags, Integers, Values, as_flags, matching
from hastings_service.tables.dates import read_dates
from hastings_service.tables.errors import TableError, quote
from hastings_service.tables.numbers import Numbers, read_numbers
from hastings_service.tables.options import Like, Reading
from hastings_service.tables.totals import find_totals

Stored = Mapping[str, Cells | Values]


class Sheet(dict[str, Column]):
    """A table that knows which rows of its file it lacks, and the options, given or found, that read it."""

    def __init__(self, columns: Mapping[str, Column], dropped_rows: Integers, options: Reading) -> None:
        super().__init__(columns)
        self.dropped_rows, self.options = dropped_rows, options


class Assembly:
    def __init__(self, file: str, options: Reading, like: Like, *, semicolons: bool = False) -> None:
        self._file, self._options, self._like, self._semicolons = file, options, like, semicolons
        self._found: Reading = {}

    def of(self, found: Sequence[Cells | Values], texts: Sequence[Cells] = ()) -> Sheet:
        """`texts` are the same columns, if they are from a sheet, which may have rows of totals."""
        names = names_for([column.header for column in found])
        stored = {name: replace(column, file=self._file) for name, column in zip(names, found, strict=True)}
        columns = self._interpret(stored)
        dropped = self._incomplete(stored)
        if texts and self._options.get("totals") != "keep":
            dropped[self._totals(list(columns.values()), texts)] = True
        if dropped.all():
            raise TableError(
                "`drop_missing` would leave no rows: each lacks a value in one of those columns."
            )
        if dropped.any():
            columns = self._interpret({name: column.keep(~dropped) for name, column in stored.items()})
        headers = Counter(column.header for column in found)
        columns = {name: column.among(headers) for name, column in columns.items()}
        return Sheet(columns, found[0].rows[dropped], self._found | self._options)

    def _named(self, option: Literal["text", "drop_missing"], stored: Stored) -> set[str]:
        """Each item is a header, or names between commas."""
        known = {column.header: name for name, column in stored.items()} | {name: name for name in stored}
        items = self._options.get(option, ())
        asked = [
            name for item in items for name in ([item] if item in known else map(str.strip, item.split(",")))
        ]
        for name in asked:
            if name not in known:
                raise TableError(
                    f"`{option}` names {quote(name)}, which is no column.{suggest(name, stored)}"
                )
        return {known[name] for name in asked}

    def _incomplete(self, stored: Stored) -> Flags:
        incomplete = np.zeros(len(next(iter(stored.values())).rows), np.bool_)
        for name in self._named("drop_missing", stored):
            incomplete |= stored[name].missing()
        return incomplete

    def _totals(self, columns: Sequence[Column], cells: Sequence[Cells]) -> list[int]:
        if (rows := find_totals(columns, cells)) and self._options.get("totals") != "drop":
            number = columns[0].row_numbers()[rows[0]]
            shown = " | ".join(x.words[x.positions[rows[0]]].as_py() for x in cells[:10]).strip("| ")
            raise TableError(
                f"Row {number} ({quote(shown)}) seems to be a total or a mean "
                "of others. Remove it, or set the option `totals` to `drop` or, if it is data, to `keep`."
            )
        return rows

    def _interpret(self, stored: Stored) -> dict[str, Column]:
        first, verbatim = self._like.table, self._named("text", stored)
        texts = verbatim | {name for name in stored if name in first and first[name].type == "text"}
        cells = {name: x for name, x in stored.items() if isinstance(x, Cells) and name not in texts}
        decimal, usual = self._options.get("decimal"), self._like.options.get("decimal")
        found, self._found["decimal"] = read_numbers([*cells.values()], decimal, usual, self._semicolons)
        numbers, columns = dict(zip(cells, found, strict=True)), {}
        for name, column in stored.items():
            if isinstance(column, Values):
                columns[name] = kinds.interpret_values(column)
                columns[name] = columns[name].distinct() if name in verbatim else columns[name]
            elif name in texts:
                missing = matching(column.words, "") if name in verbatim else column.missing_words()
                known = pc.is_in(
                    column.words, pa.array(first[name].levels if name in first else (), pa.string())
                )
                columns[name] = kinds.as_text(column, missing & ~as_flags(known))
            else:
                columns[name] = self._cells(column, numbers[name])
                # A new group may have a word for its id.
                has_ids = name in first and first[name].type == "integer"
                if has_ids and columns[name].flaw and not numbers[name].ambiguous.any():
                    columns[name] = kinds.as_text(column, column.missing_words())
        return {name: self._checked(name, x, name in verbatim) for name, x in columns.items()}

    def _cells(self, cells: Cells, numbers: Numbers) -> Column:
        if np.isfinite(numbers.values).all() and not cells.factor:
            return kinds.as_numbers(cells, numbers)
        missing = cells.missing_words()
        if cells.ordered or (cells.factor and np.isfinite(numbers.values).any()):
            return kinds.as_text(cells, missing)
        if column := kinds.as_boolean(cells, missing) or kinds.as_numeric(cells, numbers, missing):
            return column
        order, usual = self._options.get("dates"), self._like.options.get("dates")
        if not (dates := read_dates(cells.words.filter(~missing), order, usual)):
            return kinds.as_text(cells, missing)
        self._found["dates"] = dates.order or self._found.get("dates")
        return kinds.as_dates(cells, dates, missing)

    def _checked(self, name: str, column: Column, is_verbatim: bool) -> Column:
        """With the type and levels that it has in the first table, and a flaw if its levels are in doubt."""
        settled = len(column.levels) if is_verbatim or column.ordered else 0
        if name in self._like.table and not (first := self._like.table[name]).flaw:
            try:
                column = column.like(first)
            except ValueError as error:
                return replace(column, flaw=str(error))
            settled = len(column.levels if is_verbatim else first.levels)
        return column.with_twins_marked(kinds.AS_TEXT, settled)
