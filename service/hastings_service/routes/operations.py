"""What operators ask: is it alive, is it ready, how full is it, and the figures for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hastings_service import schemas
from hastings_service.dependencies import Caller, Service
from hastings_service.problems import ProblemError, problem_responses
from hastings_service.replies import JsonReply
from hastings_worker.errors import StoreError
from hastings_worker.store import Store

router = APIRouter(tags=["operations"], responses=problem_responses())


@router.get("/healthz", response_model=schemas.Alive)
async def check_alive() -> Response:
    """Answers while this process runs, whatever the state of Redis."""
    return JsonReply(schemas.Alive(status="ok"))


@router.get("/readyz", response_model=schemas.Ready)
def check_ready(service: Service) -> Response:
    """200 if Redis and at least one worker can be reached, else 503."""
    workers = service.store.health().workers
    if not workers:
        raise ProblemError(503, "no_worker", "No worker is up, so jobs wait.", headers={"Retry-After": "1"})
    return JsonReply(schemas.Ready(status="ok", workers=workers))


@router.get("/v1/usage", response_model=schemas.Usage)
def get_usage(caller: Caller) -> Response:
    """Storage used and left, your jobs by status, and every limit."""
    usage = caller.store.usage(caller.owner)
    storage = schemas.Storage(
        budget_bytes=usage.budget_bytes,
        used_bytes=usage.reserved_bytes,
        available_bytes=usage.free_bytes,
        own_bytes=usage.own_bytes,
        quota_bytes=usage.quota_bytes,
        archived_bytes=usage.archived_bytes,
    )
    limits = caller.settings.stated_limits()
    return JsonReply(
        schemas.Usage(
            owner=caller.owner, storage=storage, jobs=usage.jobs, datasets=usage.datasets, limits=limits
        )
    )


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(caller: Caller) -> Response:
    """Prometheus text: this process's requests, and the jobs, workers and storage of the whole service."""
    text = generate_latest(caller.service.metrics.registry) + generate_latest(_StoreCollector(caller.store))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _StoreCollector(Collector):
    store: Store

    def collect(self) -> Iterator[Metric]:
        try:
            metrics = self.store.metrics()
        except StoreError:
            metrics = None
        yield GaugeMetricFamily("hastings_store_up", "Whether Redis can be used.", metrics is not None)
        if metrics is None:
            return
        for name, value in metrics.counters.items():
            yield CounterMetricFamily(f"hastings_{name}", _in_words(name), value)
        for name, value in metrics.gauges.items():
            yield GaugeMetricFamily(f"hastings_{name}", _in_words(name), value)
        jobs = GaugeMetricFamily("hastings_jobs", "Stored jobs.", labels=["status"])
        for status, count in metrics.jobs.items():
            jobs.add_metric([status], count)
        yield jobs


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize() + "."
