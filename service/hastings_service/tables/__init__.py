"""CSV and Parquet files as tables that a target can use. The readers are imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hastings_sampler.limits import Limits
from hastings_service.tables.description import ColumnDescription, Description, describe
from hastings_service.tables.errors import TableError
from hastings_service.tables.options import Decimal, Encoding

if TYPE_CHECKING:
    from hastings_service.tables.sheet import Sheet

PARQUET_MAGIC = b"PAR1"
DEFAULT_LIMITS = Limits()


def read_table(
    body: bytes,
    *,
    decimal: Decimal | None = None,
    encoding: Encoding = "utf-8",
    header_row: int | None = None,
    drop_missing: Sequence[str] = (),
    limits: Limits = DEFAULT_LIMITS,
) -> "Sheet":
    """Read a file, or raise TableError. A bad value only marks its column, as a model may not need it."""
    from hastings_service.tables.delimited import read_delimited
    from hastings_service.tables.parquet import read_parquet
    from hastings_service.tables.sheet import assemble

    # A header may start with those letters too, but text holds no zero byte.
    if body.startswith(PARQUET_MAGIC) and b"\0" in body:
        return assemble(read_parquet(body, limits), decimal, drop_missing)
    columns, delimiter = read_delimited(body, encoding, header_row, limits)
    return assemble(columns, decimal, drop_missing, semicolons=delimiter == ";")


__all__ = ["ColumnDescription", "Decimal", "Description", "Encoding", "TableError", "describe", "read_table"]
