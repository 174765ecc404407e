"""Waking the clients that wait for jobs, all through one subscription."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import redis.asyncio

from hastings_worker.settings import Settings
from hastings_worker.store.address import connect_async
from hastings_worker.store.keys import CHANGES_CHANNEL

# A subscription whose peer has vanished is just silent, so silence is tested with a ping.
_SILENCE_SECONDS = 5
_RECONNECT_SECONDS = 0.25


class Watch:
    def __init__(self, endings_only: bool) -> None:
        self._endings_only = endings_only
        self._changed = asyncio.Event()

    def notify(self, ended: bool) -> None:
        if ended or not self._endings_only:
            self._changed.set()

    async def wait(self, seconds: float) -> bool:
        """Whether the job may have changed since the last wait. If so, read it again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        changed = self._changed.is_set()
        self._changed.clear()
        return changed


class Changes:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.require_redis_url()
        self._watches: defaultdict[str, set[Watch]] = defaultdict(set)

    async def __aenter__(self) -> Self:
        self._listener = asyncio.create_task(self._stay_subscribed())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.cancel()
        await asyncio.wait([self._listener])

    @contextmanager
    def watch(self, job_id: str, *, endings_only: bool = False) -> Iterator[Watch]:
        """Enter this before reading the job, so that no change falls between the two."""
        watch = Watch(endings_only)
        self._watches[job_id].add(watch)
        try:
            yield watch
        finally:
            self._watches[job_id].remove(watch)
            if not self._watches[job_id]:
                del self._watches[job_id]

    async def _stay_subscribed(self) -> None:
        async with connect_async(self._url) as client:
            while True:
                with suppress(redis.RedisError, OSError):
                    async with client.pubsub() as pubsub:
                        await pubsub.subscribe(CHANGES_CHANNEL)
                        await self._relay(pubsub)
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _relay(self, pubsub: redis.asyncio.client.PubSub) -> None:
        """Pass messages on, until a ping goes unanswered."""
        pinged = False
        while (message := await pubsub.get_message(timeout=_SILENCE_SECONDS)) or not pinged:
            pinged = message is None
            if message is None:
                await pubsub.ping()
            elif message["type"] == "message":
                job_id, _, change = message["data"].decode().partition(" ")
                for watch in self._watches.get(job_id, ()):
                    watch.notify(ended=change == "ended")
            elif message["type"] == "subscribe":
                # Anything may have happened while there was no subscription.
                for watches in self._watches.values():
                    for watch in watches:
                        watch.notify(ended=True)
