"""The bytes of blobs, from Redis or else from the archive."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from typing_extensions import Buffer

from hastings_worker.errors import ArchiveGapError, BlobGoneError
from hastings_worker.store.archive import Archive
from hastings_worker.store.blobs import OBJECT_BYTES, Span, spans
from hastings_worker.store.connection import Connection

_OBJECTS_AT_ONCE = 8


class BlobReader:
    def __init__(self, connection: Connection, archive: Archive) -> None:
        self._connection = connection
        self.archive = archive

    def whole(self, reference: str) -> bytes:
        return b"".join(self.fetch(list(spans(reference))))

    def ranges(self, reference: str, ranges: Sequence[range]) -> list[bytes]:
        """Each is clipped at the blob's end."""
        wanted = [list(spans(reference, each.start, each.stop)) for each in ranges]
        parts = iter(self.fetch(list(chain.from_iterable(wanted))))
        return [b"".join(islice(parts, len(each))) for each in wanted]

    def fetch(self, wanted: Sequence[Span]) -> list[Buffer]:
        """Blobs only ever move out of Redis, so asking it first misses none."""
        parts = self._connection.fetch(wanted)
        archived = iter(
            self._from_archive([span for span, part in zip(wanted, parts, strict=True) if not part])
        )
        return [part or next(archived) for part in parts]

    def _places(self, wanted: Sequence[Span]) -> dict[str, list[str]]:
        """Each blob's pack, and its offset in that."""
        names = list({span.blob for span in wanted})
        places = self._connection.call("read", "find_places", names=names)
        if not all(places):
            raise BlobGoneError({name for name, place in zip(names, places, strict=True) if not place})
        return {name: place.decode().split() for name, place in zip(names, places, strict=True)}

    def _from_archive(self, wanted: Sequence[Span]) -> list[Buffer]:
        if not wanted:
            return []
        places, paths, ranges = self._places(wanted), [], defaultdict[str, list[range]](list)
        for span in wanted:
            pack, offset = places[span.blob]
            number, start = divmod(int(offset) + span.start, OBJECT_BYTES)
            paths.append(f"{pack}/{number}")
            ranges[paths[-1]].append(range(start, start + span.length))
        try:
            with ThreadPoolExecutor(_OBJECTS_AT_ONCE) as threads:
                found = (threads.map if len(ranges) > 1 else map)(
                    self.archive.objects.read, ranges, ranges.values()
                )
                parts = dict(zip(ranges, map(iter, found), strict=True))
        except ArchiveGapError:
            self._places(wanted)
            raise
        return [next(parts[path]) for path in paths]
