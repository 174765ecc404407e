"""Values in Thrift's compact protocol, in which Parquet describes its pages and files."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12


class Value(NamedTuple):
    type: int
    encoded: bytes


def _varint(number: int) -> bytes:
    """Seven bits to a byte, lowest first, with the top bit set in all but the last."""
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def i32(count: int) -> Value:
    return Value(_I32, _varint(2 * count))


def i64(count: int) -> Value:
    return Value(_I64, _varint(2 * count))


def binary(content: bytes) -> Value:
    return Value(_BINARY, _varint(len(content)) + content)


def listed(items: Sequence[Value]) -> Value:
    kind, count = items[0].type if items else _STRUCT, len(items)
    head = bytes([count << 4 | kind]) if count < 15 else bytes([15 << 4 | kind]) + _varint(count)
    return Value(_LIST, b"".join([head, *(item.encoded for item in items)]))


def struct(fields: Mapping[int, Value]) -> Value:
    """By their numbers, which ascend in steps of at most 15."""
    parts, last = [], 0
    for number, field in fields.items():
        parts += [bytes([number - last << 4 | field.type]), field.encoded]
        last = number
    return Value(_STRUCT, b"".join([*parts, b"\0"]))
