"""The observations of a formula, and of a Stan program."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from hastings_sampler.data import as_table
from hastings_sampler.density.target import Quantity, Target
from hastings_sampler.errors import refuse, suggest
from hastings_sampler.graph import Random
from hastings_sampler.observations.base import (
    Forecast,
    Named,
    NewRows,
    Observations,
    Observed,
    spread,
    values_of,
)
from hastings_sampler.table import Column
from hastings_sampler.targets import build_target

if TYPE_CHECKING:
    from hastings_sampler.targets.formula import FormulaTarget


class OfFormula(Observations):
    @property
    def _formula(self) -> "FormulaTarget":
        return cast("FormulaTarget", self.target)

    def data(self) -> list[Observed]:
        outcome = self._formula.outcome
        return [
            Observed(
                outcome.name,
                outcome.values,
                levels=outcome.levels,
                discrete=outcome.discrete,
                censored=outcome.censored,
            )
        ]

    def column_of(self, observed: Observed) -> Column | None:
        model = self._formula.model
        return model.regression.frame.table[model.first_column]

    def log_likelihoods(self, named: Named) -> list[Observed]:
        return [replace(self.data()[0], node=self._formula.log_likelihood())]

    def replicates(self, named: Named, random: Random) -> list[Observed]:
        return [replace(self.data()[0], node=self._formula.predict(None, random).draw)]

    def forecast(self, rows: NewRows, random: Random) -> Forecast:
        data, predictors = spread(rows.data), self._formula.model.regression.predictors
        if isinstance(matrix := data.get("X"), np.ndarray) and "X" not in predictors:
            matrix = matrix.reshape(len(matrix), -1)
            if matrix.shape[1] != len(predictors):
                raise refuse(
                    ("predict",), f"Each row needs a value for each of: {', '.join(predictors)[:500]}."
                )
            data = dict(zip(predictors, matrix.T, strict=True))
        try:
            table = as_table(data)
        except ValueError as error:
            raise refuse(("predict",), str(error)) from None
        found, outcome = self._formula.predict(table, random, groups=rows.groups), self._formula.outcome
        axes = (None, outcome.levels or None) if found.mean.ndim == 2 else ()
        quantities = [
            Quantity("prediction", found.mean, axes=axes),
            Quantity("observation", found.draw, outcome.discrete),
        ]
        return Forecast(quantities, found.new_levels)

    def prior(self) -> Target:
        return self._formula.prior()


class OfStan(Observations):
    how_to_observe: ClassVar = "Give it `log_lik` in generated quantities, with a value for each observation."
    how_to_replicate: ClassVar = "For data `y`, give it `y_rep` in generated quantities."

    def forecast(self, rows: NewRows, random: Random) -> Forecast:
        """The program's quantities, with these data in place of its own."""
        for name in rows.data:
            if name not in self.target.names and not self.spec.dataset:
                raise refuse(
                    ("predict", name), f"The program has no such data.{suggest(name, self.target.names)}"
                )
        data = self.spec.data | {name: values_of(value) for name, value in rows.data.items()}
        table = self.table and {name: column for name, column in self.table.items() if name not in data}
        other = build_target(self.spec.model_copy(update={"data": data}), table=table, limits=self.limits)
        if other.columns != self.target.columns:
            raise refuse(("predict",), "With these data the program's parameters have other sizes.")
        return Forecast(list(other.quantities(random)))
