"""The base class and field types of every part of a spec."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from hastings_sampler.errors import Location, refuse, suggest
from hastings_sampler.graph import Array


class Fields(BaseModel):
    """Strict, so that "3" and true are never numbers, and closed, so that a misspelt field is refused."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in cls.model_fields:
                hint = suggest(str(name), cls.model_fields)
                context = {"field": str(name)[:100], "hint": hint}
                raise PydanticCustomError("unknown_field", "There is no field '{field}'.{hint}", context)
        # Generated clients send null for what they leave out.
        return {n: v for n, v in given.items() if v is not None or cls.model_fields[n].is_required()}


def _whole(value: Any) -> Any:
    is_whole = isinstance(value, np.integer) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else value


def to_array(value: Any) -> Array:
    """A number, or rectangular nested lists of numbers, as floats. Raises ValueError, naming the cause."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("The lists are not rectangular: every row needs the same length.") from None
    if array.dtype.kind not in "iufb":
        for position, element in np.ndenumerate(np.asarray(value, dtype=object)):
            if not isinstance(element, int | float) or abs(element) > 1e308:
                where = f" at {list(position)}" if position else ""
                shown = "null" if element is None else repr(element)[:40]
                raise ValueError(f"Expected a number{where}, not {shown}.")
    array = array.astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError("Every number must be finite.")
    return array


def read_array(value: Any, loc: Location) -> Array:
    """`to_array`, which raises SpecError at `loc`."""
    try:
        return to_array(value)
    except ValueError as error:
        raise refuse(loc, str(error)) from None


# An integer, which JSON may write as 1e3.
Whole = Annotated[int, BeforeValidator(_whole)]
# Once validated, a float array of any number of axes.
Numbers = Annotated[Any, AfterValidator(to_array), Field(json_schema_extra={"type": ["number", "array"]})]
