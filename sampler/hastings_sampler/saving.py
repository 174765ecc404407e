"""How work that is cut into slices keeps its state: records as plain named arrays, and those as bytes."""

import io
import json
from dataclasses import Field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from hastings_sampler.rounds import StaleCheckpointError
from hastings_sampler.version import __version__

Arrays = dict[str, NDArray[Any]]
Record = TypeVar("Record")
# As a field's metadata: it is left out, as it is built again from the spec; it holds JSON.
REBUILT, JSON = {"saved": "not"}, {"saved": "as JSON"}


def _kept(kind: Any) -> list[Field[Any]]:
    return [field for field in fields(kind) if field.metadata != REBUILT]


def pack(record: Any, prefix: str) -> Arrays:
    """For a dataclass whose fields are numbers, arrays with axes, dicts of arrays, such records, or None."""
    packed: Arrays = {}
    for field in _kept(record):
        key, value = f"{prefix}/{field.name}", getattr(record, field.name)
        if field.metadata == JSON:
            packed[key] = np.frombuffer(json.dumps(value).encode(), np.uint8)
        elif is_dataclass(value):
            packed |= pack(value, key)
        elif isinstance(value, dict):
            packed |= {f"{key}/{name}": array for name, array in value.items()}
        elif value is not None:
            packed[key] = np.asarray(value)
    return packed


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(f"{prefix}/"): a for key, a in arrays.items() if key.startswith(f"{prefix}/")}


def _value(field: Field[Any], arrays: Arrays) -> Any:
    if field.metadata == JSON:
        return json.loads(arrays[field.name].tobytes())
    if (array := arrays.get(field.name)) is not None:
        return array if array.ndim else array.item()
    kind, *others = get_args(field.type) if isinstance(field.type, UnionType) else [field.type]
    if not (own := _under(field.name, arrays)) and NoneType in others:
        return None
    return restore(kind, field.name, arrays) if isinstance(kind, type) and is_dataclass(kind) else own


def restore(kind: type[Record], prefix: str, arrays: Arrays, **rebuilt: Any) -> Record:
    own = _under(prefix, arrays)
    return kind(**rebuilt | {field.name: _value(field, own) for field in _kept(kind)})


def unpack(kind: type[Record], prefix: str, arrays: Arrays) -> Record | None:
    """None if nothing was packed under the prefix."""
    return restore(kind, prefix, arrays) if _under(prefix, arrays) else None


def to_bytes(arrays: Arrays) -> bytes:
    """Tagged with this release. Single numbers go in the header, as each array costs a file of its own."""
    numbers = {name: np.asarray(array).item() for name, array in arrays.items() if not np.ndim(array)}
    files: dict[str, Any] = {name: array for name, array in arrays.items() if name not in numbers}
    header = np.bytes_(json.dumps({"version": __version__, "numbers": numbers}))
    np.savez(archive := io.BytesIO(), header=header, **files)
    return archive.getvalue()


def from_bytes(saved: bytes) -> Arrays:
    """Raises StaleCheckpointError if another release wrote them."""
    with np.load(io.BytesIO(saved), allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item()) if "header" in arrays else {}
    if header.get("version") != __version__:
        raise StaleCheckpointError
    return arrays | {name: np.asarray(number) for name, number in header["numbers"].items()}
