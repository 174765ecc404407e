"""The bytes of blobs, from Redis or else from the archive."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from hastings_worker.errors import ArchiveGapError, BlobGoneError
from hastings_worker.store.archive import Archive
from hastings_worker.store.blobs import OBJECT_BYTES, Span, spans
from hastings_worker.store.connection import Connection

# Learning which blobs are archived costs about as much as asking Redis in vain for this many spans.
_FEW_SPANS = 4


class BlobReader:
    def __init__(self, connection: Connection, archive: Archive) -> None:
        self._connection = connection
        self.archive = archive

    def whole(self, reference: str) -> bytes:
        return bytes(self.fetch(list(spans(reference))))

    def ranges(self, reference: str, ranges: Sequence[range]) -> list[bytes]:
        """Each is clipped at the blob's end."""
        wanted = [list(spans(reference, each.start, each.stop)) for each in ranges]
        data = self.fetch(list(chain.from_iterable(wanted)))
        ends = accumulate((sum(span.length for span in each) for each in wanted), initial=0)
        return [bytes(data[start:stop]) for start, stop in pairwise(ends)]

    def fetch(self, wanted: Sequence[Span]) -> memoryview:
        """Their bytes in turn. Blobs only ever move out of Redis, so asking the archive last misses none."""
        ends = list(accumulate((span.length for span in wanted), initial=0))
        data = np.empty(ends[-1], np.uint8).data
        rooms = [(span, data[start:stop]) for span, (start, stop) in zip(wanted, pairwise(ends), strict=True)]
        may_save = self.archive.url is not None and len(wanted) > _FEW_SPANS
        places = self._places({span.blob for span in wanted}) if may_save else {}
        resident, moved = [each for each in rooms if each[0].blob not in places], set()
        parts = self._connection.fetch([span for span, _ in resident])
        for (span, room), part in zip(resident, parts, strict=True):
            if part:
                room[:] = part
            else:
                moved.add(span.blob)
        if moved:
            places |= self._required_places(moved)
        if places:
            self._from_archive([each for each in rooms if each[0].blob in places], places)
        return data

    def _places(self, blobs: Collection[str]) -> dict[str, list[str]]:
        """The pack of each that is archived, and its offset in that."""
        places = self._connection.call("read", "find_places", names=list(blobs))
        return {name: place.decode().split() for name, place in zip(blobs, places, strict=True) if place}

    def _required_places(self, blobs: set[str]) -> dict[str, list[str]]:
        if len(places := self._places(blobs)) < len(blobs):
            raise BlobGoneError(blobs - places.keys())
        return places

    def _from_archive(self, rooms: Sequence[tuple[Span, memoryview]], places: dict[str, list[str]]) -> None:
        wanted = defaultdict[str, list[tuple[int, memoryview]]](list)
        for span, room in rooms:
            pack, offset = places[span.blob]
            number, start = divmod(int(offset) + span.start, OBJECT_BYTES)
            wanted[f"{pack}/{number}"].append((start, room))
        try:
            self.archive.objects.fill(wanted)
        except ArchiveGapError:
            self._required_places(set(places))
            raise
