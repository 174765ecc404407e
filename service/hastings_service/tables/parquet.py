"""Reads Parquet. Its sizes are checked before anything is decompressed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from hastings_sampler.limits import Limits
from hastings_sampler.table import Column
from hastings_service.tables.cells import Cells, place, trim
from hastings_service.tables.columns import interpret, numeric_column
from hastings_service.tables.errors import TableError, check_size, quote
from hastings_service.tables.numbers import read_numbers
from hastings_service.tables.options import Decimal

# A table may unpack to twice what the most cells allowed take as floats, and a little for its framing.
BYTES_PER_CELL = 16
FRAMING_BYTES = 1 << 20


def read_parquet(body: bytes, decimal: Decimal | None, limits: Limits) -> list[Column]:
    try:
        metadata = pyarrow.parquet.read_metadata(pa.BufferReader(body))
        _check_sizes(metadata, limits)
        # Text stays a dictionary, or one long value repeated would fill the memory.
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(body), read_dictionary=_text_leaves(metadata))
        return [_read_column(file, index, field, decimal) for index, field in enumerate(file.schema_arrow)]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TableError(f"The Parquet file can't be read: {error}") from error


def _check_sizes(metadata: pyarrow.parquet.FileMetaData, limits: Limits) -> None:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    rows = sum(abs(group.num_rows) for group in groups)
    check_size(rows, metadata.num_columns, limits)
    if not rows or not metadata.num_columns:
        raise TableError("The file has no rows of data.")
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    size = sum(abs(chunk.total_uncompressed_size) for chunk in chunks)
    most = BYTES_PER_CELL * limits.max_elements + FRAMING_BYTES
    if size > most:
        raise TableError(f"The file unpacks to {size:,} bytes, and the limit is {most:,}.")


def _text_leaves(metadata: pyarrow.parquet.FileMetaData) -> list[int]:
    return [index for index, leaf in enumerate(metadata.schema) if leaf.logical_type.type == "STRING"]


def _read_column(
    file: pyarrow.parquet.ParquetFile, index: int, field: pa.Field, decimal: Decimal | None
) -> Column:
    kind, rows = field.type, file.metadata.num_rows
    is_text = pa.types.is_dictionary(kind) and kind.value_type in (pa.string(), pa.large_string())
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if not is_text and not any(test(kind) for test in numeric):
        flaw = f"Column {quote(field.name)} holds {kind} values. Save it as numbers, booleans or text."
        return Column(field.name, "text", np.full(rows, np.nan), flaw=flaw)
    values = file.reader.read_column(index)
    if len(values) != rows:
        raise TableError(f"Column {quote(field.name)} has {len(values):,} values for {rows:,} rows.")
    return _from_text(field.name, values, decimal) if is_text else _from_numbers(field.name, values)


def _from_text(header: str, values: pa.ChunkedArray, decimal: Decimal | None) -> Column:
    encoded = values.combine_chunks()
    encoded.validate(full=True)
    words = pa.concat_arrays([encoded.dictionary.cast(pa.string()), pa.array([""])])
    indices = encoded.indices.cast(pa.int64()).fill_null(len(words) - 1)
    used, positions = np.unique(np.asarray(indices), return_inverse=True)
    cells = Cells(header, trim(words.take(used)), positions, np.arange(1, len(positions) + 1))
    return interpret(cells, *read_numbers([cells], decimal))


def _from_numbers(header: str, values: pa.ChunkedArray) -> Column:
    if pa.types.is_decimal(values.type):
        # Arrow's own cast to a float is not always to the nearest one.
        values = values.cast(pa.string())
    numbers = np.array(values.cast(pa.float64(), safe=False), dtype=np.float64)
    flaw = None
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        fault = "has no value" if np.isnan(numbers[bad[0]]) else "is infinite"
        flaw = f"{place(int(bad[0]) + 1, header)} {fault}."
    column = numeric_column(header, numbers, flaw)
    return replace(column, type="boolean", levels=("false", "true")) if values.type == pa.bool_() else column
