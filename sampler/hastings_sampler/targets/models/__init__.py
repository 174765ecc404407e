"""The ready-made models. Each checks its parameters and writes itself out in the language."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from hastings_sampler.density.target import Target
from hastings_sampler.errors import Problem, SpecError
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.models.base import PARAMS, ReadyMade
from hastings_sampler.targets.models.mixture import NormalMixture
from hastings_sampler.targets.models.regression import LinearRegression, LogisticRegression, PoissonRegression
from hastings_sampler.targets.models.shapes import Banana, Funnel

MODELS: dict[str, type[ReadyMade]] = {
    "linear_regression": LinearRegression,
    "logistic_regression": LogisticRegression,
    "poisson_regression": PoissonRegression,
    "normal_mixture": NormalMixture,
    "banana": Banana,
    "funnel": Funnel,
}


def model_target(name: str, params: Mapping[str, Any], table: Table | None, limits: Limits) -> Target:
    try:
        model = MODELS[name].model_validate(params)
    except ValidationError as error:
        problems = [_problem(each) for each in error.errors(include_input=False)]
        raise SpecError(*problems[:10]) from None
    return model.build(table, limits)


def _problem(error: Mapping[str, Any]) -> Problem:
    field = (error["ctx"]["field"],) if error["type"] == "unknown_field" else ()
    return Problem((*PARAMS, *error["loc"], *field), error["msg"].removeprefix("Value error, "))


def model_catalogue() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "signature": f"{name}({', '.join(model.model_fields)})",
            "parameters": [
                {
                    "name": key,
                    "default": None if field.is_required() else field.default,
                    "description": field.description,
                }
                for key, field in model.model_fields.items()
            ],
            "formula": inspect.getdoc(model),
            "spec": {"target": {"name": name, "params": model.example}},
        }
        for name, model in MODELS.items()
    ]
