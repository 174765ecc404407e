"""Predictions, from the model's own statements run on other rows. Their faults are ValueErrors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.errors import suggest
from hastings_sampler.formulas import statements
from hastings_sampler.formulas.frame import Frame, unused
from hastings_sampler.formulas.groups import Group
from hastings_sampler.formulas.model import Model
from hastings_sampler.formulas.regression import Regression
from hastings_sampler.graph import Node, Random
from hastings_sampler.language.meanings import Meaning
from hastings_sampler.table import DROP_ADVICE, Column, Table, label_of, spellings_of


class Prediction(NamedTuple):
    """For each row. The mean of an outcome with categories is a row of their chances."""

    mean: Node
    draw: Node
    # By group, those that the fit has not seen.
    new_levels: dict[str, list[str]]


def aligned(rows: Table, regression: Regression, *, groups: bool) -> Frame:
    """The columns that a prediction reads, with the fit's names, types and levels."""
    fit, names, columns = regression.frame.table, spellings_of(rows), dict[str, Column]()
    for name in regression.predictors if groups else regression.ungrouped:
        if (found := names.get(fit[name].header, names.get(name))) is None:
            raise ValueError(f"A prediction needs every predictor, and {fit[name].header!r} is missing.")
        if fault := rows[found].with_twins_allowed().fault:
            raise ValueError(fault.removesuffix(DROP_ADVICE))
        # A new group may have a name where the others have numbers.
        is_id = fit[name].type == "integer" and name not in regression.ungrouped
        columns[name] = rows[found] if is_id else rows[found].as_rows_of(fit[name])
    lengths = {len(column.values) for column in (columns or rows).values()} or {1}
    if len(lengths) > 1 or 0 in lengths:
        raise ValueError("The columns need one length, above 0.")
    return Frame.of(columns, lengths.pop(), regression.frame.limits)


def predict(
    model: Model, frame: Frame, variables: Mapping[str, Node], random: Random, *, groups: bool
) -> Prediction:
    frame = frame.plus(variables).after(statements.design(model))
    _check_levels(model.regression, frame)
    _check_finite(model, frame)
    indices: list[str | None] = [None] * len(model.regression.groups)
    new_levels = {}
    for number, group in enumerate(model.regression.groups if groups else ()):
        column = frame.levels(group.index).with_levels(group.levels, new_levels=True)
        if new := column.levels[len(group.levels) :]:
            new_levels[group.name] = list(new)
        indices[number] = index = unused("level", frame.data)
        frame = _with_levels(model, group, len(new), frame, random).plus({index: graph.data(column.values)})
    count = len(model.outcome.categories)
    eta = frame.lower(statements.predictor(model, indices))
    frame = frame.plus(
        {model.names["eta"]: graph.broadcast(eta, (frame.rows, count) if count else (frame.rows,))}
    )
    return Prediction(
        frame.lower(statements.mean(model)), frame.lower(statements.draw(model), random), new_levels
    )


def _check_levels(regression: Regression, frame: Frame) -> None:
    """An unknown level would pass for the baseline."""
    for tree, factor in regression.factors.items():
        column, codes = frame.source_of(tree), [code for code, _ in factor.levels.values()]
        values = column.values if factor.text in frame.table else np.asarray(frame.lower(factor.text).value)
        for row in np.flatnonzero(~np.isin(values, codes))[:1]:
            level = label_of(column.take([row]).cells()[0])
            hint = suggest(level, factor.levels)
            raise ValueError(
                f"{column.place(row)} holds {level[:100]!r}, a level that the fit has no rows of.{hint}"
            )


def _check_finite(model: Model, frame: Frame) -> None:
    regression = model.regression
    effects = [effect for group in regression.groups for effect in group.effects if effect.text]
    texts = [model.names["X"]] * bool(regression.fixed) + [
        regressor.text for regressor in (*regression.offsets, *effects)
    ]
    for text in texts:
        values = np.asarray(frame.lower(text).value).reshape(frame.rows, -1)
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            term = regression.fixed[column].text if text == model.names["X"] else text
            raise ValueError(f"`{term}` is {values[row, column]:g} in row {row + 1} of the new rows.")


def _with_levels(model: Model, group: Group, count: int, frame: Frame, random: Random) -> Frame:
    """The group's effects gain this many rows, drawn from their population."""
    effects = frame.data[name := model.names[f"r_{group.stem}"]]
    if count:
        sd = frame.data[model.names[f"sd_{group.stem}"]]
        noise = random.normal((sd.size, count))
        for matrix, run in group.blocks.items():
            mixed = graph.cholesky(frame.data[model.names[matrix]]) @ noise[run.start : run.stop]
            noise = graph.concatenate([noise[: run.start], mixed, noise[run.stop :]])
        effects = graph.concatenate([effects, noise.T * sd])
    return frame.plus({name: effects}, {name: Meaning(axes=(None, tuple(group.labels)))})
