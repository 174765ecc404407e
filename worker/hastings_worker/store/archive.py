"""Blobs that Redis has no room for.

A blob keeps its reference wherever it is. The archive has a folder for each holder, which is a job or a
dataset, and in that the packs: the bytes of some blobs in turn, as objects 0, 1, ... of OBJECT_BYTES each.

A pack is noted in Redis, then written, and then accepted by one script, which records where its blobs are and
drops them from Redis. So a blob is always in one place or both. A pack that is never accepted goes to the
trash, as the folder of a deleted holder does, and Redis forgets trash only after it has been removed.
"""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import Buffer

from hastings_worker import errors
from hastings_worker.chores import repeat
from hastings_worker.settings import ARCHIVE, PREFIX, SOCKET, Settings
from hastings_worker.store import keys
from hastings_worker.store.blobs import OBJECT_BYTES, NewBlob
from hastings_worker.store.connection import Connection
from hastings_worker.store.records import new_id

if TYPE_CHECKING:
    from hastings_worker.store.objects import Objects

log = logging.getLogger(__name__)

# New blobs enter Redis until it is this full, which leaves room for jobs to be submitted. Small ones have
# more, as only a move joins them.
_SHARE_FOR_LARGE, _SHARE_FOR_SMALL, _SMALL_BYTES = 0.7, 0.85, 64 << 10
# A blob enters Redis if this many of its size would fit, as others may be on their way.
_WRITERS = 4
# Redis is asked again how much it can spare after a second, or once this share of that has been sent.
_SHARE_SENT_UNASKED = 1 / 64
_RENEWAL_SECONDS = 5
_UNSET = f"Some of the data is in an archive. Set {PREFIX}ARCHIVE_URL to it, for every process."


def _beside(socket: str) -> str | None:
    """A private Redis's archive is in the folder of its socket, so workers need only the Redis URL."""
    folder = Path(socket).parent.resolve() / ARCHIVE
    return folder.as_uri() if Path(socket).name == SOCKET and folder.is_dir() else None


@dataclass
class Pack:
    connection: Connection
    objects: "Objects"
    path: str
    # Whether it is the first of its folder.
    is_first: bool
    references: Sequence[str] = ()
    is_writing: bool = False

    def write(self, references: Sequence[str], parts: Iterable[Buffer]) -> None:
        self.references = references
        for number, part in enumerate(parts):
            # Or a failover could leave an object, and a power cut a folder, that nothing knows of.
            new_folder = self.is_first and not number
            self.connection.commit("renew_pack", access="release", sync=new_folder, path=self.path)
            self.is_writing = True
            self.objects.write(f"{self.path}/{number}", part)
            self.is_writing = False


