"""CSV, with each number in the fewest digits that read back as the same float."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.csv

from hastings_sampler.posterior.records import Predictions
from hastings_service.exports.draws import Chunk, Draws
from hastings_service.exports.rows import row_batches, row_schema

# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_SIGNS = ("=", "+", "-", "@")


def write(draws: Draws) -> Iterator[Chunk]:
    yield lines([row_schema(draws).names])
    for batch in row_batches(draws):
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(batch, sink, pyarrow.csv.WriteOptions(include_header=False))
        yield memoryview(sink.getvalue())


def write_pages(page: Predictions, page_of: Callable[[int, int], Predictions], stop: int) -> Iterator[bytes]:
    """A table of cells, from its first page and a way to get the rows up to `stop`."""
    yield lines([page["columns"], *page["rows"]])
    while not page["complete"] and page["next_offset"] < stop:
        yield lines((page := page_of(page["next_offset"], stop))["rows"])


def lines(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    cells = ([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode()


def _as_text(name: str) -> str:
    return f"'{name}" if name.lstrip().startswith(FORMULA_SIGNS) else name
