"""What a column's cells are (numbers, dates, yes and no, or levels), and what is wrong with them."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from hastings_sampler.table import Column, number_type
from hastings_service.tables.cells import Cells, Flags, Values, matching
from hastings_service.tables.dates import FIRST_SHORT_YEAR, Dates
from hastings_service.tables.errors import quote
from hastings_service.tables.numbers import NUMBER, Numbers

_TRUE, _FALSE = r"(?i:yes|true|y|t|1)", r"(?i:no|false|n|f|0)"
AS_TEXT = "name the column in the option `text`"


def interpret_values(stored: Values) -> Column:
    column = replace(stored.blank(), type=stored.type or number_type(stored.values), values=stored.values)
    if stored.foreign_type:
        where = f"Column {quote(stored.header)}{f' of {stored.file}' if stored.file else ''}"
        return replace(column, flaw=f"{where} holds {stored.foreign_type}. Save it as numbers or text.")
    for index in np.flatnonzero(np.isinf(stored.values))[:1]:
        return replace(column, flaw=f"{column.place(index)} is infinite.")
    return replace(column, levels=("false", "true")) if stored.type == "boolean" else column


def as_numbers(cells: Cells, numbers: Numbers, unreadable: Flags | None = None) -> Column:
    values = np.where(numbers.ambiguous, np.nan, numbers.values)[cells.positions]
    column = replace(cells.blank(), type=number_type(values), values=values)
    if unreadable is not None and unreadable.any():
        return replace(column, flaw=_unreadable(cells, unreadable))
    if not numbers.ambiguous.any():
        return column
    flaw = (
        f"{cells.first(numbers.ambiguous)}, and the file doesn't show whether that mark is decimal or "
        "separates thousands. Set the option `decimal` to `point` or `comma`."
    )
    return replace(column, flaw=flaw)


def as_boolean(cells: Cells, missing: Flags) -> Column | None:
    true, false = matching(cells.words, _TRUE), matching(cells.words, _FALSE)
    if not (true | false | missing).all():
        return None
    # A column of nothing but F is more likely to mean female.
    letters_for_both = true.any() and false.any() and matching(cells.words, "[a-zA-Z]").any()
    if not (letters_for_both or matching(cells.words, "(?i:yes|no|true|false)").any()):
        return None
    levels = tuple(
        cells.words[int(flags.argmax())].as_py() if flags.any() else default
        for flags, default in ((false, "false"), (true, "true"))
    )
    values = np.where(missing, np.nan, true)[cells.positions]
    return replace(cells.blank(), type="boolean", values=values, levels=levels)


def as_numeric(cells: Cells, numbers: Numbers, missing: Flags) -> Column | None:
    """Numbers with some words among them are a flawed column of numbers, and not levels."""
    numeric = matching(cells.words, NUMBER) | np.isfinite(numbers.values)
    other = ~numeric & ~missing
    fewer_cells = numeric[cells.positions].sum() < other[cells.positions].sum()
    if fewer_cells and _count_distinct(cells, numeric) < _count_distinct(cells, other):
        return None
    return as_numbers(cells, numbers, ~np.isfinite(numbers.values) & ~missing)


def as_dates(cells: Cells, dates: Dates, missing: Flags) -> Column:
    """`dates` are those of the words that aren't missing."""
    values, ambiguous = np.full(len(missing), np.nan), np.zeros_like(missing)
    values[~missing], ambiguous[~missing] = dates.values, dates.ambiguous
    flaw = None
    if (unreadable := np.isnan(values) & ~missing).any():
        flaw = (
            f"{cells.first(unreadable)}, which is not a date as the others are{_others(cells, unreadable)}."
        )
    elif ambiguous.any():
        flaw = (
            f"{cells.first(ambiguous)}, and the file doesn't show which date that is. Set the option `dates` "
            f"to `dmy`, `mdy` or `ymd`; a year of two digits is then from {FIRST_SHORT_YEAR} to "
            f"{FIRST_SHORT_YEAR + 99}. If these are not dates, {AS_TEXT}."
        )
    values = np.where(ambiguous, np.nan, values)[cells.positions]
    return replace(cells.blank(), type="date", values=values, flaw=flaw)


def as_text(cells: Cells, missing: Flags) -> Column:
    words = pc.utf8_normalize(cells.words, "NFC")
    levels = pc.unique(words.filter(~missing))
    levels = levels if cells.ordered else levels.sort()
    codes = np.asarray(pc.index_in(words, levels), dtype=np.float64)[cells.positions]
    return replace(cells.blank(), values=codes, levels=tuple(levels.to_pylist()), ordered=cells.ordered)


def _unreadable(cells: Cells, flagged: Flags) -> str:
    start, others = cells.first(flagged), _others(cells, flagged)
    if (
        matching(cells.words.filter(flagged), NUMBER).all()
        and matching(cells.words, ".*[.,].*")[flagged].all()
    ):
        return f"{start}, whose decimal mark is not the column's{others}."
    advice = f" If these are names, {AS_TEXT}."
    if flagged[cells.positions[0]] and not others:
        advice = f" If that row names the columns, set the option `header_row` to {cells.rows[0]}."
    return f"{start}, which is not a finite number as the others are{others}.{advice}"


def _others(cells: Cells, flagged: Flags) -> str:
    count = int(flagged[cells.positions].sum())
    return f"; {count:,} rows are like this" if count > 1 else ""


def _count_distinct(cells: Cells, flagged: Flags) -> int:
    return int(pc.count_distinct(cells.words.filter(flagged)).as_py())
