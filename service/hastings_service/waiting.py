"""Holds requests until their job changes. They all share one Redis subscription."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from hastings_worker.store import Changes, Job, Watch

State = TypeVar("State")

SHORTEST_POLL = 0.02
LONGEST_POLL = 0.5


class WaitingRoom:
    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.closed = False
        self._waits: set[asyncio.Timeout] = set()

    async def until(
        self,
        job_id: str,
        read: Callable[[str], Awaitable[Job]],
        ready: Callable[[Job], bool],
        seconds: float,
        *,
        endings_only: bool,
    ) -> Job:
        """The job once it is `ready`, or as it stands when the time is up or the service stops."""
        deadline = time.monotonic() + seconds
        with self.changes.watch(job_id, endings_only=endings_only) as watch:
            while True:
                job = await read(job_id)
                left = deadline - time.monotonic()
                if ready(job) or left <= 0 or self.closed:
                    return job
                await self.pause(watch, left)

    async def poll(
        self, read: Callable[[], Awaitable[State]], ready: Callable[[State], bool], seconds: float
    ) -> State:
        """Like `until`, for what changes too often to read at every change, as a batch does."""
        began = time.monotonic()
        while True:
            state = await read()
            spent = time.monotonic() - began
            if ready(state) or spent >= seconds or self.closed:
                return state
            await asyncio.sleep(min(max(spent / 20, SHORTEST_POLL), LONGEST_POLL, seconds - spent))

    async def pause(self, watch: Watch, seconds: float) -> None:
        """Until the job changes, the time is up or the service stops."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self.closed else None) as wait:
                self._waits.add(wait)
                try:
                    await watch.wait(seconds)
                finally:
                    self._waits.remove(wait)

    def close(self) -> None:
        """Answer everyone now, so that no waiting client holds up a shutdown."""
        self.closed = True
        for wait in self._waits:
            wait.reschedule(0)
