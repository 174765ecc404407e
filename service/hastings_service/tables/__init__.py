"""CSV files, workbooks and Parquet files as tables for a target. The readers are imported on first use."""

from typing import TYPE_CHECKING, Unpack, cast

from hastings_sampler.limits import Limits
from hastings_service.tables.description import ColumnDescription, Description, describe
from hastings_service.tables.errors import TableError
from hastings_service.tables.options import Decimal, Encoding, Like, Reading

if TYPE_CHECKING:
    from hastings_service.tables.sheet import Sheet

PARQUET_MAGIC = b"PAR1"
WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
DEFAULT_LIMITS = Limits()


def read_table(
    body: bytes,
    *,
    name: str | None = None,
    like: Like | None = None,
    limits: Limits = DEFAULT_LIMITS,
    **options: Unpack[Reading],
) -> "Sheet":
    """Read a file, or raise TableError. A bad value only marks its column, as a model may not need it.

    `name` is what messages call the file. With `like`, it is read as that table was, and gets its levels.
    """
    first = like or Like({}, {})
    inherited = {key: value for key, value in first.options.items() if key in ("separator", "encoding")}
    given = cast(Reading, inherited | {key: value for key, value in options.items() if value})
    try:
        return _read(body, name or "", given, first, limits)
    except TableError as error:
        raise TableError(f"{name}: {error}" if name else str(error)) from error.__cause__


def _read(body: bytes, name: str, options: Reading, like: Like, limits: Limits) -> "Sheet":
    from hastings_sampler.table import headers_of
    from hastings_service.tables.delimited import decode, read_delimited
    from hastings_service.tables.parquet import read_parquet
    from hastings_service.tables.sheet import Assembly
    from hastings_service.tables.workbook import workbook_as_text

    # A header may start with those letters too, but text holds no zero byte.
    if body.startswith(PARQUET_MAGIC) and b"\0" in body:
        return Assembly(name, options, like).of(read_parquet(body, limits))
    if body.startswith(WORKBOOK_MAGIC):
        text, separator = workbook_as_text(body, options, like.options.get("sheet"), limits), "tab"
    else:
        text, separator = decode(body, options.get("encoding") or "utf-8"), options.get("separator") or ""
    known = set(headers_of(like.table).values()) - {""}
    columns, delimiter = read_delimited(text, separator, options.get("header_row"), known, limits)
    return Assembly(name, options, like, semicolons=delimiter == ";").of(columns, columns)


__all__ = [
    "ColumnDescription",
    "Decimal",
    "Description",
    "Encoding",
    "Like",
    "Reading",
    "TableError",
    "describe",
    "read_table",
]
