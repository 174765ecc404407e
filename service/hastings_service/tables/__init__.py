"""CSV and Parquet files as tables that a target can use. The readers are imported on first use."""

from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_service.tables.description import ColumnDescription, Description, describe
from hastings_service.tables.errors import TableError
from hastings_service.tables.options import Decimal, Encoding

PARQUET_MAGIC = b"PAR1"
DEFAULT_LIMITS = Limits()


def read_table(
    body: bytes,
    *,
    decimal: Decimal | None = None,
    encoding: Encoding = "utf-8",
    header_row: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Table:
    """Read a file, or raise TableError. A bad value only marks its column, as a model may not need it."""
    from hastings_service.tables.delimited import read_delimited
    from hastings_service.tables.names import by_name
    from hastings_service.tables.parquet import read_parquet

    # A header may start with those letters too, but text holds no zero byte.
    if body.startswith(PARQUET_MAGIC) and b"\0" in body:
        return by_name(read_parquet(body, decimal, limits))
    return by_name(read_delimited(body, decimal, encoding, header_row, limits))


__all__ = ["ColumnDescription", "Decimal", "Description", "Encoding", "TableError", "describe", "read_table"]
