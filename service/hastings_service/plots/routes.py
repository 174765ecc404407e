"""The plot routes. Each answers while the job runs too, with an empty plot before the first draw."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from hastings_sampler.errors import SpecError
from hastings_service.dependencies import Caller, Visit
from hastings_service.plots import dependence, replies, series
from hastings_service.plots.density import density_of
from hastings_service.plots.histogram import histogram
from hastings_service.plots.source import Array, Outlines, Source
from hastings_service.problems import invalid, problem_responses
from hastings_service.queries import Count, Parameters, means_burn_in
from hastings_service.replies import JsonReply
from hastings_service.selection import LOG_DENSITY, select_chains, select_columns
from hastings_worker.store import OUTLINE_DRAWS, Job

router = APIRouter(prefix="/v1/jobs/{job_id}/plots", tags=["plots"], responses=problem_responses(404))

MOST_LINES = 32
MOST_PAIR_COLUMNS = 8


class PlotQuery(Parameters):
    chains: list[str] = Field(default=[])
    """Numbers or ranges, repeated or between commas: `0,2,4:8`."""
    phase: Literal["sampling", "burn_in"] = "sampling"
    """`burn_in` plots the steps that `keep_burn_in` stored."""


class ColumnQuery(PlotQuery):
    column: str | None = None
    """A column's name, or `log_density`. By default the first column."""


class HistogramQuery(ColumnQuery):
    bins: int | None = Field(default=None, ge=1, le=1000)
    """The most bins. By default it follows the number of draws."""


class SeriesQuery(ColumnQuery):
    points: int = Field(default=series.POINTS, ge=2, le=2000)
    """The most points for each chain."""


class TraceQuery(SeriesQuery):
    offset: Count = 0
    """The first draw."""
    limit: Annotated[Count, Field(ge=1)] | None = None
    """The most draws of each chain."""


class AutocorrelationQuery(ColumnQuery):
    lags: int = Field(default=dependence.LAGS, ge=1, le=1000)
    """The largest lag, in draws."""


class PairsQuery(PlotQuery):
    columns: list[str] = Field(default=[])
    """Up to 8 names, repeated or between commas. By default the first 4 columns."""
    points: int = Field(default=dependence.PAIR_POINTS, ge=1, le=10_000)
    """The most draws, over all chains."""


@router.get("/histogram", response_model=replies.Histogram)
async def plot_histogram(job_id: str, caller: Caller, query: Annotated[HistogramQuery, Query()]) -> Response:
    """Bins that leave out thin tails and count them. A one-dimensional target has its true density too."""
    job, source = await _open(caller, job_id, query)
    column = _column(job, query)
    plot = partial(histogram, source, column, chains=_chains(job, query), bins=query.bins)
    if column == 0 and source.draws and await _may_have_one_coordinate(caller, job):
        density = density_of(await caller.target_of(job))
        return JsonReply(await caller.off_loop(partial(plot, density=density)))
    return JsonReply(await asyncio.to_thread(plot))


@router.get("/trace", response_model=replies.Trace)
async def plot_trace(job_id: str, caller: Caller, query: Annotated[TraceQuery, Query()]) -> Response:
    """Each chain's path, reduced so that no extreme is lost. By default it shows 8 chains."""
    job, source = await _open(caller, job_id, query)
    plot = partial(series.trace, source, _column(job, query), chains=_lines(job, query), points=query.points)
    return JsonReply(await asyncio.to_thread(plot, offset=query.offset, limit=query.limit))


@router.get("/running_mean", response_model=replies.RunningMean)
async def plot_running_mean(job_id: str, caller: Caller, query: Annotated[SeriesQuery, Query()]) -> Response:
    """Each chain's mean so far, over every draw. By default it shows 8 chains."""
    job, source = await _open(caller, job_id, query)
    plot = partial(series.running_mean, source, _column(job, query), chains=_lines(job, query))
    return JsonReply(await asyncio.to_thread(plot, points=query.points))


@router.get("/autocorrelation", response_model=replies.Autocorrelation)
async def plot_autocorrelation(
    job_id: str, caller: Caller, query: Annotated[AutocorrelationQuery, Query()]
) -> Response:
    """The correlation between draws that lie 0, 1, 2, ... apart."""
    job, source = await _open(caller, job_id, query)
    plot = partial(dependence.autocorrelation, source, _column(job, query), chains=_chains(job, query))
    return JsonReply(await asyncio.to_thread(plot, lags=query.lags))


@router.get("/pairs", response_model=replies.Pairs)
async def plot_pairs(job_id: str, caller: Caller, query: Annotated[PairsQuery, Query()]) -> Response:
    """Evenly spaced draws of several columns, for a matrix of scatter plots."""
    job, source = await _open(caller, job_id, query)
    columns = select_columns(job.columns, query.columns)[: None if query.columns else dependence.PAIR_COLUMNS]
    if len(columns) > MOST_PAIR_COLUMNS:
        message = f"These are {len(columns)} columns, and the plot takes at most {MOST_PAIR_COLUMNS}."
        raise invalid(("query", "columns"), message)
    plot = partial(dependence.pairs, source, columns, chains=_chains(job, query), points=query.points)
    return JsonReply(await asyncio.to_thread(plot))


async def _open(caller: Visit, job_id: str, query: PlotQuery) -> tuple[Job, Source]:
    job = await caller.job(job_id)
    burn_in = means_burn_in(query.phase, job)

    def read(chains: Sequence[int], draws: range, columns: Sequence[int]) -> Array:
        return caller.store.draws.read(job, draws, chains=chains, columns=columns, burn_in=burn_in)

    def read_outline(chains: Sequence[int], runs: range, column: int) -> Array:
        return caller.store.draws.outline(job, runs, chains=chains, column=column, burn_in=burn_in)

    columns, discrete = (*job.columns, LOG_DENSITY), (*job.discrete, False)
    draws = job.burn_in_available if burn_in else job.draws_available
    return job, Source(columns, discrete, job.chains, draws, read, Outlines(OUTLINE_DRAWS, read_outline))


def _column(job: Job, query: ColumnQuery) -> int:
    if query.column is None:
        return 0
    try:
        columns = select_columns(job.columns, [query.column])
    except SpecError as error:
        raise invalid(("query", "column"), error.problems[0].msg) from None
    if len(columns) > 1:
        example = (*job.columns, LOG_DENSITY)[columns[0]]
        raise invalid(("query", "column"), f"The plot takes one column, such as {example!r}.")
    return columns[0]


def _chains(job: Job, query: PlotQuery) -> list[int] | None:
    return select_chains(job.chains, query.chains) if query.chains else None


def _lines(job: Job, query: PlotQuery) -> list[int] | None:
    chains = _chains(job, query)
    if chains and len(chains) > MOST_LINES:
        message = f"These are {len(chains):,} chains, and the plot takes at most {MOST_LINES}."
        raise invalid(("query", "chains"), message)
    return chains


async def _may_have_one_coordinate(caller: Visit, job: Job) -> bool:
    """Told from the columns, which saves building a large target only to count its coordinates."""
    spec = await caller.ask(caller.store.jobs.spec, job.id)
    if job.parent or spec.get("prior_only"):
        return False
    if len(job.columns) == 1:
        return True
    return job.columns[1].partition("[")[0] in spec.get("derived", {})
