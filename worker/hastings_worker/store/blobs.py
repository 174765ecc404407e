"""Large values, cut into pieces and sent beside a script instead of through it.

Lua copies and hashes its arguments, which is far slower than SET. So a blob's pieces are set first, under a
fresh name and with an expiry, and the script that accepts them makes them permanent. Nothing points to a
blob that was never accepted, and it soon expires.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hastings_worker.store.keys import key

# Just under an allocator size class: a full MiB and its header would waste a quarter of the next class.
PIECE_BYTES = (1 << 20) - 64
# The most in one object of the archive.
OBJECT_BYTES = 32 * PIECE_BYTES
STAGING_SECONDS = 120
# About the most that is read in one round trip.
TRIP_BYTES = 4 << 20


class Span(NamedTuple):
    """Bytes of a blob that lie in one piece."""

    blob: str
    start: int
    length: int

    def in_redis(self) -> tuple[str, int, int]:
        """The key, and the first and last byte wanted of it."""
        number, offset = divmod(self.start, PIECE_BYTES)
        return key("blob", self.blob, number), offset, offset + self.length - 1


@dataclass(frozen=True)
class NewBlob:
    data: memoryview
    name: str = field(default_factory=lambda: secrets.token_hex(10))

    @property
    def reference(self) -> str:
        """How the store refers to the blob: "name:bytes"."""
        return f"{self.name}:{len(self.data)}"

    def pieces(self) -> Iterator[tuple[str, memoryview]]:
        for number, start in enumerate(range(0, len(self.data), PIECE_BYTES)):
            yield key("blob", self.name, number), self.data[start : start + PIECE_BYTES]


def size_of(reference: str) -> int:
    return int(reference.partition(":")[2])


def spans(reference: str, start: int = 0, stop: int | None = None) -> Iterator[Span]:
    """Bytes `start` to `stop` of a blob, or to its end if that is sooner."""
    name, _, size = reference.partition(":")
    stop = int(size) if stop is None else min(stop, int(size))
    while start < stop:
        length = min(stop - start, PIECE_BYTES - start % PIECE_BYTES)
        yield Span(name, start, length)
        start += length
