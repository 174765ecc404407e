"""A dataset as a target sees it: named columns, some of which may have gaps or be unusable."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hastings_sampler.errors import suggest

ColumnType = Literal["real", "integer", "boolean", "text", "date"]
Floats = NDArray[np.float64]
Cell = str | float | None

LARGEST_EXACT_INTEGER = 2**53
DROP_ADVICE = " To leave out such rows, name the column in the option `drop_missing`."
_TWINS = "Spell them alike or, if they differ,"
_MILLISECONDS_A_DAY = 86_400_000
_TRUTHS = dict.fromkeys(["no", "false", "n", "f", "0"], 0) | dict.fromkeys(["yes", "true", "y", "t", "1"], 1)


@dataclass(frozen=True)
class Column:
    header: str
    type: ColumnType
    # A boolean is 1 or 0, text its position in `levels`, and a date the days since 1970. A gap is NaN.
    values: Floats
    levels: tuple[str, ...] = ()
    # Why no model may use this column, naming the row and the value.
    flaw: str | None = None
    # Whether the order of the levels was declared.
    ordered: bool = False
    # The file's name, and each value's row as a spreadsheet numbers it, where they are known.
    file: str = ""
    rows: NDArray[np.int64] | None = None

    @property
    def gaps(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    @property
    def fault(self) -> str | None:
        """Why it can't be used whole."""
        if self.flaw or not (gaps := self.gaps).any():
            return self.flaw
        others = f"; {gaps.sum():,} rows are like this" if gaps.sum() > 1 else ""
        return f"{self.place(int(gaps.argmax()))} has no value{others}.{DROP_ADVICE}"

    def row_numbers(self) -> NDArray[np.int64]:
        return np.arange(1, len(self.values) + 1) if self.rows is None else self.rows

    def place(self, index: int) -> str:
        """Where a value is, to start a sentence."""
        return place(self.file, index + 1 if self.rows is None else int(self.rows[index]), self.header)

    def holding(self, index: int) -> str:
        """The start of a sentence about a value. Text that is written in a model has no header."""
        cell = replace(self, values=self.values[[index]]).cells()[0]
        return f"{f'{self.place(index)} holds' if self.header else 'This is'} {cell!r:.100}"

    def not_among(self, code: int, levels: Sequence[str]) -> str:
        """Says that one of its levels is none of these."""
        shown = ", ".join(repr(each[:40]) for each in levels[:5]) + ", ..." * (len(levels) > 5)
        hint = suggest(self.levels[code], levels) if 5 < len(levels) < 5000 else ""
        where = self.holding(int(np.argmax(self.values == code)))
        return f"{where}, which is not one of the levels {shown}.{hint}"

    def take(self, rows: Any) -> "Column":
        """Some of its rows, by positions, a slice or a mask, with all of its levels."""
        return replace(self, values=self.values[rows], rows=self.row_numbers()[rows])

    def cells(self) -> list[Cell]:
        """The values as people read them, with None for a gap."""
        present = self.values[known := np.isfinite(self.values)]
        cells = np.full(len(known), None)
        if self.levels:
            cells[known] = [self.levels[code] for code in present.astype(int).tolist()]
        elif self.type == "date":
            cells[known] = show_dates(present)
        else:
            cells[known] = (present.astype(np.int64) if self.type == "integer" else present).tolist()
        return list(cells)

    def as_factor(self) -> "Column":
        """As text whose levels are its distinct values. Text keeps the levels that it has."""
        return self if self.type == "text" else self.distinct()

    def distinct(self) -> "Column":
        """As text, with just the levels that occur."""
        found, codes = np.unique(self.values[known := ~self.gaps], return_inverse=True)
        values = np.full(len(known), np.nan)
        values[known] = codes
        levels = tuple(map(label_of, replace(self, values=found).cells()))
        return replace(
            self, type="text", values=values, levels=levels, ordered=self.ordered or self.type != "text"
        )

    def with_levels(self, levels: Sequence[str], *, new_levels: bool = False) -> "Column":
        """As text with these levels. Others come after them if `new_levels`, or else raise ValueError."""
        own = self.distinct()
        numbers = {level: number for number, level in enumerate(levels)}
        for code, level in enumerate(own.levels):
            if level not in numbers and not new_levels:
                raise ValueError(own.not_among(code, levels))
            numbers.setdefault(level, len(numbers))
        values = own.mapped([numbers[level] for level in own.levels])
        return replace(own, values=values, levels=tuple(numbers), ordered=True)

    def mapped(self, numbers: Sequence[float]) -> Floats:
        """The values of text, from a number for each level."""
        return np.take(np.array([*numbers, np.nan]), np.nan_to_num(self.values, nan=-1).astype(int))

    def like(self, first: "Column", *, new_levels: bool = True) -> "Column":
        """With the type and levels that the same column has in another table. Raises ValueError.

        Text stays text where that has whole numbers, as a new group may have a word for its id.
        """
        if self.flaw:
            raise ValueError(self.flaw)
        if first.type == "text":
            return replace(self.with_levels(first.levels, new_levels=new_levels), ordered=first.ordered)
        if self.type == first.type == "date" or {self.type, first.type} <= {"real", "integer"}:
            return self
        own = self.distinct()
        numbers = [_read_as(first.type, level) for level in own.levels]
        for index in np.flatnonzero(np.isnan(values := own.mapped(numbers)) & ~own.gaps)[:1]:
            if (first.type, self.type) == ("integer", "text"):
                return self
            wanted = {"boolean": "yes or no", "date": "a date such as 2024-03-31"}.get(first.type, "a number")
            raise ValueError(
                f"{self.place(index)} holds {own.take([index]).cells()[0]!r:.100}, not {wanted}."
            )
        kind = number_type(values) if first.type == "integer" else first.type
        return replace(self, type=kind, values=values, levels=first.levels)

    def as_rows_of(self, first: "Column", *, new_levels: bool = True) -> "Column":
        """As `like`, but a level's twin is no new level, unless the first column has twins itself."""
        found = self.with_twins_allowed().like(first, new_levels=new_levels)
        flaw = found.with_twins_marked("give the new one another name", len(first.levels)).flaw
        if flaw and not first.with_twins_marked("").flaw:
            raise ValueError(flaw)
        return found

    def with_twins_marked(self, advice: str, settled: int = 0) -> "Column":
        """Levels that differ only in case, spacing or a last stop may be one. The first are `settled`."""
        keys = [
            " ".join(unicodedata.normalize("NFKC", x).lower().split()).rstrip(".,;: ") for x in self.levels
        ]
        if len(sizes := Counter(keys)) == len(keys):
            return self
        if not (doubtful := [code for code in range(settled, len(keys)) if sizes[keys[code]] > 1]):
            return self
        counts = np.bincount(self.values[~self.gaps].astype(int), minlength=len(keys))
        rare = doubtful[counts[doubtful].argmin()]
        other = next(self.levels[code] for code, key in enumerate(keys) if code != rare and key == keys[rare])
        where = self.holding(int(np.argmax(self.values == rare)))
        return replace(self, flaw=f"{where}, and there is also a level {other!r:.100}. {_TWINS} {advice}.")

    def among(self, headers: Counter[str]) -> "Column":
        """Of two columns under one header, nobody can tell which a model means."""
        flaw = f"Several columns have the header {self.header!r:.100}. Give each a header of its own."
        return replace(self, flaw=flaw) if self.header and headers[self.header] > 1 else self

    def with_twins_allowed(self) -> "Column":
        return replace(self, flaw=None) if self.type == "text" and _TWINS in (self.flaw or "") else self


