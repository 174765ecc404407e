"""Records as plain named arrays, which is all that a checkpoint holds."""

from dataclasses import Field, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from hastings_sampler.chains.transition import Arrays

Record = TypeVar("Record")


def _kept(kind: Any) -> list[Field[Any]]:
    return [field for field in fields(kind) if not field.metadata.get("rebuilt")]


def pack(record: Any, prefix: str) -> Arrays:
    """For a dataclass whose fields are numbers, arrays with axes, dicts of arrays, or such dataclasses."""
    packed: Arrays = {}
    for field in _kept(record):
        key, value = f"{prefix}/{field.name}", getattr(record, field.name)
        if is_dataclass(value):
            packed |= pack(value, key)
        elif isinstance(value, dict):
            packed |= {f"{key}/{name}": array for name, array in value.items()}
        else:
            packed[key] = np.asarray(value)
    return packed


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(f"{prefix}/"): a for key, a in arrays.items() if key.startswith(f"{prefix}/")}


def restore(kind: type[Record], prefix: str, arrays: Arrays, **rebuilt: Any) -> Record:
    own, values = _under(prefix, arrays), rebuilt
    for field in _kept(kind):
        if (array := own.get(field.name)) is not None:
            values[field.name] = array if array.ndim else array.item()
        elif isinstance(field.type, type) and is_dataclass(field.type):
            values[field.name] = restore(field.type, field.name, own)
        else:
            values[field.name] = _under(field.name, own)
    return kind(**values)


def unpack(kind: type[Record], prefix: str, arrays: Arrays) -> Record | None:
    """None if nothing was packed under the prefix."""
    return restore(kind, prefix, arrays) if _under(prefix, arrays) else None
