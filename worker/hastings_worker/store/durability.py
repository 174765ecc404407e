"""Waiting until a write would outlast a power cut and a failover."""

import logging
import math
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import redis

from hastings_worker import disk
from hastings_worker.errors import StoreFullError, UnavailableError
from hastings_worker.store.address import is_being_replaced

log = logging.getLogger(__name__)

LOG_FOLDER = "appendonlydir"
# Within the socket's timeout.
_PATIENCE_SECONDS = 4
# A replica that has been silent for longer is no longer waited for.
_LONGEST_LAG = 5
_POLL_SECONDS = 0.05


def sync_log(folder: Path) -> None:
    """Flush the files that Redis appends to. It does so before it replies, except under "everysec"."""
    for path in folder.glob("*.incr.aof"):
        # A rewrite removes a file only when all that it held is safe in another.
        with suppress(FileNotFoundError):
            disk.sync(path)


def _sync_policy(client: redis.Redis) -> str:
    """Hosted services and ACLs often withhold it."""
    with suppress(redis.ResponseError, KeyError):
        return str(client.config_get("appendfsync")["appendfsync"])
    return "unknown"


class Durability:
    def __init__(self, client: redis.Redis, *, wait_for_disk: bool) -> None:
        self._redis = client
        self._wait_for_disk = wait_for_disk

    @cached_property
    def _own_log(self) -> Path | None:
        """The private Redis leaves syncing to us, so that workers' writes never wait for the disk."""
        socket = self._redis.get_connection_kwargs().get("path")
        folder = Path(socket).with_name(LOG_FOLDER) if socket else None
        return folder if folder and folder.is_dir() and _sync_policy(self._redis) == "no" else None

    def confirm(self, client: redis.Redis, *, sync: bool) -> None:
        """`client` has one connection, which made the write: Redis waits only for a connection's own."""
        # Redis acknowledges the write that finds its disk full, and refuses only what follows.
        client.ping()
        sync = sync and self._wait_for_disk
        if self._own_log is None:
            self._confirm_remotely(client, sync)
        elif sync:
            try:
                sync_log(self._own_log)
            except OSError as error:
                raise StoreFullError(f"Redis's log can't be synced to disk: {error.strerror}.") from error

    def _confirm_remotely(self, client: redis.Redis, sync: bool) -> None:
        info = client.info("server", "persistence", "replication")
        if info["role"] != "master":
            raise redis.ReadOnlyError
        replicas = [info[f"slave{n}"] for n in range(info["connected_slaves"]) if f"slave{n}" in info]
        live = sum(replica["state"] == "online" and replica["lag"] <= _LONGEST_LAG for replica in replicas)
        if live and client.wait(live, 1000 * _PATIENCE_SECONDS) < live:
            raise UnavailableError("Redis's replicas did not confirm the change in time. Try again shortly.")
        if is_being_replaced(client):
            raise UnavailableError("Redis is failing over. Try again shortly.")
        must_wait = sync and info["aof_enabled"] and _sync_policy(client) in ("everysec", "unknown")
        if must_wait and not _await_sync(client, info):
            raise UnavailableError(
                "Redis did not sync the change to its disk in time. Try again shortly, or if its appendfsync "
                "is no, set that to always."
            )

    def warn(self, info: dict[str, Any]) -> None:
        """Say at the start what this Redis can't promise."""
        if self._own_log is not None:
            return
        if not info["aof_enabled"]:
            log.warning("This Redis has no append-only file, so a restart of it loses jobs.")
        elif (policy := _sync_policy(self._redis)) == "no":
            log.warning("Under appendfsync no, a power cut can lose jobs. Set it to always.")
        elif policy == "everysec" and self._wait_for_disk:
            log.warning("Under appendfsync everysec, each change waits up to a second. Set it to always.")


def _await_sync(client: redis.Redis, info: dict[str, Any]) -> bool:
    if not str(info["redis_version"]).startswith("7.0."):
        return bool(client.waitaof(1, 0, 1000 * _PATIENCE_SECONDS)[0])
    # There is no WAITAOF yet. Redis starts a sync, unless one is under way, before its first reply in each
    # second. So see the write in the file and no sync pending, and see that again after such a reply.
    deadline, written_in, second = time.monotonic() + _PATIENCE_SECONDS, math.inf, 0
    while time.monotonic() < deadline:
        info = client.info("server", "persistence")
        previous, second = second, info["server_time_usec"] // 10**6
        if not info["aof_buffer_length"] and not info["aof_pending_bio_fsync"]:
            if previous > written_in:
                return True
            written_in = min(written_in, second)
        time.sleep(_POLL_SECONDS)
    return False
