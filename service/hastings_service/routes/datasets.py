"""Uploaded tables, which targets name by their id."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Response

from hastings_sampler.limits import Limits
from hastings_sampler.table import Column, Table
from hastings_service import examples, schemas
from hastings_service.dependencies import Caller
from hastings_service.problems import invalid, problem_responses
from hastings_service.queries import DatasetQuery, RowQuery
from hastings_service.replies import JsonReply
from hastings_service.selection import select_names
from hastings_service.tables import Description, TableError, describe, read_table
from hastings_service.views import show_dataset

router = APIRouter(prefix="/v1/datasets", tags=["datasets"], responses=problem_responses())

# Reading a table gets a second for each of these, beyond the time limit of a check.
BYTES_PER_EXTRA_SECOND = 1 << 20
PAGE_CELLS = 100_000

_TABLE_BODY = {
    "required": True,
    "content": {
        "text/csv": {"schema": {"type": "string"}, "example": examples.TABLE},
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
    },
}


@router.post(
    "",
    status_code=201,
    response_model=schemas.Dataset,
    responses=problem_responses(408, 413, 507),
    openapi_extra={"requestBody": _TABLE_BODY},
)
async def upload_dataset(caller: Caller, query: Annotated[DatasetQuery, Query()]) -> Response:
    """Store the CSV or Parquet file that is the body, and describe its columns."""
    async with caller.file() as body:
        _refuse_forms(caller.request.headers.get("content-type", ""), body)
        extra_seconds = len(body) // BYTES_PER_EXTRA_SECOND
        table, description = await caller.off_loop(
            _read, body, query, caller.settings.limits, extra_seconds=extra_seconds
        )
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
    """A page of the cells as they were read. A column that has a flaw is refused."""
    table = caller.store.datasets.table(caller.owner, dataset_id)
    names = list(table)
    chosen = [names[place] for place in select_names(names, query.columns, "dataset")]
    total = len(table[chosen[0]].values)
    rows = range(min(query.offset, total), total)[: min(query.limit, max(1, PAGE_CELLS // len(chosen)))]
    cells = [_cells(table[name], rows) for name in chosen]
    page = schemas.RowPage(
        columns=chosen,
        offset=rows.start,
        next_offset=rows.stop,
        complete=rows.stop == total,
        rows=[list(row) for row in zip(*cells, strict=True)],
    )
    return JsonReply(page)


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


def _read(body: bytes, query: DatasetQuery, limits: Limits) -> tuple[Table, Description]:
    try:
        table = read_table(body, limits=limits, **query.model_dump(exclude={"name", "expire_after"}))
    except TableError as error:
        raise invalid(("body",), str(error), "invalid_table") from None
    return table, describe(table)


def _cells(column: Column, rows: range) -> list[float | str]:
    if column.flaw is not None:
        raise invalid(("query", "columns"), column.flaw)
    values = column.values[rows.start : rows.stop].tolist()
    return [column.levels[int(value)] if column.type == "text" else value for value in values]
