"""The ready-made regressions' parameters."""

from typing import Any, ClassVar

from pydantic import Field

from hastings_sampler.density.target import Target
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.models.base import ReadyMade

_EXAMPLE_X = [-1.9, -1.4, -1.1, -0.6, -0.3, 0.0, 0.2, 0.5, 0.9, 1.2, 1.6, 2.1]


class _Regression(ReadyMade):
    X: Any = Field(description="The predictors: a list of rows, or the names of a dataset's columns.")
    y: Any = Field(description="The response: a list, or a column's name.")
    priors: dict[str, str] = Field({}, description='Distributions by name, as in {"beta": "normal(0, 1)"}.')
    predict: Any = Field(None, description="New rows of X, or values by column, to predict the mean for.")

    family: ClassVar[str]

    def build(self, table: Table | None, limits: Limits) -> Target:
        # Formulas take a while to load.
        from hastings_sampler.targets.models.design import ready_made

        return ready_made(self.family, table, limits, **dict(self))


class LinearRegression(_Regression):
    """y ~ normal(intercept + X @ beta, sigma)"""

    family: ClassVar = "gaussian"
    example: ClassVar = {
        "X": _EXAMPLE_X,
        "y": [-2.5, -2.1, -0.7, -0.6, 0.9, 0.7, 1.8, 1.6, 3.1, 3.0, 4.6, 5.0],
    }


class LogisticRegression(_Regression):
    """y ~ bernoulli(logit=intercept + X @ beta)"""

    family: ClassVar = "bernoulli"
    example: ClassVar = {"X": _EXAMPLE_X, "y": [0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1]}


class PoissonRegression(_Regression):
    """y ~ poisson(exp(intercept + X @ beta))"""

    family: ClassVar = "poisson"
    example: ClassVar = {"X": _EXAMPLE_X, "y": [0, 1, 1, 2, 1, 3, 2, 4, 5, 4, 8, 11]}
