"""Reads Parquet. Its sizes are checked before anything is decompressed."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hastings_sampler.limits import Limits
from hastings_sampler.table import days_of
from hastings_service.tables.cells import Cells, Floats, Integers, Values, trim
from hastings_service.tables.errors import BYTES_PER_CELL, TableError, check_size, quote

FRAMING_BYTES = 1 << 20

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def read_parquet(body: bytes, limits: Limits) -> list[Cells | Values]:
    try:
        return _Reader(body, limits).columns()
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TableError(f"The Parquet file can't be read: {error}") from error


class _Reader:
    def __init__(self, body: bytes, limits: Limits) -> None:
        metadata = pq.read_metadata(pa.BufferReader(body))
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        count = sum(abs(group.num_rows) for group in groups)
        check_size(count, metadata.num_columns, limits)
        if not count or not metadata.num_columns:
            raise TableError("The file has no rows of data.")
        self._rows: Integers = np.arange(1, count + 1)
        self._most_bytes = BYTES_PER_CELL * limits.max_elements + FRAMING_BYTES
        self._unpacked_bytes = 0
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        self._spend(sum(abs(chunk.total_uncompressed_size) for chunk in chunks))
        # Text stays a dictionary, or one long value repeated would fill the memory. Arrow can't do that
        # for the delta encodings, so such text is read a little at a time. No value is larger than its chunk.
        deltas = [chunk for chunk in chunks if any(name.startswith("DELTA") for name in chunk.encodings)]
        self._batch_rows = self._most_bytes // max([1, *(chunk.total_uncompressed_size for chunk in deltas)])
        plain = {chunk.path_in_schema for chunk in deltas}
        text = [index for index, leaf in enumerate(metadata.schema) if leaf.path not in plain]
        text = [index for index in text if metadata.schema[index].physical_type == "BYTE_ARRAY"]
        self._file = pq.ParquetFile(pa.BufferReader(body), read_dictionary=text)
        self._saved = {field.name: field.type for field in pq.read_schema(pa.BufferReader(body))}

    def columns(self) -> list[Cells | Values]:
        return [self._column(index, field) for index, field in enumerate(self._file.schema_arrow)]

    def _column(self, index: int, field: pa.Field) -> Cells | Values:
        kind = field.type
        if any(test(kind) for test in _NUMERIC):
            values = self._whole(field, self._file.reader.read_column(index))
            return Values(
                field.name, self._rows, _as_floats(values), "boolean" if kind == pa.bool_() else None
            )
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            times = self._whole(field, self._file.reader.read_column(index)).to_numpy(zero_copy_only=False)
            return Values(field.name, self._rows, days_of(times), "date")
        if pa.types.is_dictionary(kind) and kind.value_type in _TEXT:
            encoded = self._whole(field, self._file.reader.read_column(index))
            return _as_cells(field.name, encoded, self._rows, self._saved[field.name])
        if kind in _TEXT:
            return _as_cells(field.name, self._whole(field, self._read_in_batches(field)), self._rows, kind)
        return Values(field.name, self._rows, np.full(len(self._rows), np.nan), "text", quote(str(kind)))

    def _read_in_batches(self, field: pa.Field) -> pa.ChunkedArray:
        parts = []
        for batch in self._file.iter_batches(min(self._batch_rows, len(self._rows)), columns=[field.name]):
            self._spend(batch.nbytes)
            parts.append(batch.column(0).cast(pa.large_string()))
        return pa.chunked_array(parts, pa.large_string()).dictionary_encode()

    def _whole(self, field: pa.Field, values: pa.ChunkedArray) -> pa.Array:
        if len(values) != len(self._rows):
            raise TableError(
                f"Column {quote(field.name)} has {len(values):,} values in {len(self._rows):,} rows."
            )
        values.validate(full=True)
        return values.combine_chunks()

    def _spend(self, size: int) -> None:
        self._unpacked_bytes += size
        if self._unpacked_bytes > self._most_bytes:
            raise TableError(f"The file unpacks to more than the limit of {self._most_bytes:,} bytes.")


def _as_cells(header: str, encoded: pa.Array, rows: Integers, saved: pa.DataType) -> Cells:
    """What was `saved` as a dictionary is a factor, whose order was chosen if it says so or is not sorted."""
    factor = pa.types.is_dictionary(saved)
    ordered = factor and bool(saved.ordered or not encoded.dictionary.equals(encoded.dictionary.sort()))
    words = pa.concat_arrays([encoded.dictionary.cast(pa.string()), pa.array([""])])
    positions = np.asarray(encoded.indices.cast(pa.int64()).fill_null(len(words) - 1))
    # Keeping every row leaves out the words that no cell uses.
    return Cells(header, rows, trim(words), positions, factor, ordered).keep(np.ones(len(rows), np.bool_))


def _as_floats(values: pa.Array) -> Floats:
    if pa.types.is_decimal(values.type):
        # Arrow's own cast to a float is not always to the nearest one.
        values = values.cast(pa.string())
    return np.array(values.cast(pa.float64(), safe=False), dtype=np.float64)
