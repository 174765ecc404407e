"""The store's parts on one pool of connections, and its state as a whole."""

import logging

import redis
from pydantic_core import from_json

from hastings_worker.errors import StartupError
from hastings_worker.settings import Settings
from hastings_worker.store import keys
from hastings_worker.store.address import connect
from hastings_worker.store.archive import Archive
from hastings_worker.store.budget import StorageBudget
from hastings_worker.store.connection import Connection, translated_errors
from hastings_worker.store.datasets import Datasets
from hastings_worker.store.draws import Draws
from hastings_worker.store.jobs import Batches, Jobs
from hastings_worker.store.migration import migrate
from hastings_worker.store.moves import Mover
from hastings_worker.store.permissions import require_permissions
from hastings_worker.store.reading import BlobReader
from hastings_worker.store.records import Health, Metrics, Usage
from hastings_worker.store.tasks import Tasks
from hastings_worker.store.webhooks import Webhooks

log = logging.getLogger(__name__)

_COUNTERS = (
    "jobs_submitted",
    "jobs_succeeded",
    "jobs_failed",
    "jobs_cancelled",
    "slices",
    "slices_recovered",
    "worker_seconds",
    "draw_bytes_written",
    "webhooks_delivered",
    "webhooks_failed",
)


class Store:
    """Safe to share between threads. An owner is any string, and sees only what it stored."""

    def __init__(self, settings: Settings, client: redis.Redis | None = None) -> None:
        self._settings = settings
        self._connection = Connection(
            client or connect(settings.require_redis_url()), wait_for_disk=settings.fsync != "second"
        )
        self.archive = Archive(self._connection, settings)
        self._blobs = BlobReader(self._connection, self.archive)
        self.mover = Mover(self._connection, self.archive)
        self._budget = StorageBudget(self.archive, settings)
        self.redis = self._connection.redis
        self.jobs = Jobs(self._connection, self.archive, self._budget, settings)
        self.batches = Batches(self._connection, self.jobs, settings)
        self.datasets = Datasets(self._connection, self._blobs, self._budget, settings)
        self.draws = Draws(self._connection, self._blobs)
        self.webhooks = Webhooks(self._connection)

    def close(self) -> None:
        self.redis.close()

    def tasks(self, worker: str) -> Tasks:
        return Tasks(self._connection, self._blobs, worker, self._settings.lease_seconds)

    def sweep(self) -> list[str]:
        """Recover the tasks of workers whose leases ran out, and replace the RQ jobs that were lost with
        them. Gives those tasks' jobs."""
        found = self._connection.call("release", "sweep", lease_seconds=self._settings.lease_seconds)
        self._connection.level_queue(trim=True)
        recovered = [job_id.decode() for job_id in found]
        for job_id in recovered:
            log.warning("recovered a task from a worker that stopped answering", extra={"job": job_id})
        return recovered

    def usage(self, owner: str) -> Usage:
        counts = from_json(
            self._connection.call("read", "usage", owner=keys.digest(owner), policy=self._budget.policy())
        )
        # Lua writes a large number with an exponent.
        return Usage(jobs=counts.pop("jobs"), **{name: int(count) for name, count in counts.items()})

    def expire(self) -> bool:
        """Delete some of the jobs and datasets whose time has come. Gives whether to go on."""
        if due := self._connection.call("read", "has_expired"):
            self._connection.call("release", "expire")
        return bool(due)

    def health(self) -> Health:
        overview = from_json(self._connection.call("read", "overview"))
        return Health(overview["workers"], overview["queued_slices"])

    def workers(self) -> list[str]:
        """The names of those whose leases have not run out."""
        return [name.decode() for name in self._connection.call("read", "list_workers")]

    def metrics(self) -> Metrics:
        overview = from_json(self._connection.call("read", "overview", policy=self._budget.policy()))
        counters, jobs = overview.pop("counters"), overview.pop("jobs")
        return Metrics({name: float(counters.get(name, 0)) for name in _COUNTERS}, overview, jobs)

    def check_server(self) -> None:
        """Refuse a Redis that can't hold this release's data, and warn of one that may lose it."""
        with translated_errors():
            require_permissions(self.redis)
            info = self.redis.info()
        if int(str(info["redis_version"]).split(".")[0]) < 7:
            raise StartupError(f"Hastings needs Redis 7 or later, and this is {info['redis_version']}.")
        if info.get("cluster_enabled"):
            raise StartupError("Hastings needs a single Redis server, and this one is part of a cluster.")
        if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
            raise StartupError(
                "This Redis evicts keys when it is full. Set its maxmemory-policy to noeviction."
            )
        migrate(self._connection)
        self.archive.check()
        with translated_errors():
            self._connection.durability.warn(info)
