"""A job's draws: bounded pages of JSON, or a file that streams the whole range."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from numpy.typing import NDArray
from starlette.types import Send

from hastings_sampler.errors import SpecError
from hastings_sampler.rounds import STATISTICS
from hastings_service import schemas
from hastings_service.dependencies import Caller, Visit
from hastings_service.exports import FORMATS, Draws, FormatName, included_groups
from hastings_service.exports.draws import Variable
from hastings_service.exports.observations import groups_of
from hastings_service.problems import ProblemError, invalid, problem_responses
from hastings_service.queries import SampleQuery, means_burn_in
from hastings_service.replies import JsonReply
from hastings_service.selection import LOG_DENSITY, select_chains, select_columns, select_names
from hastings_worker.errors import ParentDeletedError, StoreError
from hastings_worker.store import Job, Store

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

Groups = Mapping[str, Sequence[Variable]]

PAGE_VALUES = 1_000_000
FILE_HEADERS = ("Content-Disposition", "Hastings-Offset", "Hastings-Next-Offset", "Hastings-Complete")

_FILES: dict[str, Any] = {"content": {kind.media_type.partition(";")[0]: {} for kind in FORMATS.values()}}


@dataclass(frozen=True)
class _Selection:
    job: Job
    chains: list[int]
    # As the store numbers them.
    columns: list[int]
    draws: range
    burn_in: bool
    # Whether they are the sample statistics.
    statistics: bool = False

    @property
    def names(self) -> list[str]:
        names = (*self.job.columns, "lp" if self.statistics else LOG_DENSITY, *STATISTICS)
        return [names[column] for column in self.columns]

    def of_statistics(self, asked: Sequence[str] | None = None) -> "_Selection":
        """The same draws' sample statistics. Burn-in has only `lp`."""
        names = ["lp", *(() if self.burn_in else self.job.statistics)]
        places = [
            ("lp", *STATISTICS).index(names[at])
            for at in select_names(names, asked, "table of sample statistics")
        ]
        return replace(self, columns=[len(self.job.columns) + place for place in places], statistics=True)

    @property
    def complete(self) -> bool:
        return self.job.ended and self.draws.stop >= _available(self.job, self.burn_in)


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except StoreError as error:
            # It is too late for a status. The server breaks off a reply that is left unfinished.
            log.warning("download broken off", extra={"cause": str(error)})


@router.get(
    "/{job_id}/samples", response_model=schemas.SamplePage, responses={200: _FILES, **problem_responses(404)}
)
async def get_samples(job_id: str, caller: Caller, query: Annotated[SampleQuery, Query()]) -> Response:
    """The draws so far, as [chain][draw][column]. Ask again from `next_offset` until `complete`."""
    return await _answer(job_id, caller, query, statistics=False)


@router.get(
    "/{job_id}/sample-stats",
    response_model=schemas.SamplePage,
    responses={200: _FILES, **problem_responses(404)},
)
async def get_sample_stats(job_id: str, caller: Caller, query: Annotated[SampleQuery, Query()]) -> Response:
    """As `samples`, for the columns that the job's `sample_stats` names, such as `diverging`."""
    return await _answer(job_id, caller, query, statistics=True)


async def _answer(job_id: str, caller: Caller, query: SampleQuery, *, statistics: bool) -> Response:
    def has_news(job: Job) -> bool:
        return job.ended or _available(job, query.phase == "burn_in") > query.offset

    job = await caller.service.waiting.until(job_id, caller.job, has_news, query.wait, endings_only=False)
    selection = await asyncio.to_thread(_select, job, query, statistics=statistics)
    groups = await _groups(caller, selection, query)
    if query.format == "json":
        return await asyncio.to_thread(_page, caller.store, selection)
    return _file(caller.store, selection, query.format, groups)


async def _groups(caller: Visit, selection: _Selection, query: SampleQuery) -> Groups:
    """Unless a group is asked for, a job that can't give its data still gives its draws."""
    try:
        included = included_groups(query.include, query.format)
    except ValueError as error:
        raise invalid(("query", "include"), str(error)) from None
    if included and (selection.burn_in or selection.statistics):
        raise invalid(("query", "include"), "These groups go with the draws after burn-in.")
    if query.format != "netcdf" or selection.statistics:
        return {}
    with suppress(*(() if included else (SpecError, ProblemError, ParentDeletedError))):
        return await caller.off_loop(
            lambda: groups_of(
                caller.checker().fit(selection.job), included, selection.chains, selection.draws
            )
        )
    return {}


def _available(job: Job, burn_in: bool) -> int:
    return job.burn_in_available if burn_in else job.draws_available


def _select(job: Job, query: SampleQuery, *, statistics: bool) -> _Selection:
    burn_in = means_burn_in(query.phase, job)
    count = len(range(query.offset, _available(job, burn_in))[: query.limit])
    chains = select_chains(job.chains, query.chains)
    columns = [] if statistics else select_columns(job.columns, query.columns)
    selection = _Selection(job, chains, columns, range(query.offset, query.offset + count), burn_in)
    return selection.of_statistics(query.columns) if statistics else selection


def _page(store: Store, whole: _Selection) -> Response:
    width = len(whole.chains) * len(whole.columns)
    if width > PAGE_VALUES:
        message = (
            f"One draw of these chains and columns has {width:,} values, and a page of JSON holds "
            f"{PAGE_VALUES:,}. Ask for fewer with chains= or columns=, or use format=npy."
        )
        raise invalid(("query", "format"), message)
    page = replace(whole, draws=whole.draws[: PAGE_VALUES // width])
    values = store.draws.read(
        page.job, page.draws, chains=page.chains, columns=page.columns, burn_in=page.burn_in
    )
    return JsonReply(
        {
            "columns": page.names,
            "offset": page.draws.start,
            "next_offset": page.draws.stop,
            "complete": page.complete,
            "samples": np.ascontiguousarray(values),
        }
    )


def _draws(store: Store, selection: _Selection) -> Draws:
    job, chains, draws = selection.job, selection.chains, selection.draws

    def pieces(positions: Sequence[int]) -> Iterator[NDArray[np.float64]]:
        columns = [selection.columns[position] for position in positions]
        for piece in store.draws.stream(
            job, draws, chains=chains, columns=columns, burn_in=selection.burn_in
        ):
            yield piece.values

    return Draws(selection.names, chains, draws, pieces)


def _file(store: Store, selection: _Selection, format_name: FormatName, groups: Groups) -> Response:
    job, draws, kind = selection.job, selection.draws, FORMATS[format_name]
    disposition = f'attachment; filename="{job.id}{"-sample-stats" * selection.statistics}{kind.extension}"'
    values = (disposition, str(draws.start), str(draws.stop), str(selection.complete).lower())
    source = _draws(store, selection)
    if format_name == "netcdf" and selection.statistics:
        source = replace(source, columns=(), statistics=source)
    elif format_name == "netcdf":
        statistics = _draws(store, selection.of_statistics())
        source = replace(source, statistics=statistics, among=[*job.columns, LOG_DENSITY], groups=groups)
    content = kind.write(source)
    return _Download(
        content, headers=dict(zip(FILE_HEADERS, values, strict=True)), media_type=kind.media_type
    )
