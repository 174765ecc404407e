"""The Redis that `hastings serve` runs in its data folder, on a socket that only its user can open."""

import fcntl
import logging
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import quote

from hastings_worker.chores import repeat
from hastings_worker.errors import StartupError
from hastings_worker.settings import ARCHIVE, SOCKET, Settings
from hastings_worker.store.durability import LOG_FOLDER, sync_log
from hastings_worker.store.keys import SHARE_OF_MACHINE_MEMORY, SHARE_OF_REDIS_MEMORY
from hastings_worker.supervision.children import Child, describe_exit
from hastings_worker.supervision.redis_program import find_redis_server

log = logging.getLogger(__name__)

_LOG = "redis.log"
_LONGEST_SOCKET_PATH = 100
# Room for slices and replies in flight, however small the budget.
_SPARE_MEMORY = 256 << 20
# The children of a supervisor that was killed take a moment to follow it.
_LOCK_SECONDS = 3
_SYNC_SECONDS = 1
_TAIL_BYTES = 1 << 16
# Where a container shows its limit, under cgroups 2 and 1.
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def usable_memory(limit_files: Iterable[Path] = _MEMORY_LIMITS) -> int:
    """The machine's bytes, or a container's if it has fewer: past those, Redis would be killed."""
    limits = [path.read_text().strip() for path in limit_files if path.exists()]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([machine, *(int(limit) for limit in limits if limit.isdecimal())])


def redis_options(settings: Settings) -> dict[str, str]:
    """Paths are relative to the data folder."""
    memory = SHARE_OF_MACHINE_MEMORY * usable_memory()
    if settings.storage_bytes is not None:
        memory = min(memory, settings.storage_bytes / SHARE_OF_REDIS_MEMORY + _SPARE_MEMORY)
    return {
        "port": "0",
        "unixsocket": SOCKET,
        "unixsocketperm": "600",
        "logfile": _LOG,
        "maxmemory": str(int(settings.redis_bytes or memory)),
        "maxmemory-policy": "noeviction",
        "save": "",
        "appendonly": "yes",
        # Not "everysec": while a sync is slow, that mode acknowledges writes that are still only in Redis's
        # memory. Under "no" each reaches the kernel before its reply, and we sync the file ourselves.
        "appendfsync": "always" if settings.fsync == "always" else "no",
        "auto-aof-rewrite-min-size": "512mb",
        # Random floats don't compress.
        "rdbcompression": "no",
    }


def redis_command(options: dict[str, str]) -> list[str]:
    return [
        str(find_redis_server()),
        *(word for name, value in options.items() for word in (f"--{name}", value)),
    ]


class PrivateRedis(Child):
    stop_seconds = 60

    def __init__(self, settings: Settings, lock: IO[bytes], socket: Path) -> None:
        # Redis holds the lock too, so that no second one can ever write to its files.
        options = {"cwd": settings.data_dir, "pass_fds": [lock.fileno()]}
        super().__init__("redis", redis_command(redis_options(settings)), os.environ, **options)
        self.url = f"unix://{quote(str(socket))}"
        self.has_answered = False
        self._log = settings.data_dir / _LOG

    def died(self, status: int) -> None:
        if status > 0 and not self.has_answered:
            raise StartupError(f"Redis {describe_exit(status)}. See {self._log}.")
        super().died(status)


@contextmanager
def private_redis(settings: Settings) -> Iterator[PrivateRedis]:
    """Take the data folder, and give the child that runs Redis in it."""
    folder = settings.data_dir.absolute()
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if settings.archive_url is None:
                (folder / ARCHIVE).mkdir(exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("ab"))
        except OSError as error:
            raise StartupError(f"Can't use {folder} as the data folder: {error.strerror}.") from error
        _take(lock, folder)
        _drop_zeros(folder / LOG_FOLDER)
        # Else the first change in a while would wait for all the draws since the last.
        stack.callback(repeat(_SYNC_SECONDS, partial(sync_log, folder / LOG_FOLDER)))
        yield PrivateRedis(settings, lock, stack.enter_context(short_path(folder)) / SOCKET)


def _take(lock: IO[bytes], folder: Path) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise StartupError(
        f"Another `hastings serve` is using {folder}. Stop it, or give this one another --data-dir."
    )


@contextmanager
def short_path(folder: Path) -> Iterator[Path]:
    """A path to the folder that is short enough for a socket in it."""
    if len(os.fsencode(folder / SOCKET)) <= _LONGEST_SOCKET_PATH:
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="hastings-", dir="/tmp") as shortcut:
        link = Path(shortcut, "data")
        link.symlink_to(folder)
        yield link


def _drop_zeros(log_folder: Path) -> None:
    """A power cut can leave the log longer than what reached the disk. Redis copes with a last command that
    is cut short, but not with zeros after it. No whole command ends in one."""
    appended = sorted(log_folder.glob("*.incr.aof"), key=lambda path: int(path.name.split(".")[-3]))
    for path in appended[-1:]:
        with path.open("r+b") as file:
            size = end = file.seek(0, os.SEEK_END)
            tail = b""
            while end and not tail:
                start = file.seek(max(0, end - _TAIL_BYTES))
                tail = file.read(end - start).rstrip(b"\0")
                end = start + len(tail)
            if end < size:
                log.warning(f"Dropping {size - end:,} zeros, which a power cut left at the end of {path}.")
                file.truncate(end)
