"""The one way into Redis: run an operation of the Lua program, or fetch the bytes of blobs.

Nothing is retried here, because a write whose reply was lost may have happened.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import redis
from pydantic_core import to_json

from hastings_sampler.rounds import STATISTICS
from hastings_worker import errors
from hastings_worker.store import keys
from hastings_worker.store.blobs import OBJECT_BYTES, PIECE_BYTES, STAGING_SECONDS, TRIP_BYTES, NewBlob, Span
from hastings_worker.store.durability import Durability
from hastings_worker.store.slices import LONGEST_QUEUE, SliceQueue

# Redis refuses a "write" before it starts when memory is full, so none is ever half done. A "release" frees
# or hands back something, and runs even then.
Access = Literal["read", "write", "release"]

_FLAGS = {"read": " flags=no-writes", "write": "", "release": " flags=allow-oom"}
_LUA_FILES = (
    "common",
    "budget",
    "storage",
    "queue",
    "webhooks",
    "lifecycle",
    "jobs",
    "datasets",
    "expiry",
    "archive",
    "migration",
    "tasks",
    "turns",
    "views",
)
_LUA_CONSTANTS = {
    "FORMAT_VERSION": keys.FORMAT_VERSION,
    "PREFIX": keys.PREFIX,
    "CHANGES_CHANNEL": keys.CHANGES_CHANNEL,
    "PIECE_BYTES": PIECE_BYTES,
    "OBJECT_BYTES": OBJECT_BYTES,
    "STAGING_SECONDS": STAGING_SECONDS,
    "RECORD_OVERHEAD": keys.RECORD_OVERHEAD,
    "SHARE_OF_REDIS_MEMORY": keys.SHARE_OF_REDIS_MEMORY,
    "SHARE_OF_MACHINE_MEMORY": keys.SHARE_OF_MACHINE_MEMORY,
    "STATISTICS": len(STATISTICS),
}
# The Lua program refuses with one of these words before its message.
_REFUSALS: dict[str, type[errors.StoreError]] = {
    "MISSING": errors.NotFoundError,
    "CONFLICT": errors.ConflictError,
    "REUSED": errors.IdempotencyError,
    "LIMIT": errors.LimitError,
    "CROWDED": errors.QueueFullError,
    "FULL": errors.StoreFullError,
    "LAPSED": errors.UnavailableError,
    "FORMAT": errors.FormatError,
    "FENCED": errors.LeaseLostError,
}
_OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.MasterDownError)


@cache
def _script(access: Access) -> tuple[str, str]:
    """The program's source under these flags, and the SHA-1 that Redis knows it by."""
    folder = files(__package__) / "lua"
    source = "\n".join(
        [
            f"#!lua{_FLAGS[access]}",
            *(f"local {name} = {value!r}" for name, value in _LUA_CONSTANTS.items()),
            *((folder / f"{name}.lua").read_text() for name in _LUA_FILES),
            "return dispatch()",
        ]
    )
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def scripted_commands() -> set[str]:
    return set(re.findall(r"call\('([A-Z]+)'", _script("write")[0]))


def translate(error: redis.RedisError) -> errors.StoreError | None:
    word, _, message = str(error).partition(" ")
    if word in _REFUSALS:
        return _REFUSALS[word](message.partition(" script: ")[0])
    if isinstance(error, redis.OutOfMemoryError):
        return errors.StoreFullError("Redis's memory is full. Delete jobs or datasets, or give it more.")
    if "MISCONF" in str(error):
        return errors.StoreFullError(
            "Redis can't write to its disk, which may be full. Free some space on it."
        )
    if isinstance(error, redis.AuthenticationError):
        return errors.UnavailableError("Redis refused the user name or password in its URL.")
    if isinstance(error, redis.exceptions.NoPermissionError):
        return errors.UnavailableError("The Redis user lacks a permission. A restart of Hastings names it.")
    if "NOREPLICAS" in str(error):
        return errors.UnavailableError("Redis refuses writes until it has more replicas. Try again shortly.")
    if isinstance(error, _OUTAGES) or re.search(r"\b(BUSY|UNBLOCKED|replica instances)\b", str(error)):
        return errors.UnavailableError("Redis is not answering. Try again shortly.")
    return None


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        if (translation := translate(error)) is None:
            raise
        raise translation from error


def as_fields(reply: Sequence[bytes]) -> dict[str, str]:
    """A flat reply of names and values, as a mapping."""
    return {name.decode(): value.decode() for name, value in zip(reply[::2], reply[1::2], strict=True)}


