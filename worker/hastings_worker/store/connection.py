"""The one way into Redis: run an operation of the Lua program, or fetch the bytes of blobs.

Nothing is retried here, because a write whose reply was lost may have happened.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import redis
from pydantic_core import to_json
from rq import Queue

from hastings_sampler.rounds import STATISTICS
from hastings_worker import errors
from hastings_worker.store import keys
from hastings_worker.store.blobs import PIECE_BYTES, STAGING_SECONDS, NewBlob, Span

# Redis refuses a "write" before it starts when memory is full, so none is ever half done. A "release" frees
# or hands back something, and runs even then.
Access = Literal["read", "write", "release"]

_FLAGS = {"read": " flags=no-writes", "write": "", "release": " flags=allow-oom"}
_LUA_FILES = ("common", "storage", "queue", "lifecycle", "jobs", "datasets", "tasks", "views")
_LUA_CONSTANTS = {
    "FORMAT_VERSION": keys.FORMAT_VERSION,
    "PREFIX": keys.PREFIX,
    "CHANGES_CHANNEL": keys.CHANGES_CHANNEL,
    "RQ_QUEUE": Queue.redis_queue_namespace_prefix + keys.RQ_QUEUE,
    "RQ_TICKET": keys.RQ_TICKET,
    "PIECE_BYTES": PIECE_BYTES,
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
    "FORMAT": errors.FormatError,
    "FENCED": errors.LeaseLostError,
}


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


def _translate(error: redis.RedisError) -> errors.StoreError | None:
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
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError) or word == "BUSY":
        return errors.UnavailableError("Redis is not answering. Try again shortly.")
    return None


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        if (translation := _translate(error)) is None:
            raise
        raise translation from error


def as_fields(reply: Sequence[bytes]) -> dict[str, str]:
    """A flat reply of names and values, as a mapping."""
    return {name.decode(): value.decode() for name, value in zip(reply[::2], reply[1::2], strict=True)}


def without_none(values: Mapping[str, object]) -> dict[str, object]:
    """Lua takes JSON's null for true, so what is absent is left out."""
    return {name: value for name, value in values.items() if value is not None}


class Connection:
    def __init__(self, url: str) -> None:
        self.redis = redis.Redis.from_url(url, protocol=2, max_connections=1024, socket_read_size=1 << 18)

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
        arguments = (0, operation, to_json(without_none(request)), *texts)
        source, sha = _script(access)
        try:
            with translated_errors():
                try:
                    return self._send_with(blobs, "EVALSHA", sha, *arguments)
                except redis.exceptions.NoScriptError:
                    return self._send_with((), "EVAL", source, *arguments)
        except errors.StoreError as error:
            if blobs and not isinstance(error, errors.UnavailableError):
                self._unstage(blobs)
            raise

    def commit(self, operation: str, **request: Any) -> Any:
        """A client's write. Redis acknowledges the write that finds its disk full, and refuses only what
        follows, so a ping is what shows that this one reached the disk."""
        reply = self.call("write", operation, **request)
        with translated_errors():
            self.redis.ping()
        return reply

    def _send_with(self, blobs: Sequence[NewBlob], *command: object) -> Any:
        if not blobs:
            return self.redis.execute_command(*command)
        pipeline = self.redis.pipeline(transaction=False)
        for blob in blobs:
            for name, piece in blob.pieces():
                pipeline.execute_command("SET", name, piece, "EX", STAGING_SECONDS)
        pipeline.execute_command(*command)
        reply = pipeline.execute(raise_on_error=False)[-1]
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _unstage(self, blobs: Sequence[NewBlob]) -> None:
        with suppress(redis.RedisError):
            self.redis.unlink(*(name for blob in blobs for name, _ in blob.pieces()))

    def fetch(self, spans: Sequence[Span]) -> list[bytes]:
        """The bytes of each span, in one round trip."""
        pipeline = self.redis.pipeline(transaction=False)
        for span in spans:
            pipeline.execute_command("GETRANGE", *span)
        with translated_errors():
            parts: list[bytes] = pipeline.execute()
        if not all(parts):
            raise errors.NotFoundError("It was deleted while it was being read.")
        return parts
