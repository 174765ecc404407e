"""What a user is told about a table."""

from typing import TYPE_CHECKING, Literal

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from hastings_service.tables.sheet import Sheet

SHOWN = 100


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
    """`dropped` counts the rows that `drop_missing` left out, and `dropped_rows` numbers the first 100."""

    rows: int
    dropped: int
    dropped_rows: list[int]
    columns: list[ColumnDescription]


def describe(table: "Sheet") -> Description:
    columns = [
        ColumnDescription(
            name=name,
            header=column.header,
            type=column.type,
            levels=list(column.levels[:SHOWN]),
            level_count=len(column.levels),
            flaw=column.flaw,
        )
        for name, column in table.items()
    ]
    return {
        "rows": len(next(iter(table.values())).values),
        "dropped": len(table.dropped_rows),
        "dropped_rows": table.dropped_rows[:SHOWN].tolist(),
        "columns": columns,
    }
