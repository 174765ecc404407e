"""Data in CmdStan's JSON, read against their declarations."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from hastings_sampler.errors import suggest
from hastings_sampler.graph import Array, Shape
from hastings_sampler.table import Column, Table


def numbers(value: Any) -> Array:
    """Nested lists as floats, which may be NaN or infinite, and spelt as text. Raises ValueError."""
    value = _plain(value) if isinstance(value, Column) else value
    with suppress(ValueError, TypeError, OverflowError):
        array = np.asarray(value, float)
        # NumPy reads None as NaN.
        if not np.isnan(array).any():
            return array
    cells = np.array(value, dtype=object)
    for position, cell in np.ndenumerate(cells):
        if isinstance(cell, list | tuple | np.ndarray):
            raise ValueError("The lists are not rectangular: every row needs the same length.")
        try:
            float(cell)
        except (ValueError, TypeError, OverflowError):
            where = f" at {[each + 1 for each in position]}" if position else ""
            shown = 'null. Write "NaN" if you mean that' if cell is None else repr(cell)[:40]
            raise ValueError(f"Expected a number{where}, not {shown}.") from None
    return cells.astype(float)


def as_read(value: Any) -> Any:
    """An array if it is one, and otherwise as it is."""
    try:
        return numbers(value)
    except ValueError:
        return value


def read(name: str, shape: Shape, *, whole: bool, data: Mapping[str, Any], table: Table) -> Array:
    """The value declared as `name`, which is `pair.1` for part of a tuple. Raises ValueError."""
    key, *path = name.split(".")
    if key in data and key in table:
        raise ValueError(f"`{key}` is in the data and is also a column of the dataset. Give it once.")
    if key not in data and key not in table:
        if 0 in shape:
            return np.empty(shape)
        raise ValueError(f"The data have no `{key}`.{suggest(key, [*data, *table])}")
    try:
        array = numbers(_part(data[key], path)) if key in data else _column(table[key])
    except ValueError as error:
        raise ValueError(f"The data for `{name}` can't be used. {error}") from None
    if array.shape != shape and (array.size or 0 not in shape):
        raise ValueError(f"`{name}` is declared as {_sized(shape)}, but the data are {_sized(array.shape)}.")
    if whole:
        refuse_unless(np.floor(array) == array, name, array, "a whole number")
        refuse_unless((array >= -(2**31)) & (array < 2**31), name, array, "an int of 32 bits")
    return array.reshape(shape)


def refuse_unless(holds: Array, name: str, array: Array, rule: str) -> None:
    if not holds.all():
        position = np.unravel_index(np.argmin(holds), array.shape)
        element = f"{name}[{','.join(str(each + 1) for each in position)}]" if position else name
        raise ValueError(f"`{element}` is {array[position]:.15g}, but it must be {rule}.")


def _part(value: Any, path: list[str]) -> Any:
    """An array of tuples gives the array of their parts."""
    if not path:
        return value
    if isinstance(value, np.ndarray) and not value.size:
        return value
    if isinstance(value, list):
        return [_part(each, path) for each in value]
    if not isinstance(value, dict) or path[0] not in value:
        raise ValueError('A tuple is an object with a key for each part: {"1": ..., "2": ...}.')
    return _part(value[path[0]], path[1:])


def _column(column: Column) -> Array:
    if fault := column.fault:
        raise ValueError(fault)
    return _plain(column)


def _plain(column: Column) -> Array:
    if column.type == "text":
        raise ValueError("The column holds text. Number its levels from 1.")
    return column.values


def _sized(shape: Shape) -> str:
    return f"of size {list(shape)}" if shape else "one number"
