"""Records as plain named arrays, which is all that a checkpoint relative_weights."""

from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from hastings_sampler.chains.transition import Arrays

Record = TypeVar("Record")


def pack(record: Any, prefix: str) -> Arrays:
    """For a dataclass whose fields are numbers, arrays with axes, or dicts of arrays."""
    packed: Arrays = {}
    for field in fields(record):
        key, value = f"{prefix}/{field.name}", getattr(record, field.name)
        if isinstance(value, dict):
            packed |= {f"{key}/{name}": array for name, array in value.items()}
        else:
            packed[key] = np.asarray(value)
    return packed


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(f"{prefix}/"): a for key, a in arrays.items() if key.startswith(f"{prefix}/")}


def unpack(kind: type[Record], prefix: str, arrays: Arrays) -> Record | None:
    """None if nothing was packed under the prefix."""
    own = _under(prefix, arrays)
    if not own:
        return None
    values: dict[str, Any] = {}
    for field in fields(kind):  # type: ignore[arg-type]
        array = own.get(field.name)
        values[field.name] = (
            _under(field.name, own) if array is None else array if array.ndim else array.item()
        )
    return kind(**values)
