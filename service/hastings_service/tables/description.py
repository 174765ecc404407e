"""What a user is told about a table."""

from typing import TYPE_CHECKING, Literal, NotRequired, cast

from typing_extensions import TypedDict

from hastings_service.tables.options import Reading

if TYPE_CHECKING:
    from hastings_sampler.table import Column
    from hastings_service.tables.sheet import Sheet

SHOWN = 100


class ColumnDescription(TypedDict):
    """`name` is what a model calls the column, and `header` what the file does.

    `levels` are the first 100 of a text or boolean column, and `ordered` says that the file gave their order.
    `flaw` says why a model can't use the column whole. If `gaps` is not 0, those are all that is wrong.
    `distinct` counts the values unless they are real, and `low` and `high` are the extremes unless text.
    """

    name: str
    header: str
    type: Literal["real", "integer", "boolean", "text", "date"]
    levels: list[str]
    level_count: int
    flaw: str | None
    ordered: NotRequired[bool]
    gaps: NotRequired[int]
    distinct: NotRequired[int | None]
    low: NotRequired[float | None]
    high: NotRequired[float | None]


class Description(TypedDict):
    """`dropped` counts the rows that options left out, and `dropped_rows` numbers the first 100.

    `options` are those that were given, with the decimal mark and the order of dates that the file showed.
    """

    rows: int
    dropped: int
    dropped_rows: list[int]
    options: NotRequired[Reading]
    columns: list[ColumnDescription]


def describe(table: "Sheet") -> Description:
    return {
        "rows": len(next(iter(table.values())).values),
        "dropped": len(table.dropped_rows),
        "dropped_rows": table.dropped_rows[:SHOWN].tolist(),
        "options": cast(Reading, {name: value for name, value in table.options.items() if value}),
        "columns": [_describe_column(name, column) for name, column in table.items()],
    }


def _describe_column(name: str, column: "Column") -> ColumnDescription:
    import numpy as np

    known = column.values[np.isfinite(column.values)]
    has_range = len(known) and column.type != "text"
    return ColumnDescription(
        name=name,
        header=column.header,
        type=column.type,
        levels=list(column.levels[:SHOWN]),
        level_count=len(column.levels),
        flaw=column.fault,
        ordered=column.ordered,
        gaps=0 if column.flaw else len(column.values) - len(known),
        distinct=None if column.type == "real" else len(np.unique(known)),
        low=float(known.min()) if has_range else None,
        high=float(known.max()) if has_range else None,
    )