# Columns by their names in the language.
Table = Mapping[str, Column]


class LazyTable(Table):
    """Fetches a column when it is first used. It is equal only to itself."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, headers: Mapping[str, str], fetch: Callable[[str], Column]) -> None:
        self.headers, self._fetch = headers, fetch
        self._fetched: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name in self.headers and name not in self._fetched:
            self._fetched[name] = self._fetch(name)
        return self._fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self.headers

    def __iter__(self) -> Iterator[str]:
        return iter(self.headers)

    def __len__(self) -> int:
        return len(self.headers)


def headers_of(table: Table) -> dict[str, str]:
    """By name, without fetching a column."""
    return dict(table.headers) if isinstance(table, LazyTable) else {n: x.header for n, x in table.items()}


def spellings_of(table: Table) -> dict[str, str]:
    """For each way to call a column, its name in the language. A name wins over another's header."""
    return {header: name for name, header in headers_of(table).items()} | {name: name for name in table}


def changed(table: Table, change: Callable[[str, Column], Column]) -> Table:
    return LazyTable(headers_of(table), lambda name: change(name, table[name]))


def place(file: str, row: int, header: str) -> str:
    return f"Row {row}, column {header[:60]!r}{f' of {file[:255]}' if file else ''}"


def label_of(value: object) -> str:
    """A level's name. Accents are composed, as the same letters may be typed either way."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER:
        return str(int(value))
    return unicodedata.normalize("NFC", str(value))


def number_type(values: Floats) -> ColumnType:
    known = values[np.isfinite(values)]
    whole = ((known == np.rint(known)) & (np.abs(known) <= LARGEST_EXACT_INTEGER)).all()
    return "integer" if whole and len(known) else "real"


def days_of(times: NDArray[np.datetime64]) -> Floats:
    since = times.astype("M8[ms]") - np.datetime64(0, "ms")
    return np.asarray(since / np.timedelta64(_MILLISECONDS_A_DAY, "ms"))


def read_date(text: str) -> float:
    """The days since 1970 of a date, and perhaps a time, in ISO 8601. NaN for other text."""
    with suppress(ValueError):
        if text[:4].isdigit() and text[4:5] == "-" and not set(text[10:]) & set("Z+-"):
            return float(days_of(np.array(text, "M8[ms]")))
    return np.nan


def show_dates(days: Floats) -> list[str]:
    times = np.rint(days * _MILLISECONDS_A_DAY).astype("M8[ms]")
    return [text.removesuffix(".000").removesuffix("T00:00:00") for text in np.datetime_as_string(times)]


def _read_as(kind: ColumnType, text: str) -> float:
    if kind == "boolean":
        return _TRUTHS.get(text.lower(), np.nan)
    with suppress(ValueError):
        return read_date(text) if kind == "date" else float(text) + 0 * float(text)
    return np.nan


def numbered(table: Table | None, name: str | None = None) -> Table | None:
    """As a job stored in format 1 means it: text is its levels' numbers, except to a target with a name."""
    if table is None or name:
        return table
    return changed(table, lambda _, x: replace(x, type="integer", levels=()) if x.type == "text" else x)
