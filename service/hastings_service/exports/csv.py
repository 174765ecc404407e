"""CSV, with each number in the fewest digits that read back as the same float."""

import csv
import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv

from hastings_service.exports.draws import Chunk, Draws
from hastings_service.exports.rows import row_batches, row_schema

# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_SIGNS = ("=", "+", "-", "@")


def write(draws: Draws) -> Iterator[Chunk]:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(_as_text, row_schema(draws).names))
    yield header.getvalue().encode()
    for batch in row_batches(draws):
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(batch, sink, pyarrow.csv.WriteOptions(include_header=False))
        yield memoryview(sink.getvalue())


def _as_text(name: str) -> str:
    return f"'{name}" if name.lstrip().startswith(FORMULA_SIGNS) else name
