"""What a column's cells are (numbers, yes and no, or levels), and what is wrong with them."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from hastings_sampler.table import Column
from hastings_service.tables.cells import Cells, Flags, Floats, Values, matching, place
from hastings_service.tables.errors import DROP_ADVICE, quote
from hastings_service.tables.numbers import NUMBER, Numbers

LARGEST_EXACT_INTEGER = 2**53

_TRUE, _FALSE = r"(?i:yes|true|y|t|1)", r"(?i:no|false|n|f|0)"
_CURRENCY = r"\p{Sc}"
_TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?i: ?[ap]m)?"
_DAY = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/. ](?:[0-9]{1,2}|[a-zA-Zäéû]{3,9})[-/. ][0-9]{2,4}"
)
# Text that stands for a quantity. Its position among sorted levels would be the wrong number.
_QUANTITIES = {
    "a date or time": rf"(?:{_DAY})(?:[T ]{_TIME}.*)?|{_TIME}",
    "a number with a sign of its unit": rf"-?{_CURRENCY}\pZ?(?:{NUMBER})|(?:{NUMBER})\pZ?(?:%|{_CURRENCY})",
    "a number with a unit": r"[-+]?[0-9]+[.,][0-9]+[^0-9.,-][^0-9]{0,8}",
    "several numbers": rf"(?:{NUMBER})(?:\s+(?:{NUMBER}))+",
}


def _numeric_column(header: str, values: Floats, flaw: str | None) -> Column:
    known = values[np.isfinite(values)]
    whole = ((known == np.rint(known)) & (np.abs(known) <= LARGEST_EXACT_INTEGER)).all()
    return Column(header, "integer" if whole and len(known) else "real", values, flaw=flaw)


def interpret_values(stored: Values) -> Column:
    if stored.foreign_type:
        flaw = f"Column {quote(stored.header)} holds {stored.foreign_type}. Save it as numbers or text."
        return Column(stored.header, "text", stored.values, flaw=flaw)
    column = _numeric_column(stored.header, stored.values, None)
    if len(bad := np.flatnonzero(~np.isfinite(stored.values))):
        fault = "has no value" if np.isnan(stored.values[bad[0]]) else "is infinite"
        advice = DROP_ADVICE if stored.missing().any() else ""
        column = replace(column, flaw=f"{place(int(stored.rows[bad[0]]), stored.header)} {fault}.{advice}")
    return replace(column, type="boolean", levels=("false", "true")) if stored.boolean else column


def interpret_cells(cells: Cells, numbers: Numbers) -> Column:
    if np.isfinite(numbers.values).all():
        return _numeric_column(cells.header, numbers.values[cells.positions], _ambiguity(cells, numbers))
    missing = cells.missing_words()
    column = _as_boolean(cells, missing) or _as_numeric(cells, numbers, missing) or _as_text(cells, missing)
    if column.flaw or not missing.any():
        return column
    where, word = cells.first(missing)
    shown = "" if word == "''" else f" ({word})"
    return replace(column, flaw=f"{where} has no value{shown}{_others(cells, missing)}.{DROP_ADVICE}")


def _as_boolean(cells: Cells, missing: Flags) -> Column | None:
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
    return Column(cells.header, "boolean", np.where(missing, np.nan, true)[cells.positions], levels)


def _as_numeric(cells: Cells, numbers: Numbers, missing: Flags) -> Column | None:
    """Numbers with some words among them are a flawed column of numbers, and not levels."""
    numeric = matching(cells.words, NUMBER)
    other = ~numeric & ~missing
    fewer_cells = numeric[cells.positions].sum() < other[cells.positions].sum()
    if fewer_cells and _count_distinct(cells, numeric) < _count_distinct(cells, other):
        return None
    unreadable = ~np.isfinite(numbers.values) & ~missing
    flaw = _unreadable(cells, unreadable) if unreadable.any() else _ambiguity(cells, numbers)
    return _numeric_column(cells.header, numbers.values[cells.positions], flaw)


def _as_text(cells: Cells, missing: Flags) -> Column:
    present = cells.words.filter(~missing)
    for kind, pattern in _QUANTITIES.items() if matching(present, ".*[0-9].*").any() else ():
        if matching(present, pattern).mean() > 0.5:
            where, word = cells.first(matching(cells.words, pattern))
            flaw = f"{where} holds {word}, which is {kind}. Save the column as plain numbers."
            return Column(cells.header, "text", np.full(len(cells.rows), np.nan), flaw=flaw)
    levels = pc.unique(present).sort()
    codes = np.asarray(pc.index_in(cells.words, levels), dtype=np.float64)
    return Column(cells.header, "text", codes[cells.positions], tuple(levels.to_pylist()))


def _unreadable(cells: Cells, flagged: Flags) -> str:
    where, word = cells.first(flagged)
    if matching(cells.words.filter(flagged), NUMBER).all() and ("," in word or "." in word):
        return f"{where} holds {word}, whose decimal mark is not the column's{_others(cells, flagged)}."
    return f"{where} holds {word}, which is not a finite number{_others(cells, flagged)}."


def _ambiguity(cells: Cells, numbers: Numbers) -> str | None:
    if not numbers.ambiguous.any():
        return None
    where, word = cells.first(numbers.ambiguous)
    return (
        f"{where} holds {word}, and the file doesn't show whether that mark is decimal or separates "
        "thousands. Set the option `decimal` to `point` or `comma`."
    )


def _others(cells: Cells, flagged: Flags) -> str:
    count = int(flagged[cells.positions].sum())
    return f"; {count:,} rows are like this" if count > 1 else ""


def _count_distinct(cells: Cells, flagged: Flags) -> int:
    return int(pc.count_distinct(cells.words.filter(flagged)).as_py())
