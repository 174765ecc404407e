"""What a user is told about a table."""

from typing import Literal

from typing_extensions import TypedDict

from hastings_sampler.table import Table

SHOWN_LEVELS = 100


class ColumnDescription(TypedDict):
    """`name` is what a model calls the column, and `header` what the file does.

    The value of a text or boolean cell is its position among the levels, of which the first 100 are shown.
    `flaw` says why no model may use the column.
    """

    name: str
    header: str
    type: Literal["real", "integer", "boolean", "text"]
    levels: list[str]
    level_count: int
    flaw: str | None


class Description(TypedDict):
    rows: int
    columns: list[ColumnDescription]


def describe(table: Table) -> Description:
    columns = [
        ColumnDescription(
            name=name,
            header=column.header,
            type=column.type,
            levels=list(column.levels[:SHOWN_LEVELS]),
            level_count=len(column.levels),
            flaw=column.flaw,
        )
        for name, column in table.items()
    ]
    return {"rows": len(next(iter(table.values())).values), "columns": columns}