def without_none(values: Mapping[str, object]) -> dict[str, object]:
    """Lua takes JSON's null for true, so what is absent is left out."""
    return {name: value for name, value in values.items() if value is not None}


def _run(
    client: redis.Redis,
    access: Access,
    operation: str,
    request: Mapping[str, object],
    texts: Sequence[bytes],
    staging: redis.client.Pipeline | None = None,
) -> Any:
    """The operation's reply, and how many tasks waited before it and after."""
    arguments = (0, operation, to_json(without_none(request)), *texts)
    source, sha = _script(access)
    try:
        if staging is None:
            return client.execute_command("EVALSHA", sha, *arguments)
        reply = staging.execute_command("EVALSHA", sha, *arguments).execute(raise_on_error=False)[-1]
        if isinstance(reply, Exception):
            raise reply
        return reply
    except redis.exceptions.NoScriptError:
        return client.execute_command("EVAL", source, *arguments)


class Connection:
    def __init__(self, client: redis.Redis, *, wait_for_disk: bool) -> None:
        self.redis = client
        self.queue = SliceQueue(client)
        self.durability = Durability(client, wait_for_disk=wait_for_disk)

    def call(
        self,
        access: Access,
        operation: str,
        *,
        texts: Sequence[bytes] = (),
        blobs: Sequence[NewBlob] = (),
        **request: object,
    ) -> Any:
        """Run an operation in one round trip. It gets `request` as a table and `texts` as they are."""
        staging = self._staging(blobs) if blobs else None
        with self._guarded(blobs):
            reply, waited, waiting = _run(self.redis, access, operation, request, texts, staging)
        if waiting > waited or waited > waiting >= LONGEST_QUEUE:
            self.level_queue(waiting)
        return reply

    def commit(
        self,
        operation: str,
        *,
        access: Access = "write",
        sync: bool = True,
        texts: Sequence[bytes] = (),
        blobs: Sequence[NewBlob] = (),
        **request: object,
    ) -> Any:
        """Like `call`, for a change that will be acknowledged: return once it, and every write before it, is
        on the replicas and, with `sync`, on the disk."""
        with self._guarded(), self.redis.client() as client:
            with self._guarded(blobs):
                # A pipeline has a connection of its own, so here the blobs go ahead of the script.
                self._staging(blobs).execute(raise_on_error=False)
                reply, waited, waiting = _run(client, access, operation, request | {"kept": True}, texts)
            # Workers start while the disk is waited for.
            if waiting != waited:
                self.level_queue(waiting, trim=waiting < waited)
            self.durability.confirm(client, sync=sync)
        return reply

    def level_queue(self, waiting: int | None = None, *, trim: bool = False) -> None:
        """Give RQ a job for each waiting task. If Redis refuses, a later sweep does it."""
        with suppress(*errors.STORE_TROUBLE), self._guarded():
            if waiting is None:
                waiting = int(self.redis.hget(keys.key("totals"), "queued_slices") or 0)
            if trim and self.queue.trim(waiting):
                self.level_queue()
            else:
                self.queue.fill(waiting)

    @contextmanager
    def _guarded(self, blobs: Sequence[NewBlob] = ()) -> Iterator[None]:
        try:
            with translated_errors():
                yield
        except errors.UnavailableError:
            # After a failover, only new connections reach the new primary.
            self.redis.connection_pool.disconnect(inuse_connections=False)
            raise
        except errors.StoreError:
            if blobs:
                self._unstage(blobs)
            raise

    def _staging(self, blobs: Sequence[NewBlob]) -> redis.client.Pipeline:
        pipeline = self.redis.pipeline(transaction=False)
        for blob in blobs:
            for name, piece in blob.pieces():
                pipeline.execute_command("SET", name, piece, "EX", STAGING_SECONDS)
        return pipeline

    def _unstage(self, blobs: Sequence[NewBlob]) -> None:
        with suppress(redis.RedisError):
            self.redis.unlink(*(name for blob in blobs for name, _ in blob.pieces()))

    def fetch(self, spans: Sequence[Span]) -> list[bytes]:
        """The bytes of each span, or none if it is not in Redis. Replies take Redis's memory until they are
        read, so each round trip is of bounded size."""
        pipeline, parts, size = self.redis.pipeline(transaction=False), list[bytes](), 0
        with translated_errors():
            for span in spans:
                pipeline.execute_command("GETRANGE", *span.in_redis())
                if (size := size + span.length) >= TRIP_BYTES:
                    parts, size = parts + pipeline.execute(), 0
            return parts + pipeline.execute()
