"""Large values, cut into pieces and sent beside a script instead of through it.

Lua copies and hashes its arguments, which is far slower than SET. So a blob's pieces are set first, under a
fresh name and with an expiry, and the script that accepts them makes them permanent. Nothing points to a
blob that was never accepted, and it soon expires.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field

from hastings_worker.store.keys import key

# Just under an allocator size class: a full MiB and its header would waste a quarter of the next class.
PIECE_BYTES = (1 << 20) - 64
STAGING_SECONDS = 120

# A key, and the first and last byte wanted of it.
Span = tuple[str, int, int]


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


def spans(reference: str, start: int = 0, stop: int | None = None) -> Iterator[Span]:
    """Where bytes `start` to `stop` of a blob are."""
    name, _, size = reference.partition(":")
    stop = int(size) if stop is None else stop
    while start < stop:
        number, offset = divmod(start, PIECE_BYTES)
        length = min(stop - start, PIECE_BYTES - offset)
        yield key("blob", name, number), offset, offset + length - 1
        start += length
