"""A regression's predictors as a matrix, from numbers or from a dataset's columns."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from hastings_sampler.errors import Location, refuse, suggest
from hastings_sampler.graph import Array
from hastings_sampler.limits import Limits
from hastings_sampler.table import Column, Table
from hastings_sampler.targets.models.base import PARAMS, find_column, read_numbers

_X, _PREDICT = (*PARAMS, "X"), (*PARAMS, "predict")
_TRUTHS = {"yes": 1, "true": 1, "no": 0, "false": 0}


@dataclass(frozen=True)
class Design:
    matrix: Array
    # For each of the matrix's columns, its coefficient's name.
    labels: tuple[str, ...]
    # The rows to predict for, if any.
    new: Array | None


def read_design(predictors: Any, predict: Any, table: Table | None, limits: Limits) -> Design:
    names = [predictors] if isinstance(predictors, str) else predictors
    if isinstance(names, list) and names and all(isinstance(name, str) for name in names):
        return _from_columns(names, predict, table, limits)
    matrix = read_numbers(predictors, _X)
    if not 1 <= matrix.ndim <= 2 or not matrix.size:
        raise refuse(_X, "X is a list of rows, a list of numbers, or a list of a dataset's columns.")
    matrix = matrix.reshape(len(matrix), -1)
    width = matrix.shape[1]
    new = None if predict is None else read_numbers(predict, _PREDICT)
    if new is not None:
        if not new.size or (new.shape[-1:] != (width,) and (width > 1 or new.ndim > 1)) or new.ndim > 2:
            raise refuse(
                _PREDICT, f"Give rows of {width} numbers, like those of X, not shape {list(new.shape)}."
            )
        new = new.reshape(-1, width)
    return Design(matrix, tuple(f"beta[{number}]" for number in range(width)), new)


def _from_columns(names: list[str], predict: Any, table: Table | None, limits: Limits) -> Design:
    columns = dict(find_column(table, name, (*_X, number)) for number, name in enumerate(names))
    if len(columns) < len(names):
        raise refuse(_X, "A column is listed twice.")
    labels: dict[str, None] = {}
    for name, column in columns.items():
        if column.type == "text" and len(column.levels) < 2:
            raise refuse(_X, f"The column {column.header!r} is constant, so nothing can be learnt from it.")
        for level in [f"_{level}" for level in column.levels[1:]] if column.type == "text" else [""]:
            label = re.sub(r"\W+", "_", f"beta_{name}{level}")[:150]
            labels[f"{label}_{len(labels)}" if label in labels else label] = None
    rows = len(next(iter(columns.values())).values)
    if len(labels) > limits.max_dimensions or rows * len(labels) > limits.max_elements:
        message = f"With an indicator for each level of text, X has {len(labels):,} columns: past the limits."
        raise refuse(_X, message)
    matrix = np.hstack([_encoded(column, column.values) for column in columns.values()])
    return Design(matrix, tuple(labels), None if predict is None else _new_rows(predict, columns, limits))


def _encoded(column: Column, values: Array) -> Array:
    if column.type != "text":
        return values[:, None]
    return np.asarray(values[:, None] == np.arange(1, len(column.levels)), float)


def _new_rows(predict: Any, columns: dict[str, Column], limits: Limits) -> Array:
    if not isinstance(predict, dict):
        raise refuse(_PREDICT, f'Give the new values by column, as in {{"{next(iter(columns))}": [...]}}.')
    given = {find_column(columns, str(key), (*_PREDICT, key))[0]: value for key, value in predict.items()}
    if missing := [name for name in columns if name not in given]:
        raise refuse(_PREDICT, f"A prediction needs every predictor, and {missing[0]!r} is missing.")
    values = [_new_values(column, given[name], (*_PREDICT, name)) for name, column in columns.items()]
    rows = max(map(len, values))
    if any(len(each) not in (1, rows) for each in values) or not 0 < rows <= limits.max_columns:
        raise refuse(_PREDICT, f"The lists need one length, from 1 to {limits.max_columns:,}.")
    if rows * sum(len(column.levels) or 1 for column in columns.values()) > limits.max_elements:
        raise refuse(_PREDICT, f"These rows are past the limit of {limits.max_elements:,} elements.")
    pairs = zip(columns.values(), values, strict=True)
    return np.hstack([_encoded(column, np.broadcast_to(each, rows)) for column, each in pairs])


def _new_values(column: Column, given: Any, loc: Location) -> Array:
    values = list(given) if isinstance(given, list | np.ndarray) else [given]
    if column.type == "boolean":
        values = [_TRUTHS.get(value.lower(), value) if isinstance(value, str) else value for value in values]
    if column.type == "text":
        levels = {level: number for number, level in enumerate(column.levels)}
        for value in map(str, values):
            if value not in levels:
                raise refuse(loc, f"This column has no level {value[:100]!r}.{suggest(value, levels)}")
        values = [levels[str(value)] for value in values]
    numbers = read_numbers(values, loc)
    if numbers.ndim != 1:
        raise refuse(loc, "Give one value, or a flat list of them.")
    return numbers
