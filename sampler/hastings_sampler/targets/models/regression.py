"""Regressions with an intercept, and weak priors that follow the data's units."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array
from hastings_sampler.language.scope import Names
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.models.base import (
    PARAMS,
    ReadyMade,
    find_column,
    priors,
    read_vector,
    shown,
    spread,
    write,
)
from hastings_sampler.targets.models.design import Design, read_design

_Y = (*PARAMS, "y")
_EXAMPLE_X = [-1.9, -1.4, -1.1, -0.6, -0.3, 0.0, 0.2, 0.5, 0.9, 1.2, 1.6, 2.1]
# A prior's standard deviation, in those of the response for each of the predictor's.
_WEAK = 2.5


class _Regression(ReadyMade):
    X: Any = Field(description="The predictors: a list of rows, or the names of a dataset's columns.")
    y: Any = Field(description="The response: a list, or a column's name.")
    priors: dict[str, str] = Field(
        {}, description='Distributions by variable, as in {"beta": "normal(0, 1)"}.'
    )
    predict: Any = Field(None, description="New rows of X, or values by column, to predict the mean for.")

    # The statement for y, and y's mean as a function of the linear predictor.
    likelihood: ClassVar[str]
    mean: ClassVar[str]
    more_variables: ClassVar[tuple[dict[str, Any], ...]] = ()

    @abstractmethod
    def _scale(self, y: Array) -> tuple[float, float]:
        """The linear predictor's typical value and its unit. Refuses a response that the model can't have."""

    def _response(self, table: Table | None) -> Array:
        return read_vector(self.y, table, _Y)

    def build(self, table: Table | None, limits: Limits) -> Target:
        design, y = read_design(self.X, self.predict, table, limits), self._response(table)
        if len(y) != len(design.matrix):
            raise refuse(_Y, f"The shapes differ: X has {len(design.matrix)} rows, but y has {len(y)}.")
        variables: list[dict[str, Any]] = [
            {"name": "intercept"},
            {"name": "beta", "shape": [len(design.labels)]},
            *self.more_variables,
        ]
        chosen = priors(self._defaults(design, y), self.priors, variables, limits)
        data = {"X": design.matrix, "y": y}
        lines = [*chosen.values(), "eta = intercept + X @ beta", self.likelihood]
        if design.new is not None:
            data["X_new"] = design.new
            lines.append(f"prediction = {self.mean.format('intercept + X_new @ beta')}")
        target = write(variables, data, lines, limits)
        beta = variable_input(target.variables[1])
        coefficients = {label: beta[number] for number, label in enumerate(design.labels) if "[" not in label}
        return replace(
            target,
            names=Names(target.names).plus(coefficients),
            labels=("intercept", *design.labels, *(variable["name"] for variable in self.more_variables)),
            settings={"priors": chosen, **target.settings},
            derived={} if design.new is None else {"prediction": "prediction"},
        )

    def _defaults(self, design: Design, y: Array) -> dict[str, str]:
        center, unit = self._scale(y)
        spreads = [
            spread(column, (*PARAMS, "X"), f"The model has its own intercept, and the predictor for {label}")
            for column, label in zip(design.matrix.T, design.labels, strict=True)
        ]
        # This is on the prediction for an average row, as the intercept itself may lie far from all the data.
        intercept = f"intercept + mean(X, axis=0) @ beta ~ normal({center!r}, {shown(_WEAK * unit)})"
        return {
            "intercept": intercept,
            "beta": f"beta ~ normal(0, {shown(_WEAK * unit / np.array(spreads))})",
        }


class LinearRegression(_Regression):
    """y ~ normal(intercept + X @ beta, sigma)"""

    likelihood: ClassVar = "y ~ normal(eta, sigma)"
    mean: ClassVar = "{}"
    more_variables: ClassVar = ({"name": "sigma", "lower": 0},)
    example: ClassVar = {
        "X": _EXAMPLE_X,
        "y": [-2.5, -2.1, -0.7, -0.6, 0.9, 0.7, 1.8, 1.6, 3.1, 3.0, 4.6, 5.0],
    }

    def _scale(self, y: Array) -> tuple[float, float]:
        return float(y.mean()), spread(y, _Y, "y")

    def _defaults(self, design: Design, y: Array) -> dict[str, str]:
        return super()._defaults(design, y) | {"sigma": f"sigma ~ exponential(scale={shown(np.std(y))})"}


class LogisticRegression(_Regression):
    """y ~ bernoulli(logit=intercept + X @ beta)"""

    likelihood: ClassVar = "y ~ bernoulli(logit=eta)"
    mean: ClassVar = "inv_logit({})"
    example: ClassVar = {"X": _EXAMPLE_X, "y": [0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1]}

    def _levels(self, table: Table | None) -> tuple[Array, tuple[str, ...]] | None:
        """A response that is text with two levels, of which the second counts as 1."""
        column = find_column(table, self.y, _Y)[1] if isinstance(self.y, str) else None
        is_pair = column is not None and column.type == "text" and len(column.levels) == 2
        return (column.values, column.levels) if column is not None and is_pair else None

    def _response(self, table: Table | None) -> Array:
        return text[0] if (text := self._levels(table)) else super()._response(table)

    def _scale(self, y: Array) -> tuple[float, float]:
        _require((y == 0) | (y == 1), y, "0 or 1")
        return 0.0, 1.0

    def build(self, table: Table | None, limits: Limits) -> Target:
        target, text = super().build(table, limits), self._levels(table)
        return replace(target, settings={**target.settings, "success": text[1][1]}) if text else target


class PoissonRegression(_Regression):
    """y ~ poisson(exp(intercept + X @ beta))"""

    likelihood: ClassVar = "y ~ poisson(exp(eta))"
    mean: ClassVar = "exp({})"
    example: ClassVar = {"X": _EXAMPLE_X, "y": [0, 1, 1, 2, 1, 3, 2, 4, 5, 4, 8, 11]}

    def _scale(self, y: Array) -> tuple[float, float]:
        _require((y >= 0) & (y == np.floor(y)) & (y < 2**53), y, "a count")
        return float(shown(np.log((y.sum() + 0.5) / len(y)))), 1.0


def _require(holds: Array, y: Array, rule: str) -> None:
    if not holds.all():
        row = int(np.argmin(holds))
        raise refuse(_Y, f"Each y must be {rule}, but y[{row}] is {y[row]:g}.")
