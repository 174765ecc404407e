"""What `hastings serve` and `hastings worker` run."""

import logging
import math
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from pydantic import SecretStr

from hastings_worker.chores import repeat
from hastings_worker.errors import FormatError, StartupError, StoreError, StoreFullError, UnavailableError
from hastings_worker.logs import configure_logging
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.store.workers import lease_name, strike_off
from hastings_worker.supervision.children import Child, Supervisor, describe_exit
from hastings_worker.supervision.private_redis import private_redis

log = logging.getLogger(__name__)

# Each worker has one core. More threads would also make sums depend on the machine.
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
_CONNECT_SECONDS = 10
_SWEEP_SECONDS = 1
_HOUSEKEEPING_SECONDS = 0.25


class Api(Child):
    def died(self, status: int) -> None:
        if self.starts == 1 and status > 0:
            raise StartupError(f"The API {describe_exit(status)}. Its log says why.")
        super().died(status)


class Worker(Child):
    def __init__(self, store: Store, url: str, environment: Mapping[str, str]) -> None:
        super().__init__("worker", [sys.executable, "-P", "-m", "hastings_worker.worker"], environment)
        self._store = store
        self._url = url
        self._name = ""

    def command(self) -> Sequence[str]:
        self._name = secrets.token_hex(6)
        return [*super().command(), self._name]

    def died(self, status: int) -> None:
        super().died(status)
        # If Redis is away too, the lease runs out instead.
        with suppress(StoreError):
            if job_id := self._store.tasks(lease_name(self._name)).recover(describe_exit(status)):
                log.warning("recovered a task from a worker that died", extra={"job": job_id})
            strike_off(self._name, self._url)


def serve(settings: Settings, api_command: Sequence[str]) -> None:
    """Run the API, the workers and, without a Redis URL, a private Redis, until SIGINT or SIGTERM."""
    configure_logging(settings)
    settings.check_listening()
    with ExitStack() as stack:
        redis = None if settings.redis_url else stack.enter_context(private_redis(settings))
        _require_free_port(settings)
        supervisor = stack.enter_context(Supervisor())
        if redis is not None:
            supervisor.add_stage([redis])
            settings = settings.model_copy(update={"redis_url": SecretStr(redis.url)})
            log.info(
                "using a private Redis", extra={"data_dir": str(settings.data_dir), "redis_url": redis.url}
            )
        store = stack.enter_context(closing(Store(settings)))
        # A private Redis is known to be alive, however long it takes to load.
        patience = _CONNECT_SECONDS if redis is None else math.inf
        _wait_for_store(supervisor, patience, store.check_server, store.archive.announce)
        if redis is not None:
            redis.has_answered = True
        # Workers sweep too, but there may be none that has begun to.
        stack.callback(repeat(_SWEEP_SECONDS, store.sweep))
        _run(supervisor, store, [Api("api", api_command, _environment(settings)), *_workers(store, settings)])


def run_workers(settings: Settings) -> None:
    """Run workers alone, until SIGINT or SIGTERM."""
    configure_logging(settings)
    if settings.workers == 0:
        raise StartupError("With --workers 0 there is nothing to run.")
    with closing(Store(settings)) as store, Supervisor() as supervisor:
        _wait_for_store(supervisor, _CONNECT_SECONDS, store.check_server)
        _run(supervisor, store, _workers(store, settings))


def _environment(settings: Settings) -> dict[str, str]:
    return {**os.environ, **_ONE_THREAD, **settings.environment()}


def _workers(store: Store, settings: Settings) -> list[Child]:
    environment = _environment(settings.model_copy(update={"api_keys": ()}))
    return [Worker(store, settings.require_redis_url(), environment) for _ in range(settings.workers)]


def _require_free_port(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise StartupError(
            f"Can't listen on {settings.host}, port {settings.port}: {error.strerror}."
        ) from error


def _wait_for_store(supervisor: Supervisor, seconds: float, *steps: Callable[[], None]) -> None:
    deadline = time.monotonic() + seconds
    while supervisor.tend():
        try:
            for step in steps:
                step()
            return
        except (FormatError, StoreFullError) as error:
            raise StartupError(str(error)) from error
        except UnavailableError as error:
            if time.monotonic() > deadline:
                raise StartupError(f"Can't use Redis: {error.__cause__}") from error


def _run(supervisor: Supervisor, store: Store, children: Sequence[Child]) -> None:
    supervisor.add_stage(children)
    with ExitStack() as stack:
        for step in (store.expire, store.mover.move, store.archive.empty_trash):
            stack.callback(repeat(_HOUSEKEEPING_SECONDS, partial(_until_done, step)))
        while supervisor.tend():
            pass


def _until_done(step: Callable[[], bool]) -> None:
    while step():
        pass
