"""The application: its routes, and the layers that a request passes on the way to them."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from hastings_sampler.spec import DeriveSpec, Extension, JobSpec
from hastings_service import dashboard
from hastings_service.access import SiteGuard
from hastings_service.dependencies import ServiceState
from hastings_service.faults import add_fault_handlers
from hastings_service.observing import Observer
from hastings_service.openapi import complete
from hastings_service.plots import routes as plots
from hastings_service.proxying import SubPath
from hastings_service.routes import (
    batches,
    datasets,
    events,
    expiry,
    jobs,
    operations,
    posterior,
    samples,
    targets,
    webhooks,
)
from hastings_service.webhooks import Sender

# The threads behind `asyncio.to_thread`, which mostly wait on Redis.
STORE_THREADS = 32


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            complete(
                super().openapi(),
                [
                    JobSpec,
                    Extension,
                    DeriveSpec,
                    batches.BatchRequest,
                    targets.TargetRequest,
                    targets.LogDensityRequest,
                ],
            )
        return super().openapi()


def create_app(service: ServiceState) -> FastAPI:
    app = Application(
        title="Hastings",
        summary="Metropolis-Hastings sampling as a service.",
        version=version("hastings"),
        root_path=service.settings.root_path,
        docs_url=None,
        redoc_url=None,
        # A redirect would be built from the Host header, and wrong behind a proxy.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        middleware=_middleware(service),
        lifespan=_lifespan,
    )
    app.state.service = service
    add_fault_handlers(app)
    for module in (
        jobs,
        samples,
        posterior,
        plots,
        events,
        batches,
        datasets,
        expiry,
        webhooks,
        targets,
        operations,
        dashboard,
    ):
        app.include_router(module.router)
    return app


def _middleware(service: ServiceState) -> list[Middleware]:
    """Outermost first. All are plain ASGI, so none adds a task or copies a body."""
    settings = service.settings
    hosts = None if settings.api_keys else settings.allowed_hosts
    # As a browser writes them, though they may have been copied from its address bar.
    origins = [origin.rstrip("/").lower() for origin in settings.cors_origins]
    layers = [
        Middleware(Observer, metrics=service.metrics),
        Middleware(SiteGuard, hosts=hosts, origins=origins),
    ]
    if settings.root_path:
        layers.append(Middleware(SubPath, path=settings.root_path))
    if origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("Authorization", "Idempotency-Key"),
            expose_headers=("Location", "Retry-After", *samples.FILE_HEADERS),
        )
        layers.append(cors)
    return layers


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: ServiceState = app.state.service
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(STORE_THREADS, "store"))
    with closing(service.store), closing(service.checks):
        async with service.waiting.changes, Sender(service.store, service.settings):
            yield
