"""Who may use the service: API keys, the rate of requests, and the checks on Host and Origin."""

import math
import time
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from hastings_service.problems import ProblemError
from hastings_worker.api_keys import LOCAL_OWNER, ApiKey, fingerprint
from hastings_worker.settings import is_loopback


class Keyring:
    """Turns a key into its owner."""

    def __init__(self, keys: Collection[ApiKey]) -> None:
        self._owners = {fingerprint(key.secret): key.owner for key in keys}

    def owner_of(self, key: str | None) -> str:
        if not self._owners:
            return LOCAL_OWNER
        if key is None:
            raise _unauthorized("This service needs an API key. Send the header 'Authorization: Bearer KEY'.")
        # The time that this takes can tell only of fingerprints, which don't lead back to keys.
        if (owner := self._owners.get(fingerprint(key))) is None:
            raise _unauthorized("The API key is not one of this service's.")
        return owner


def _unauthorized(detail: str) -> ProblemError:
    return ProblemError(401, "unauthorized", detail, headers={"WWW-Authenticate": "Bearer"})


class RateLimiter:
    """A token bucket for each owner, which holds one second's requests. A rate of 0 is no limit."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate = per_second
        self._burst = max(per_second, 1)
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}

    def admit(self, owner: str) -> None:
        if not self._rate:
            return
        now = self._clock()
        tokens, then = self._buckets.get(owner, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._rate)
        if tokens < 1:
            raise ProblemError(
                429,
                "rate_limited",
                f"The limit is {self._rate:g} requests a second. Use wait= or events instead of polling.",
                headers={"Retry-After": str(math.ceil((1 - tokens) / self._rate))},
            )
        self._buckets[owner] = (tokens - 1, now)


class SiteGuard:
    """ASGI middleware that keeps other sites' pages out.

    A page can reach a local service by its address, which `Origin` shows, or by pointing a name of its own
    at that address, which only `Host` shows. `hosts` is None where keys make the second check needless.
    """

    def __init__(self, app: ASGIApp, *, hosts: Collection[str] | None, origins: Collection[str]) -> None:
        self._app = app
        self._hosts = None if hosts is None else {_host_name(host) for host in hosts}
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal.reply() if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> ProblemError | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._hosts is not None and not (is_loopback(name := _host_name(host)) or name in self._hosts):
            detail = f"This service doesn't answer to {host!r}. Add the name to HASTINGS_ALLOWED_HOSTS."
            return ProblemError(403, "forbidden_host", detail)
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *self._origins):
            detail = f"Pages from {origin!r} may not use this service. Add it to HASTINGS_CORS_ORIGINS."
            return ProblemError(403, "forbidden_origin", detail)
        return None


def _host_name(host: str) -> str:
    """The name in a Host header, without its port or brackets."""
    try:
        return urlsplit(f"//{host}").hostname or host
    except ValueError:
        return host
