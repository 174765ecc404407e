"""What a route is handed: the running service, and the caller whose key it checked."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Concatenate, ParamSpec, TypeVar, TypeVarTuple, cast

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from hastings_sampler.density.target import Target
from hastings_service.access import Keyring, RateLimiter
from hastings_service.bodies import BodyReader
from hastings_service.checking import CheckPool, OutgrownError
from hastings_service.observing import RequestMetrics
from hastings_service.referring import verdict_of
from hastings_service.views import is_settled
from hastings_service.waiting import WaitingRoom
from hastings_worker.settings import Settings
from hastings_worker.specs import SpecChecker, Terms
from hastings_worker.store import Changes, Job, Store

Arguments = ParamSpec("Arguments")
Values = TypeVarTuple("Values")
Result = TypeVar("Result")


class ServiceState:
    """What all the requests of one process share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.waiting = WaitingRoom(Changes(settings))
        self.bodies = BodyReader(2 * max(settings.max_body_bytes, settings.max_dataset_bytes))
        self.checks = CheckPool(settings.max_check_bytes)
        self.keyring = Keyring(settings.keys)
        self.rate_limiter = RateLimiter(settings.requests_per_second)
        self.metrics = RequestMetrics()


@dataclass(frozen=True)
class Visit:
    """One request, by a caller who has been let in and sees only what `owner` owns."""

    service: ServiceState
    request: Request
    owner: str

    @property
    def store(self) -> Store:
        return self.service.store

    @property
    def settings(self) -> Settings:
        return self.service.settings

    def body(self) -> AbstractAsyncContextManager[bytes]:
        advice = "Upload large data as a dataset."
        return self.service.bodies.read(self.request, self.owner, self.settings.max_body_bytes, advice)

    def file(self) -> AbstractAsyncContextManager[bytes]:
        advice = "Leave out the columns not needed."
        return self.service.bodies.read(self.request, self.owner, self.settings.max_dataset_bytes, advice)

    async def ask(
        self,
        method: Callable[Concatenate[str, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call a method of the store for this owner, off the event loop."""
        return await asyncio.to_thread(method, self.owner, *args, **kwargs)

    async def job(self, job_id: str) -> Job:
        return await self.ask(self.store.jobs.get, job_id)

    async def settled_job(self, job_id: str, wait: float) -> Job:
        """The job once it has ended and been checked, or as it stands after `wait` seconds."""
        return await self.service.waiting.until(job_id, self.job, is_settled, wait, endings_only=True)

    async def off_loop(
        self, function: Callable[[*Values], Result], *args: *Values, extra_seconds: float = 0
    ) -> Result:
        """Run something that reads the user's text or runs their expressions, within the time limit."""
        seconds = self.settings.max_check_seconds + extra_seconds
        return await self.service.checks.run(self.owner, partial(function, *args), seconds)

    async def checked(
        self,
        method: Callable[[SpecChecker, *Values], Result],
        arguments: Callable[[], tuple[*Values]],
        job: Job | None = None,
        extra_seconds: float = 0,
    ) -> Result:
        """A method of the checker, on arguments that are made off the loop. A worker does a large check."""
        seconds, terms, made = (
            self.settings.max_check_seconds + extra_seconds,
            self._terms(job),
            cache(arguments),
        )
        with suppress(OutgrownError):
            return await self.service.checks.run(
                self.owner,
                lambda: method(SpecChecker(terms, self.store), *made()),
                seconds,
                lambda: self.store.health().workers > 0,
            )
        verdict = await verdict_of(self.store, self.service.waiting, terms, method, made(), seconds)
        return cast(Result, verdict)

    def checker(self, job: Job | None = None) -> SpecChecker:
        """For what only this process can use, such as a target."""
        return SpecChecker(self._terms(job), self.store)

    def _terms(self, job: Job | None) -> Terms:
        """For new specs, or for that of a stored job."""
        settings = self.settings
        return Terms(self.owner, settings.limits, settings.webhook_origins, not job or job.text_is_factor)

    async def target_of(self, job: Job) -> Target:
        spec = await self.ask(self.store.jobs.spec, job.id)
        return await self.off_loop(self.checker(job).target, spec["target"])


_bearer = HTTPBearer(auto_error=False, scheme_name="ApiKey", description="Needed if the service has keys.")


async def _service(request: Request) -> ServiceState:
    service: ServiceState = request.app.state.service
    return service


async def _admit(
    request: Request, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Visit:
    service = await _service(request)
    owner = service.keyring.owner_of(credentials.credentials if credentials else None)
    service.rate_limiter.admit(owner)
    return Visit(service, request, owner)


Service = Annotated[ServiceState, Depends(_service)]
Caller = Annotated[Visit, Depends(_admit)]
