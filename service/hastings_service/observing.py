"""What an operator sees of each request: Prometheus counts and a structured log line."""

import logging
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger("hastings.http")

_SECONDS = (0.001, 0.005, 0.02, 0.1, 0.5, 2, 10, 60)
_METHODS = frozenset({"GET", "HEAD", "POST", "DELETE", "OPTIONS"})
# Path parameters, by the names that workers log them under.
_IDS = {"job_id": "job", "batch_id": "batch", "dataset_id": "dataset"}


class RequestMetrics:
    """This process's own figures. Labels come from fixed sets, so no client can multiply them."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter(
            "hastings_http_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self.seconds = Histogram(
            "hastings_http_request_seconds",
            "Time to answer, waiting included.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        self.open = Gauge("hastings_http_open_requests", "Requests being answered.", registry=self.registry)


class Observer:
    """ASGI middleware that counts, times and logs requests. It never records a header or a query."""

    def __init__(self, app: ASGIApp, metrics: RequestMetrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status = 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        began = time.perf_counter()
        try:
            with self._metrics.open.track_inprogress():
                await self._app(scope, receive, note_status)
        finally:
            self._record(scope, status, time.perf_counter() - began)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.seconds.labels(method, route).observe(seconds)
        # Clients read far more often than they change anything.
        level = logging.DEBUG if method == "GET" and status < 400 else logging.INFO
        if logger.isEnabledFor(level):
            fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            ids = {_IDS[name]: value for name, value in scope.get("path_params", {}).items() if name in _IDS}
            logger.log(level, "request", extra=fields | ids)
