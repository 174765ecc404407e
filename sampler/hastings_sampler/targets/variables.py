"""The fields of a declared variable."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hastings_sampler.data import read_levels
from hastings_sampler.density.variables import VariableType, check_form
from hastings_sampler.fields import Fields, to_array
from hastings_sampler.limits import MAX_AXES


def _as_list(shape: Any) -> Any:
    return list(shape) if isinstance(shape, list | tuple) else [shape]


def _numbers_or_text(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Expected a number, a list of numbers or an expression, not true or false.")
    if isinstance(value, str):
        return value
    numbers = to_array(value)
    return numbers if np.ndim(numbers) else float(numbers)


def _axis(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return list(read_levels(value))
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer) or value < 0 or value % 1:
        raise ValueError("An axis is a whole number from 0, an expression of the data or a list of names.")
    return int(value)


_Expression = Annotated[
    Any, AfterValidator(_numbers_or_text), Field(json_schema_extra={"type": ["number", "array", "string"]})
]
_Axis = Annotated[
    Any, AfterValidator(_axis), Field(json_schema_extra={"type": ["integer", "array", "string"]})
]
EXPRESSIONS = ("lower", "upper", "offset", "multiplier")


class VariableSpec(Fields):
    """One variable. Bounds are inclusive for integers only.

    An axis of its shape is a length, a column whose levels name the elements, or a list of their names.
    Bounds, offset and multiplier are numbers, lists, or expressions of the data and of earlier variables.
    """

    name: Annotated[str, Field(max_length=200)]
    shape: Annotated[list[_Axis], Field(max_length=MAX_AXES), BeforeValidator(_as_list)] = Field(
        default_factory=list
    )
    type: VariableType = "real"
    lower: _Expression = None
    upper: _Expression = None
    offset: _Expression = None
    multiplier: _Expression = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [field for field in EXPRESSIONS if getattr(self, field) is not None]
        if all(isinstance(length, int) for length in self.shape):
            check_form(self.type, tuple(self.shape), given)
        return self
