"""The rows and levels that one job has of its data. A stored table is never changed or copied for it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hastings_sampler.data import as_column, read_levels
from hastings_sampler.errors import Location, refuse, suggest
from hastings_sampler.graph import Array
from hastings_sampler.table import Column, LazyTable, Table, changed, headers_of, spellings_of
from hastings_sampler.targets.spec import TargetSpec

_DROP = ("target", "drop_missing")
_NOT_TEXT = ("data", "dataset", "name", "levels", "family", "link", "success")
_SHOWN = 100


def columns_of(spec: TargetSpec, table: Table | None) -> Table:
    """The dataset's columns, and each flat list in the spec's data."""
    own = {
        name: as_column(name, value)
        for name, value in spec.data.items()
        if isinstance(value, Column) or (isinstance(value, np.ndarray) and value.ndim == 1)
    }
    if not table:
        return own
    return LazyTable(headers_of(table) | headers_of(own), lambda name: own.get(name) or table[name])


def prepared(
    spec: TargetSpec, table: Table | None, used: Sequence[str] | None = None
) -> tuple[TargetSpec, Table | None, dict[str, Any]]:
    """With `drop_missing` and `levels` carried out, and what the job is to report of that.

    `used` are the columns that the target names, where its text doesn't show them.
    """
    if not (spec.drop_missing or spec.levels):
        return spec, table, {}
    given = columns_of(spec, table)
    listed = {spellings_of(given).get(name) for name in spec.levels}

    def vouched(name: str, column: Column) -> Column:
        return column.with_twins_allowed() if name in listed else column

    columns = changed(given, vouched)
    asked = (used or _mentioned(spec, columns)) if spec.drop_missing is True else spec.drop_missing or []
    kept, rows = _complete([columns[_find(columns, name, _DROP)] for name in asked])
    orders = {_find(columns, name, ("target", "levels", name)): name for name in spec.levels}

    def own(name: str, column: Column) -> Column:
        if len(column.values) == len(kept) and not column.flaw:
            column = replace(column, values=column.values[kept], rows=rows[kept])
            column = column.distinct() if column.type == "text" else column
        try:
            return column.with_levels(read_levels(spec.levels[orders[name]])) if name in orders else column
        except ValueError as error:
            raise refuse(("target", "levels", orders[name]), str(error)) from None

    data = {n: x[kept] if np.ndim(x) > 1 and len(x) == len(kept) > 0 else x for n, x in spec.data.items()}
    now = {name: own(name, columns[name]) for name in [*orders, *data] if name in columns}
    data = {name: now.get(name, value) for name, value in data.items()}
    dropped = {"dropped": int((~kept).sum()), "dropped_rows": rows[~kept][:_SHOWN].tolist()}
    plain = spec.model_copy(update={"data": data, "drop_missing": False, "levels": {}})
    return plain, table and changed(changed(table, vouched), own), dropped if len(kept) else {}


def _find(columns: Table, asked: str, loc: Location) -> str:
    """By its name or its header."""
    if (name := spellings_of(columns).get(asked)) is None:
        raise refuse(loc, f"There is no column {asked[:100]!r}.{suggest(asked, columns)}")
    if flaw := columns[name].flaw:
        raise refuse(loc, flaw)
    return name


def _mentioned(spec: TargetSpec, columns: Table) -> list[str]:
    """The columns that the target names: in its text, its variables' declarations or its `params`."""
    declared = {variable.name for variable in spec.variables or ()}
    waiting = [value for field, value in spec if field not in _NOT_TEXT]
    waiting += [dict(variable) | {"type": None} for variable in spec.variables or ()]
    words = set[str]()
    for value in waiting:
        if isinstance(value, str):
            code = re.sub(r'"(\\.|[^"\\\n])*"|(#|//).*', " ", value)
            words |= {value, *re.findall(r"(?<=`)[^`]+(?=`)|[^\W\d][\w.]*+(?!\()", code)}
        elif isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
    return [
        name
        for name, header in headers_of(columns).items()
        if name not in declared and words & {name, header}
    ]


def _complete(columns: Sequence[Column]) -> tuple[Array, Array]:
    """Which rows have no gap in these columns, and the numbers of all. Both are empty if none has one."""
    if not (gapped := [column for column in columns if column.gaps.any()]):
        return np.empty(0, bool), np.empty(0, int)
    if len({len(column.values) for column in gapped}) > 1:
        raise refuse(_DROP, "The columns with gaps have different lengths, so they are not one table's.")
    kept = ~np.any([column.gaps for column in gapped], axis=0)
    if not kept.any():
        raise refuse(_DROP, "No rows would be left: each has a gap in one of those columns.")
    return kept, gapped[0].row_numbers()
