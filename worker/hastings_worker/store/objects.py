"""The archive's place: a folder or an S3 bucket, as objects that are written whole and read by ranges."""

import logging
import os
import re
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import FileIO
from pathlib import Path
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, S3Store
from typing_extensions import Buffer

from hastings_worker import disk, errors

log = logging.getLogger(__name__)

# Paths come from Redis, and whoever can write to that mustn't reach other files.
_PATH = re.compile(r"[\w-]+(/[\w-]+)*", re.ASCII)
_DENIALS = PermissionDeniedError, UnauthenticatedError, PermissionError
# In a bucket, ranges that lie closer than this are read as one.
_GAP_BYTES = 256 << 10
_OBJECTS_AT_ONCE = 8

# Where each part of an object starts, and the memory that is to hold it.
Rooms = Sequence[tuple[int, memoryview]]


class Objects(ABC):
    def __init__(self, store: LocalStore | S3Store) -> None:
        self._store = store

    @staticmethod
    def at(url: str) -> "Objects":
        parts = urlsplit(url)
        with _translated():
            return Folder(Path(unquote(parts.path))) if parts.scheme == "file" else Bucket(url)

    def write(self, path: str, data: Buffer) -> None:
        """It is durable when this returns."""
        with _translated():
            # The parts of an upload in several would be left behind by a kill.
            obstore.put(self._store, _checked(path), data, use_multipart=False)
            self._sync(path)

    def read(self, path: str, ranges: Sequence[range]) -> list[Buffer]:
        rooms = [memoryview(bytearray(len(each))) for each in ranges]
        self.fill({path: [(each.start, room) for each, room in zip(ranges, rooms, strict=True)]})
        return list(rooms)

    def fill(self, wanted: Mapping[str, Rooms]) -> None:
        with _translated(reading=True):
            self._fill({_checked(path): rooms for path, rooms in wanted.items()})

    def sizes(self, folder: str) -> dict[str, int]:
        """Of the objects under a path."""
        with _translated():
            return {
                each["path"]: each["size"]
                for page in obstore.list(self._store, _checked(folder))
                for each in page
            }

    def remove(self, folder: str) -> None:
        """All that is under a path."""
        with _translated():
            self._remove(_checked(folder))

    def free_bytes(self) -> int | None:
        return None

    @abstractmethod
    def _fill(self, wanted: Mapping[str, Rooms]) -> None: ...

    @abstractmethod
    def _sync(self, path: str) -> None: ...

    @abstractmethod
    def _remove(self, folder: str) -> None: ...


class Folder(Objects):
    def __init__(self, root: Path) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(LocalStore(root))
        self._root = root

    def free_bytes(self) -> int:
        with _translated():
            return shutil.disk_usage(self._root).free

    def _fill(self, wanted: Mapping[str, Rooms]) -> None:
        """The disk is first told of all the parts, and of as much again after each, where readers go next."""
        if hasattr(os, "posix_fadvise"):
            for path, rooms in wanted.items():
                with self._open(path) as file:
                    for start, room in rooms:
                        os.posix_fadvise(file.fileno(), start, 2 * len(room), os.POSIX_FADV_WILLNEED)
        for path, rooms in wanted.items():
            with self._open(path) as file:
                if any(os.preadv(file.fileno(), [room], start) < len(room) for start, room in rooms):
                    raise FileNotFoundError(f"{path} is cut short")

    def _open(self, path: str) -> FileIO:
        """A `Path` costs more to make than a cached part does to read."""
        return FileIO(f"{self._root}/{path}")

    def _sync(self, path: str) -> None:
        for each in (Path(path), *Path(path).parents):
            disk.sync(self._root / each)

    def _remove(self, folder: str) -> None:
        """A listing would leave out the temporary file of a write that was killed."""
        while (self._root / folder).exists():
            with suppress(FileNotFoundError):
                shutil.rmtree(self._root / folder)
        with suppress(FileNotFoundError):
            disk.sync((self._root / folder).parent)


class Bucket(Objects):
    def __init__(self, url: str) -> None:
        """The AWS_* variables give the credentials, the region and any other endpoint."""
        super().__init__(
            S3Store.from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)})
        )

    def _fill(self, wanted: Mapping[str, Rooms]) -> None:
        with ThreadPoolExecutor(_OBJECTS_AT_ONCE) as threads:
            list((threads.map if len(wanted) > 1 else map)(self._fill_from, wanted, wanted.values()))

    def _fill_from(self, path: str, rooms: Rooms) -> None:
        starts, lengths = [start for start, _ in rooms], [len(room) for _, room in rooms]
        parts = obstore.get_ranges(self._store, path, starts=starts, lengths=lengths, coalesce=_GAP_BYTES)
        if list(map(len, parts)) != lengths:
            raise FileNotFoundError(f"{path} is cut short")
        for (_, room), part in zip(rooms, parts, strict=True):
            room[:] = memoryview(part)

    def _sync(self, path: str) -> None:
        """S3 answers once the object is durable."""

    def _remove(self, folder: str) -> None:
        if paths := list(self.sizes(folder)):
            obstore.delete(self._store, paths)


def try_writing(url: str) -> None:
    """Raises StartupError if waiting won't help."""
    try:
        objects, folder = Objects.at(url), secrets.token_hex(10)
        objects.write(f"{folder}/0", b"0")
        objects.remove(folder)
    except errors.UnavailableError as error:
        if isinstance(error.__cause__, (OSError, *_DENIALS)):
            raise errors.StartupError(f"Can't use the archive {url}: {_cause(error.__cause__)}") from error
        raise


def _cause(error: BaseException) -> str:
    return str(error).partition("\n\nDebug source")[0]


def _checked(path: str) -> str:
    if not _PATH.fullmatch(path):
        raise errors.FormatError(
            f"Redis names {path!r} as a place in the archive, which Hastings never writes."
        )
    return path


@contextmanager
def _translated(*, reading: bool = False) -> Iterator[None]:
    """Users are told the kind of trouble, and only the log the addresses."""
    try:
        yield
    except (BaseError, OSError) as error:
        if reading and (isinstance(error, FileNotFoundError) or "InvalidRange" in str(error)):
            raise errors.ArchiveGapError(
                "The archive lacks data that was moved to it. Every process needs the same "
                "HASTINGS_ARCHIVE_URL, and a folder must be one that all hosts share."
            ) from error
        log.warning("the archive failed", extra={"cause": _cause(error)})
        if "No space left" in str(error):
            raise errors.StoreFullError("The archive's disk is full. Free some space on it.") from error
        if isinstance(error, _DENIALS):
            raise errors.UnavailableError("The archive refuses the service's credentials.") from error
        raise errors.UnavailableError("The archive is not answering. Try again shortly.") from error