class Archive:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._call = connection.call
        self.url = settings.archive_url or _beside(connection.redis.get_connection_kwargs().get("path", ""))
        self.digest = keys.digest((self.url or "").rstrip("/"))
        self._unasked_bytes, self._asked_at = 0.0, -math.inf

    @cached_property
    def objects(self) -> "Objects":
        """Most processes never need the library."""
        from hastings_worker.store.objects import Objects

        if self.url is None:
            raise errors.UnavailableError(_UNSET)
        return Objects.at(self.url)

    def check(self) -> None:
        """Refuse to start without an archive that is in use, or with one that refuses us. Trouble that may
        pass, or data that is lost for good, mustn't keep the rest from being served."""
        place = self._call("read", "any_place")
        if self.url is None:
            if place:
                raise errors.StartupError(_UNSET)
            return
        from hastings_worker.store.objects import try_writing

        try:
            try_writing(self.url)
            if place:
                self.objects.read(f"{place.decode().split()[0]}/0", [range(1)])
        except errors.StoreError as error:
            log.error(str(error), extra={"archive": self.url})

    def announce(self) -> None:
        """From now on, only processes that have this archive may change one."""
        # A Redis whose disk is full refuses every write, and can still be read from.
        if self._call("read", "get_announced") != self.digest.encode():
            self._connection.commit("announce_archive", access="release", archive=self.digest)

    @contextmanager
    def placing(
        self, holder: str, blobs: Iterable[NewBlob]
    ) -> Iterator[tuple[list[NewBlob], dict[str, str]]]:
        """Write to the archive those that Redis is too short for. Gives the rest, and the packs of those by
        their references, for a script to accept."""
        staying, packs = [], {}
        with ExitStack() as stack:
            for blob in blobs:
                if self._can_spare(len(blob.data)):
                    staying.append(blob)
                    continue
                path, is_first = self._call(
                    "release", "begin_pack", archive=self.digest, holder=holder, name=blob.name
                )
                pack = stack.enter_context(self.pack(path.decode(), is_first))
                starts = range(0, len(blob.data), OBJECT_BYTES)
                pack.write([blob.reference], (blob.data[start : start + OBJECT_BYTES] for start in starts))
                packs[blob.reference] = pack.path
            yield staying, packs

    def _can_spare(self, size: int) -> bool:
        if self.url is None:
            return True
        self._unasked_bytes -= size
        if self._unasked_bytes >= 0 and time.monotonic() < self._asked_at + 1:
            return True
        limit, used = self._call("read", "get_memory")
        self._unasked_bytes = _SHARE_SENT_UNASKED * (_SHARE_FOR_LARGE * limit - used)
        self._asked_at = time.monotonic()
        share = _SHARE_FOR_SMALL if size < _SMALL_BYTES else _SHARE_FOR_LARGE
        return bool(used + _WRITERS * size <= share * limit)

    @contextmanager
    def pack(self, path: str, is_first: bool) -> Iterator[Pack]:
        """For a body that writes it and then offers it to a script."""
        pack = Pack(self._connection, self.objects, path, is_first)
        try:
            yield pack
        except Exception:
            with suppress(errors.StoreError):
                self._call(
                    "release",
                    "give_up_pack",
                    path=path,
                    references=pack.references,
                    unwritable=pack.is_writing,
                )
            raise

    def empty_trash(self) -> bool:
        """Remove some of what was deleted or never accepted. Gives whether to go on."""
        if self.url is None or not self._call("read", "has_trash"):
            return False
        # Durably, or a power cut could bring back a job whose draws are gone.
        again, paths = self._connection.commit("take_trash", access="release", archive=self.digest)
        for path in map(bytes.decode, paths):
            self.objects.remove(path)
            self._call("release", "forget_trash", path=path, again=again)
        return True

    @contextmanager
    def copying(self, url: str) -> Iterator[None]:
        """Copy to another archive all that a snapshot of Redis needs, if the body takes it."""
        from hastings_worker.store.objects import Objects

        keep_trash = partial(self._call, "release", "keep_trash", name=new_id())
        keep_trash(keep=True)
        stop = repeat(_RENEWAL_SECONDS, keep_trash)
        try:
            yield
            self._copy(Objects.at(url))
            if not keep_trash():
                raise errors.UnavailableError("Redis restarted or was away, so files may have been removed.")
        finally:
            stop()
            with suppress(errors.StoreError):
                keep_trash(keep=False)

    def _copy(self, target: "Objects") -> None:
        *paths, missing = self._call("read", "list_folders")
        for folder in {path.decode().partition("/")[0] for path in chain(*paths)}:
            for path, size in self.objects.sizes(folder).items():
                target.write(path, *self.objects.read(path, [range(size)]))
                missing -= size
        if missing > 0:
            raise errors.ArchiveGapError(
                f"{self.url} lacks some of the data. Is it the service's {PREFIX}ARCHIVE_URL?"
            )

    def after_deletion(self) -> None:
        """Free the room at once if that can be done. Housekeeping sees to the rest."""
        with suppress(errors.StoreError):
            self.empty_trash()
