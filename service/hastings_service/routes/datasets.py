"""Uploaded tables, which targets name by their id."""

import re
from dataclasses import replace
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import Field

from hastings_sampler.errors import suggest
from hastings_sampler.table import Table
from hastings_service import examples, schemas
from hastings_service.dependencies import Caller, Visit
from hastings_service.problems import invalid, problem_responses
from hastings_service.queries import Count, ExpiryQuery, Parameters
from hastings_service.replies import JsonReply
from hastings_service.selection import select_names
from hastings_service.tables import Description, Like, Reading, TableError, describe, read_table
from hastings_service.tables.options import DateOrder, Decimal, Encoding, Separator, Totals
from hastings_service.views import show_dataset
from hastings_worker.errors import NotFoundError

router = APIRouter(prefix="/v1/datasets", tags=["datasets"], responses=problem_responses())

# Reading a table gets a second for each of these, beyond the time limit of a check.
BYTES_PER_EXTRA_SECOND = 1 << 20
PAGE_CELLS = 100_000

_TABLE_BODY = {
    "description": "The file's bytes, under any content type.",
    "required": True,
    "content": {
        "application/octet-stream": {
            "schema": {"type": "string", "format": "binary"},
            "example": examples.TABLE,
        },
    },
}


class DatasetQuery(ExpiryQuery):
    name: str | None = Field(default=None, max_length=255)
    """A name to show it by, such as the file's."""
    like: str | None = Field(default=None, max_length=100)
    """A dataset's id. This file is read as that one was, and its columns get the same types and levels."""
    separator: Separator | None = None
    """What separates the fields of a CSV file that doesn't make it plain."""
    decimal: Decimal | None = None
    """The decimal mark, for a file that doesn't make it plain."""
    encoding: Encoding | None = None
    """By default UTF-8."""
    header_row: Annotated[Count, Field(ge=1)] | None = None
    """The row that names the columns, counted from 1."""
    sheet: str | None = Field(default=None, max_length=255)
    """The name of a workbook's sheet, if it has several."""
    dates: DateOrder | None = None
    """The order of day, month and year, for a file that doesn't make it plain."""
    totals: Totals | None = None
    """What to do with a row that seems to sum up the others."""
    text: list[str] = Field(default=[], max_length=10_000)
    """Columns whose cells are levels exactly as written, repeated or between commas."""
    drop_missing: list[str] = Field(default=[], max_length=10_000)
    """Leave out the rows that lack a value in these columns, repeated or between commas."""


class _Page(Parameters):
    offset: Count = 0
    """The first, counted from 0."""
    limit: Annotated[Count, Field(ge=1)] = 100

    def of(self, total: int, most: int) -> range:
        return range(min(self.offset, total), total)[: min(self.limit, most)]


class RowQuery(_Page):
    columns: list[str] = Field(default=[], max_length=10_000)
    """Names in the language, repeated or between commas. By default all."""


class LevelQuery(_Page):
    column: str
    limit: Annotated[Count, Field(ge=1)] = PAGE_CELLS


@router.post(
    "",
    status_code=201,
    response_model=schemas.Dataset,
    responses=problem_responses(408, 413, 507),
    openapi_extra={"requestBody": _TABLE_BODY},
)
async def upload_dataset(caller: Caller, query: Annotated[DatasetQuery, Query()]) -> Response:
    """Store the CSV file, workbook or Parquet file that is the body, and describe its columns."""
    async with caller.file() as body:
        _refuse_forms(caller.request.headers.get("content-type", ""), body)
        extra_seconds = len(body) // BYTES_PER_EXTRA_SECOND
        table, description = await caller.off_loop(_read, body, query, caller, extra_seconds=extra_seconds)
        dataset = await caller.ask(
            caller.store.datasets.add, table, {"name": query.name, **description}, query.expire_after
        )
    return JsonReply(show_dataset(dataset), 201, {"Location": f"{router.prefix}/{dataset.id}"})


@router.get("", response_model=schemas.Datasets)
def list_datasets(caller: Caller) -> Response:
    """Your datasets, newest first."""
    datasets = caller.store.datasets.list(caller.owner)
    return JsonReply(schemas.Datasets(datasets=[show_dataset(dataset) for dataset in datasets]))


