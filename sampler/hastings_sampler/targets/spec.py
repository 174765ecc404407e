"""The fields of a target, and the checks that need no more than the fields."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from hastings_sampler.data import Data, read_levels
from hastings_sampler.fields import Fields
from hastings_sampler.stan.data import as_read
from hastings_sampler.table import label_of
from hastings_sampler.targets.variables import VariableSpec

_FORMS = ("name", "density", "log_density", "model", "stan", "formula", "function")
_OF_FORMULAS = ("family", "link", "priors", "success")
# A list of lines is joined as it is read.
_LINES: dict[str, Any] = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class TargetSpec(Fields):
    """A `name` with `params`; `variables` with a `density`, `log_density` or `model`; `stan`; `formula`."""

    name: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    variables: Annotated[list[VariableSpec], Field(min_length=1)] | None = None
    stan: str | None = Field(None, json_schema_extra=_LINES)
    data: dict[str, Data] = Field(default_factory=dict)
    dataset: str | None = None
    drop_missing: Annotated[bool | list[str], BeforeValidator(_listed)] = Field(
        False, description="Leave out the rows with a gap in these columns, or in any that the target names."
    )
    levels: dict[str, Annotated[list[str | int], AfterValidator(read_levels)]] = Field(
        default_factory=dict, description="Makes a column a factor with these levels, in this order."
    )
    density: str | None = None
    log_density: str | None = None
    model: str | None = Field(None, json_schema_extra=_LINES)
    formula: str | None = Field(None, description="A regression, such as `y ~ x + (1 | group)`.")
    family: str | None = Field(
        None, description="The distribution of a formula's outcome: gaussian by default."
    )
    link: str | None = Field(None, description="The family's link, if not its usual one.")
    priors: dict[str, str] = Field(default_factory=dict, description="Distributions, by the results' names.")
    success: Annotated[str | bool | float, AfterValidator(label_of)] | None = Field(
        None, description="The level of a bernoulli outcome that counts as 1: by default the second."
    )
    # No JSON value is callable, so code can only be given from Python.
    function: SkipJsonSchema[Callable[..., Any] | None] = None

    @field_validator("data", mode="wrap")
    @classmethod
    def _stan_data(cls, data: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        """A program reads only what it declares, so a fault in any value can wait until then."""
        data = dict(data.items()) if hasattr(data, "columns") else data
        if info.data.get("stan") is None or not isinstance(data, dict):
            return handler(data)
        return {name: as_read(value) for name, value in data.items()}

    @field_validator("model", "stan", mode="before")
    @classmethod
    def _join_lines(cls, model: Any) -> Any:
        if not isinstance(model, list):
            return model
        for number, line in enumerate(model, 1):
            if not isinstance(line, str):
                raise ValueError(f"Line {number} is not a string. A model is a string or a list of them.")
        return "\n".join(model)

    @field_validator("log_density", "density", mode="before")
    @classmethod
    def _text_only(cls, formula: Any) -> Any:
        if callable(formula):
            raise ValueError('This field takes text. Give a Python log density as "function".')
        return formula

    @field_validator("function", mode="before")
    @classmethod
    def _python_only(cls, function: Any) -> Any:
        if function is not None and not callable(function):
            raise ValueError('Only sample() in Python takes a function. Write the formula as "log_density".')
        return function

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        forms = [form for form in _FORMS if getattr(self, form) is not None]
        if len(forms) != 1:
            given = f", not {' and '.join(forms)} together" if forms else ""
            raise ValueError(
                f"A target needs exactly one of name, density, log_density, model, stan and formula{given}."
            )
        if self.name is None and self.params:
            raise ValueError('Only a named target has "params". Give a written one its numbers as "data".')
        if self.name is not None and (self.variables or self.data):
            raise ValueError('A named target takes "params", not "variables" or "data".')
        if self.variables and (own := {"stan": "Stan program", "formula": "formula"}.get(forms[0])):
            raise ValueError(f'A {own} declares its own parameters, so it takes no "variables".')
        for field in (field for field in _OF_FORMULAS if getattr(self, field) and self.formula is None):
            raise ValueError(f'Only a "formula" takes "{field}" here.')
        return self
