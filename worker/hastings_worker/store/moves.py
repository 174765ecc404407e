"""Moving the oldest blobs from Redis to the archive.

A slow job stores a tiny block with each slice. Those that follow one another become one on the way, or their
index would fill Redis in the end, and reading them would take a request each.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from hastings_worker.errors import NotFoundError
from hastings_worker.store.archive import Archive, Pack
from hastings_worker.store.blobs import OBJECT_BYTES, NewBlob, size_of, spans
from hastings_worker.store.blocks import join_blocks, parse_entry
from hastings_worker.store.connection import Connection
from hastings_worker.store.records import new_id


@dataclass(frozen=True)
class _Run:
    """Blocks of one shard whose draws follow one another, or any one other blob."""

    # The key that lists them, and its entries. For another blob: none, and its reference.
    index: str
    entries: list[str]

    @property
    def references(self) -> list[str]:
        return [entry.split()[-1] for entry in self.entries]

    def joined(self, data: Sequence[bytes]) -> NewBlob:
        if len(data) == 1:
            return NewBlob(memoryview(data[0]), self.references[0].partition(":")[0])
        draws = [parse_entry(entry)[0] for entry in self.entries]
        return NewBlob(join_blocks(data, draws, outlined=":statistics:" not in self.index))


class Mover:
    def __init__(self, connection: Connection, archive: Archive) -> None:
        self._connection = connection
        self._archive = archive

    def move(self) -> bool:
        """Move one pack if Redis is short. Gives whether to go on."""
        request: dict[str, Any] = {"archive": self._archive.digest, "name": new_id()}
        if self._archive.url is None or not (
            begun := self._connection.call("release", "begin_move", **request)
        ):
            return False
        path, is_first, found = begun
        runs = [_Run(index.decode(), [entry.decode() for entry in entries]) for index, entries in found]
        if runs:
            with suppress(NotFoundError), self._archive.pack(path.decode(), is_first) as pack:
                self._write(pack, runs)
                moved = [vars(run) | {"to": to} for run, to in zip(runs, pack.references, strict=True)]
                self._connection.call("release", "finish_move", path=pack.path, runs=moved)
        return True

    def _write(self, pack: Pack, runs: Sequence[_Run]) -> None:
        references = [reference for run in runs for reference in run.references]
        if len(references) == 1:
            starts = range(0, size_of(references[0]), OBJECT_BYTES)
            pack.write(references, (part for start in starts for part in self._read(references, start)))
            return
        data = self._read(references, 0)
        blobs = [run.joined(list(islice(data, len(run.entries)))) for run in runs]
        pack.write([blob.reference for blob in blobs], [b"".join(blob.data for blob in blobs)])

    def _read(self, references: Sequence[str], start: int) -> Iterator[bytes]:
        """Up to an object's worth of each blob."""
        wanted = [list(spans(reference, start, start + OBJECT_BYTES)) for reference in references]
        if not all(parts := self._connection.fetch([span for each in wanted for span in each])):
            raise NotFoundError("It was deleted or moved meanwhile.")
        rest = iter(parts)
        return (b"".join(islice(rest, len(each))) for each in wanted)
