"""Parquet, sent a row group at a time."""

import io
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet

from hastings_service.exports.draws import Chunk, Draws
from hastings_service.exports.rows import INDEX, row_batches, row_schema

# The writer keeps a note of every column of every group until the end, so groups must not be small.
GROUP_BYTES = 32 << 20


def write(draws: Draws) -> Iterator[Chunk]:
    sink = io.BytesIO()
    # Random floats don't compress, but the index does, to almost nothing.
    with pyarrow.parquet.ParquetWriter(
        sink,
        row_schema(draws),
        compression="none",
        use_dictionary=False,
        column_encoding=dict.fromkeys(INDEX, "DELTA_BINARY_PACKED"),
        write_statistics=list(INDEX),
    ) as writer:
        for group in _groups(row_batches(draws)):
            writer.write_table(group, row_group_size=len(group))
            yield _drain(sink)
    yield _drain(sink)


def _groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size >= GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _drain(sink: io.BytesIO) -> bytes:
    written = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return written
