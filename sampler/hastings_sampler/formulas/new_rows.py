"""Predictions, from the model's own statements run on other rows. Their faults are ValueErrors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.errors import suggest
from hastings_sampler.formulas.frame import Frame, headers, unused
from hastings_sampler.formulas.groups import Group
from hastings_sampler.formulas.model import Model
from hastings_sampler.formulas.regression import Regression
from hastings_sampler.graph import Node, Random
from hastings_sampler.language.meanings import Meaning
from hastings_sampler.table import Column, Table, label_of


class Prediction(NamedTuple):
    """For each row. The mean of an outcome with categories is a row of their chances."""

    mean: Node
    draw: Node


def aligned(rows: Table, regression: Regression, *, groups: bool) -> dict[str, Column]:
    """The columns that a prediction reads, with the fit's names, types and levels."""
    fit, names, columns = regression.frame.table, headers(rows), dict[str, Column]()
    for name in regression.predictors if groups else regression.ungrouped:
        if (found := names.get(fit[name].header, names.get(name))) is None:
            raise ValueError(f"A prediction needs every predictor, and {fit[name].header!r} is missing.")
        if fault := rows[found].fault:
            raise ValueError(fault)
        # A new group may have a name where the others have numbers.
        is_id = fit[name].type == "integer" and name not in regression.ungrouped
        columns[name] = rows[found] if is_id else rows[found].like(fit[name])
    return columns


def predict(
    model: Model, frame: Frame, variables: Mapping[str, Node], random: Random, *, groups: bool
) -> Prediction:
    frame = replace(frame, data=frame.data.plus(variables)).after(model.design())
    _check_levels(model.regression, frame)
    _check_finite(model, frame)
    indices: list[str | None] = [None] * len(model.regression.groups)
    for number, group in enumerate(model.regression.groups if groups else ()):
        indices[number] = index = unused("level", frame.data)
        frame = _with_levels(model, group, index, frame, random)
    shape = (frame.rows, *[len(model.categories)] * bool(model.categories))
    eta = graph.broadcast(frame.lower(model.predictor(indices)), shape)
    frame = replace(frame, data=frame.data.plus({model.names["eta"]: eta}))
    return Prediction(frame.lower(model.mean()), frame.lower(model.draw(), random))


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
        piece.text for piece in (*regression.offsets, *effects)
    ]
    for text in texts:
        values = np.asarray(frame.lower(text).value).reshape(frame.rows, -1)
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            term = regression.fixed[column].text if text == model.names["X"] else text
            raise ValueError(f"`{term}` is {values[row, column]:g} in row {row + 1} of the new rows.")


def _with_levels(model: Model, group: Group, index: str, frame: Frame, random: Random) -> Frame:
    """The group's effects gain a row for each new level, and `index` picks each row's."""
    column = frame.levels(group.index).with_levels(group.levels, new_levels=True)
    effects = frame.data[name := model.names[f"r_{group.name}"]]
    if new := len(column.levels) - len(group.levels):
        sd = frame.data[model.names[f"sd_{group.name}"]]
        noise = random.normal((new, sd.size))
        for matrix, run in model.blocks(group).items():
            mixed = noise[:, run.start : run.stop] @ graph.cholesky(frame.data[model.names[matrix]]).T
            noise = graph.concatenate([noise.T[: run.start], mixed.T, noise.T[run.stop :]]).T
        effects = graph.concatenate([effects, noise * sd])
    meanings = {name: Meaning(axes=(None, tuple(model.labels(group))))}
    return replace(
        frame, data=frame.data.plus({name: effects, index: graph.data(column.values)}, meanings=meanings)
    )
