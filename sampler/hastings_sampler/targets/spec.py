"""The fields of a target, and the checks that need no more than the fields."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from hastings_sampler.fields import Fields, Numbers
from hastings_sampler.targets.variables import VariableSpec

_FORMS = ("name", "density", "log_density", "model", "function")


class TargetSpec(Fields):
    """A `name` with its `params`, or `variables` with one of `density`, `log_density` and `model`."""

    name: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    variables: Annotated[list[VariableSpec], Field(min_length=1)] | None = None
    data: dict[str, Numbers] = Field(default_factory=dict)
    dataset: str | None = None
    density: str | None = None
    log_density: str | None = None
    # Lines are joined as they are read.
    model: str | None = Field(None, json_schema_extra={"anyOf": [{"type": "string"}, {"type": "array"}]})
    # No JSON value is callable, so code can only be given from Python.
    function: SkipJsonSchema[Callable[..., Any] | None] = None

    @field_validator("model", mode="before")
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
            raise ValueError(f"A target needs exactly one of name, density, log_density and model{given}.")
        if self.name is None and self.params:
            raise ValueError('Only a named target has "params". Give a written one its numbers as "data".')
        if self.name is not None and (self.variables or self.data):
            raise ValueError('A named target takes "params", not "variables" or "data".')
        return self
