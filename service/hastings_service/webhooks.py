"""Telling receivers of jobs' ends, as the Standard Webhooks specification says. Only the API sends."""

import asyncio
import logging
import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Self, cast

import httpx
from standardwebhooks import Webhook

from hastings_sampler.errors import SpecError
from hastings_sampler.version import __version__
from hastings_service import schemas
from hastings_service.replies import to_json
from hastings_service.views import show_time
from hastings_worker.errors import STORE_TROUBLE
from hastings_worker.settings import Settings
from hastings_worker.specs import checked_url
from hastings_worker.store import Store
from hastings_worker.store.webhooks import Delivery

log = logging.getLogger(__name__)

# The pause doubles from a second, so the last attempt comes about 36 hours after the first.
ATTEMPTS = 18
TIMEOUT_SECONDS = 15
# For each owner and origin.
AT_ONCE = 16
_LEASE_SECONDS = TIMEOUT_SECONDS + 5
# Between looks at the store. With no origin listed there is at most what earlier settings left.
_LOOK_SECONDS, _IDLE_SECONDS = 0.2, 60
_GONE = 410


def signed_request(delivery: Delivery, url: httpx.URL) -> httpx.Request:
    job = cast(schemas.EndedJob, delivery.job)
    message = schemas.WebhookMessage(
        type=f"job.{job['status']}", timestamp=show_time(delivery.ended_at), data=job
    )
    body, now = to_json(message), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": f"hastings/{__version__}",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(delivery.secret).sign(delivery.id, now, body.decode()),
    }
    return httpx.Request("POST", url, headers=headers, content=body)


class Sender:
    """Sends while it is entered. Several may share a store."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._webhooks, self._origins = store.webhooks, settings.webhook_origins
        self._attempts: dict[asyncio.Task[None], str] = {}
        self._freed = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._watcher = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [self._watcher, *self._attempts]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    @cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Unlike a client, it follows no redirect, keeps no cookie and logs no URL."""
        return httpx.AsyncHTTPTransport(
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0)
        )

    async def _watch(self) -> None:
        while True:
            self._freed.clear()
            try:
                await self._begin_attempts()
            except STORE_TROUBLE:
                pass
            except Exception:
                log.exception("could not look for webhooks to send")
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS if self._origins else _IDLE_SECONDS):
                    await self._freed.wait()

    async def _begin_attempts(self) -> None:
        busy = Counter(self._attempts.values())
        for delivery in await asyncio.to_thread(self._webhooks.claim, AT_ONCE, busy, _LEASE_SECONDS):
            task = asyncio.create_task(self._attempt(delivery))
            self._attempts[task] = delivery.outbox
            task.add_done_callback(self._free)

    def _free(self, task: asyncio.Task[None]) -> None:
        del self._attempts[task]
        self._freed.set()

    async def _attempt(self, delivery: Delivery) -> None:
        status, error = None, "The service stopped before the receiver answered."
        try:
            status = await self._post(delivery)
            error = "" if 200 <= status < 300 else f"The receiver answered {status}."
        except TimeoutError:
            error = f"The receiver did not answer within {TIMEOUT_SECONDS} seconds."
        except SpecError as refusal:
            error = refusal.problems[0].msg
        except httpx.ConnectError as fault:
            error = f"No connection could be made: {fault}"
        except Exception as fault:
            # Its text may quote whatever answered.
            error = f"The request failed: {type(fault).__name__}."
        finally:
            goes_on = error and status != _GONE and delivery.attempt < ATTEMPTS
            pause = 2 ** (delivery.attempt - 1) * random.uniform(0.8, 1.2) if goes_on else None
            facts = {"job": delivery.job["id"], "attempt": delivery.attempt}
            log.info("webhook failed" if error else "webhook sent", extra=facts | {"cause": error or None})
            with suppress(*STORE_TROUBLE):
                await asyncio.to_thread(self._webhooks.settle, delivery, error or None, pause)

    async def _post(self, delivery: Delivery) -> int:
        """Gives the reply's status. Its body is never read."""
        request = signed_request(delivery, checked_url(delivery.url, self._origins))
        async with asyncio.timeout(TIMEOUT_SECONDS):
            response = await self._transport.handle_async_request(request)
            await response.aclose()
        return response.status_code
