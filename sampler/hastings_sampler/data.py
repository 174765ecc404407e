"""A spec's own data: arrays of numbers, or columns where they hold text, dates or gaps."""

import datetime
from collections import Counter
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from hastings_sampler.fields import to_array
from hastings_sampler.graph import Array
from hastings_sampler.headers import names_for
from hastings_sampler.table import Column, LazyTable, Table, days_of, label_of, number_type

_DATES = Column("", "date", np.empty(0))
_FORM = 'An object is {"values": [...], "levels": [...]} or {"values": [...], "type": "date"}.'


def read_data(value: Any) -> Array | Column:
    """Raises ValueError, naming the cause."""
    if isinstance(value, Column):
        return value
    if isinstance(value, dict):
        return _declared(value)
    if getattr(getattr(value, "dtype", None), "name", "") == "category":
        return _categorical(getattr(value, "array", value))
    try:
        return to_array(value)
    except ValueError:
        if (column := _column(value)) is None:
            raise
        return column


def _declared(given: dict[str, Any]) -> Column:
    is_date = given.get("type") == "date"
    if given.keys() != {"values", "type" if is_date else "levels"}:
        raise ValueError(_FORM)
    column = as_column("values", given["values"]).with_twins_allowed()
    if is_date:
        column = column.like(_DATES)
    elif len(column.values):
        column = column.with_levels(read_levels(given["levels"])).distinct()
    return replace(column, header="")


def read_levels(levels: Any) -> tuple[str, ...]:
    if not isinstance(levels, list | tuple) or not all(isinstance(x, str | int | float) for x in levels):
        raise ValueError("Levels are a list of names.")
    if len(set(labels := tuple(map(label_of, levels)))) < len(labels):
        raise ValueError("A level is listed twice.")
    return labels


def _categorical(values: Any) -> Column:
    """From pandas, which sorts the categories unless it is given their order."""
    levels = read_levels([label_of(each) for each in values.categories])
    ordered = bool(values.ordered or not values.categories.is_monotonic_increasing)
    blank = [code for code, level in enumerate(levels) if not level.strip()]
    codes = np.where(np.isin(values.codes, [-1, *blank]), np.nan, values.codes.astype(float))
    return Column("", "text", codes, levels, ordered=ordered).distinct()


def _column(value: Any) -> Column | None:
    """A flat list that is not all finite numbers. Blank text is a gap, as an empty cell is."""
    if isinstance(value, str) or (cells := np.array(value, dtype=object)).ndim != 1:
        return None
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":
        return Column("", "date", days_of(np.asarray(getattr(value, "values", value))))
    gaps = np.asarray(value.isna() if hasattr(value, "isna") else [x is None or x != x for x in cells], bool)
    present, values = cells[~gaps].tolist(), np.full(len(cells), np.nan)
    if present and all(isinstance(cell, str) for cell in present):
        labels = {cell: label_of(cell) for cell in set(present) if cell.strip()}
        numbers = {level: number for number, level in enumerate(sorted(set(labels.values())))}
        values[~gaps] = [numbers[labels[cell]] if cell in labels else np.nan for cell in present]
        return Column("", "text", values, tuple(numbers))
    if present and all(isinstance(cell, datetime.date) for cell in present):
        values[~gaps] = days_of(np.array(present, "M8[ms]"))
        return Column("", "date", values)
    values[~gaps] = to_array(np.where(gaps, 0, cells).tolist())[~gaps]
    return Column("", number_type(values), values)


def as_column(header: str, value: Any) -> Column:
    """Raises ValueError unless it is one flat list. Levels that are in doubt are a flaw, as in a file."""
    if isinstance(found := read_data(value), Column):
        if found.header:
            return found
        named = replace(found, header=header)
        return named if named.ordered else named.with_twins_marked("list them in the target's `levels`")
    if found.ndim != 1:
        raise ValueError(f"A column is a flat list, not shape {list(found.shape)}.")
    return Column(header, number_type(found), found)


def as_table(columns: Any) -> Table:
    """From a pandas DataFrame, or any mapping of columns. One that can't be read has a flaw."""
    if isinstance(columns, LazyTable):
        return columns
    keys, values = [str(key) for key, _ in columns.items()], [value for _, value in columns.items()]
    given = dict(zip(names_for(keys), zip(keys, values, strict=True), strict=True))
    headers = {
        name: (isinstance(value, Column) and value.header) or key for name, (key, value) in given.items()
    }
    counts = Counter(keys)
    return LazyTable(headers, lambda name: _or_flawed(*given[name]).among(counts))


def _or_flawed(header: str, value: Any) -> Column:
    try:
        return as_column(header, value)
    except ValueError as error:
        return Column(header, "real", np.full(len(value), np.nan), flaw=f"Column {header!r}: {error}")


def as_json(value: Any) -> Any:
    """What means the same in a spec that is sent as JSON."""
    if not isinstance(found := read_data(value), Column):
        return found.tolist()
    if found.type == "date":
        return {"values": found.cells(), "type": "date"}
    return {"values": found.cells(), "levels": list(found.levels)} if found.ordered else found.cells()


# Once validated, a float array of any number of axes, or a Column.
Data = Annotated[
    Any, AfterValidator(read_data), Field(json_schema_extra={"type": ["number", "array", "object"]})
]
