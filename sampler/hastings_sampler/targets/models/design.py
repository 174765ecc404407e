"""A ready-made regression as a formula, with an intercept and a term for each column of X."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.data import as_column
from hastings_sampler.density.target import Target
from hastings_sampler.errors import Location, refuse
from hastings_sampler.fields import read_array
from hastings_sampler.formulas.families import FAMILIES
from hastings_sampler.formulas.frame import Frame, unused
from hastings_sampler.formulas.model import Model, Naming
from hastings_sampler.formulas.outcomes import read_outcome
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.formulas.regression import read_regression
from hastings_sampler.formulas.terms import Terms
from hastings_sampler.graph import Random
from hastings_sampler.language.names import Names
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.limits import Limits
from hastings_sampler.table import Column, Table
from hastings_sampler.targets.formula import regression_target
from hastings_sampler.targets.models.base import PARAMS, find_column, read_vector

_X, _Y, _PREDICT = (*PARAMS, "X"), (*PARAMS, "y"), (*PARAMS, "predict")


@contextmanager
def _blaming(loc: Location) -> Iterator[None]:
    try:
        yield
    except LanguageError as error:
        raise refuse(loc, str(error)) from None


def ready_made(
    family: str, table: Table | None, limits: Limits, *, X: Any, y: Any, priors: dict[str, str], predict: Any
) -> Target:
    listed = [X] if isinstance(X, str) else X
    by_name = isinstance(listed, list) and bool(listed) and all(isinstance(name, str) for name in listed)
    predictors = _named(listed, table) if by_name else _numbered(X, limits)
    model = _model(family, predictors, _response(y, table), "labels" if by_name else "numbers", limits)
    target = regression_target(model, priors, (*PARAMS, "priors"))
    names = {name: target.written[model.names[name]] for name in ("X", "eta")}
    names["y"], derived = graph.data(model.outcome.values), {}
    if predict is not None:
        rows = _filled(_by_column(predict, predictors) if by_name else _by_row(predict, predictors), limits)
        names["prediction"] = target.predict(rows, Random(graph.constant(0)), loc=_PREDICT).mean
        derived["prediction"] = "prediction"
    return replace(target, names=Names(target.names).plus(names), derived=derived)


def _model(
    family: str, predictors: Table, response: tuple[str, Column], naming: Naming, limits: Limits
) -> Model:
    name, y = response
    if (rows := len(next(iter(predictors.values())).values)) != len(y.values):
        raise refuse(_Y, f"The shapes differ: X has {rows} rows, but y has {len(y.values)}.")
    columns = {**predictors, unused(name, predictors): y}
    *right, left = (Tree("name", name, Span(0, 0)) for name in columns)
    frame, terms = Frame.of(columns, rows, limits), Terms(terms=[(tree,) for tree in right])
    with _blaming(_Y):
        outcome = read_outcome(left, family, None, frame)
    with _blaming(_X):
        regression = read_regression(
            frame, family, FAMILIES[family].links[0], outcome, terms, separately=True
        )
    return Model(regression, list(columns), naming=naming)


def _named(names: list[str], table: Table | None) -> Table:
    columns = dict(find_column(table, name, (*_X, number)) for number, name in enumerate(names))
    if len(columns) < len(names):
        raise refuse(_X, "A column is listed twice.")
    return columns


def _numbered(given: Any, limits: Limits) -> Table:
    matrix = read_array(given, _X)
    if not 1 <= matrix.ndim <= 2 or not matrix.size:
        raise refuse(_X, "X is a list of rows, a list of numbers, or a list of a dataset's columns.")
    if matrix[0].size > limits.max_dimensions:
        raise refuse(_X, f"X has {matrix[0].size:,} columns, and the limit is {limits.max_dimensions:,}.")
    vectors = np.ascontiguousarray(matrix.reshape(len(matrix), -1).T)
    return {f"x{number}": Column(f"x{number}", "real", values) for number, values in enumerate(vectors)}


def _response(y: Any, table: Table | None) -> tuple[str, Column]:
    return (
        find_column(table, y, _Y)
        if isinstance(y, str)
        else ("y", Column("y", "real", read_vector(y, table, _Y)))
    )


def _by_row(predict: Any, predictors: Table) -> Table:
    new, width = read_array(predict, _PREDICT), len(predictors)
    if not new.size or (new.shape[-1:] != (width,) and (width > 1 or new.ndim > 1)) or new.ndim > 2:
        raise refuse(_PREDICT, f"Give rows of {width} numbers, like those of X, not shape {list(new.shape)}.")
    vectors = new.reshape(-1, width).T
    return {name: Column(name, "real", values) for name, values in zip(predictors, vectors, strict=True)}


def _by_column(predict: Any, predictors: Table) -> Table:
    if not isinstance(predict, dict):
        raise refuse(_PREDICT, f'Give the new values by column, as in {{"{next(iter(predictors))}": [...]}}.')
    columns = {}
    for key, value in predict.items():
        name, fitted = find_column(predictors, str(key), (*_PREDICT, key))
        try:
            values = value if isinstance(value, list | np.ndarray) else [value]
            columns[name] = as_column(fitted.header, values).as_rows_of(fitted, new_levels=False)
        except ValueError as error:
            raise refuse((*_PREDICT, name), str(error)) from None
    return columns


def _filled(given: Table, limits: Limits) -> Table:
    """One value serves all rows."""
    lengths = {len(column.values) for column in given.values()}
    if len(lengths - {1}) > 1 or 0 in lengths or (rows := max(lengths, default=1)) > limits.max_columns:
        raise refuse(_PREDICT, f"The lists need one length, from 1 to {limits.max_columns:,}.")
    return {name: column.take(np.arange(rows) % len(column.values)) for name, column in given.items()}