@router.get("/{dataset_id}", response_model=schemas.Dataset, responses=problem_responses(404))
def get_dataset(dataset_id: str, caller: Caller) -> Response:
    return JsonReply(show_dataset(caller.store.datasets.get(caller.owner, dataset_id)))


@router.get("/{dataset_id}/rows", response_model=schemas.RowPage, responses=problem_responses(404))
def get_rows(dataset_id: str, caller: Caller, query: Annotated[RowQuery, Query()]) -> Response:
    """A page of the cells as they were read. A flawed column that is asked for by name is refused."""
    stored = caller.store.datasets.stored(caller.owner, dataset_id)
    names = stored.names
    chosen = [names[place] for place in select_names(names, query.columns, "dataset")]
    for flaw in filter(None, (stored.described(name).flaw for name in chosen if query.columns)):
        raise invalid(("query", "columns"), flaw)
    rows = query.of(stored.rows, max(1, PAGE_CELLS // len(chosen)))
    cells = [column.cells() for column in stored.page(chosen, rows)]
    page = schemas.RowPage(
        columns=chosen,
        offset=rows.start,
        next_offset=rows.stop,
        complete=rows.stop == stored.rows,
        row_numbers=stored.row_numbers(rows).tolist(),
        rows=[list(row) for row in zip(*cells, strict=True)],
    )
    return JsonReply(page)


@router.get("/{dataset_id}/levels", response_model=schemas.LevelPage, responses=problem_responses(404))
def get_levels(dataset_id: str, caller: Caller, query: Annotated[LevelQuery, Query()]) -> Response:
    """A page of a column's levels in their order, or of the distinct values of ids or dates."""
    stored = caller.store.datasets.stored(caller.owner, dataset_id)
    if (name := query.column) not in stored.names:
        raise invalid(("query", "column"), f"There is no column {name[:100]!r}.{suggest(name, stored.names)}")
    if total := stored.level_count(name):
        levels = stored.levels(name, page := query.of(total, PAGE_CELLS))
    else:
        column = stored.table()[name]
        found = np.unique(column.values[np.isfinite(column.values)])
        page = query.of(total := len(found), PAGE_CELLS)
        levels = list(replace(column, values=found[page.start : page.stop]).distinct().levels)
    ends = {"offset": page.start, "next_offset": page.stop, "complete": page.stop == total}
    return JsonReply({"column": name, "level_count": total, **ends, "levels": levels})


@router.delete("/{dataset_id}", status_code=204, responses=problem_responses(404, 409))
def delete_dataset(dataset_id: str, caller: Caller) -> None:
    """Delete a dataset that no stored job uses."""
    caller.store.datasets.delete(caller.owner, dataset_id)


def _refuse_forms(content_type: str, body: bytes) -> None:
    """Name the two slips that curl makes easy, which would otherwise be reported as flaws of the table."""
    advice = "Send the file itself as the body, as `curl --data-binary @FILE` does."
    if content_type.startswith("multipart/"):
        raise invalid(("body",), f"The body is a form. {advice}", "invalid_table")
    if content_type == "application/x-www-form-urlencoded" and body and not re.search(rb"[\r\n\0]", body):
        raise invalid(
            ("body",), f"The body has no line ends, which `curl -d` removes. {advice}", "invalid_table"
        )


def _read(body: bytes, query: DatasetQuery, caller: Visit) -> tuple[Table, Description]:
    datasets, like = caller.store.datasets, None
    if query.like:
        try:
            options = datasets.get(caller.owner, query.like).description.get("options", {})
            like = Like(datasets.table(caller.owner, query.like), options)
        except NotFoundError as error:
            raise invalid(("query", "like"), str(error)) from None
    reading = query.model_dump(include={"name", *Reading.__annotations__})
    try:
        table = read_table(body, like=like, limits=caller.settings.limits, **reading)
    except TableError as error:
        raise invalid(("body",), str(error), "invalid_table") from None
    return table, describe(table)
