"""CSV, with each number in the fewest digits that read back as the same float."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hastings_sampler.posterior.records import Predictions
from hastings_service.exports.draws import Chunk, Draws, Floats
from hastings_service.exports.rows import header, index_of

# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_SIGNS = ("=", "+", "-", "@")
_PIECE_VALUES = 1 << 16


def write(draws: Draws) -> Iterator[Chunk]:
    """The values go to Arrow as one array, as its own writer takes kilobytes for each column."""
    yield lines([header(draws)])
    width, done = len(draws.columns), 0
    for piece in _small_pieces(draws):
        rows = range(done, done := done + len(piece))
        cells = pa.FixedSizeListArray.from_arrays(_written(np.ravel(piece)), width)
        values = pc.binary_join(cells.cast(pa.list_(pa.string())), _text(","))
        table = pc.binary_join_element_wise(*map(_written, index_of(draws, rows)), values, _text(","))
        whole = pa.ListArray.from_arrays(_shared(np.array([0, len(rows)], np.int32)), table)
        yield memoryview(pc.binary_join(whole, _text("\n"))[0].as_buffer())
        yield b"\n"


def _small_pieces(draws: Draws) -> Iterator[Floats]:
    """As (row, column). Text takes several times the room of the values, in each of several copies."""
    for piece in draws.all_pieces():
        rows = piece.reshape(-1, len(draws.columns))
        yield from np.array_split(rows, min(len(rows), -(-rows.size // _PIECE_VALUES)))


def _shared(values: NDArray[np.generic]) -> pa.Array:
    """Unlike `pa.array`, this doesn't import pandas to see whether the values are its."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _written(values: NDArray[np.generic]) -> pa.Array:
    return _shared(values).cast(pa.string())


def _text(word: str) -> pa.Scalar:
    ends = pa.py_buffer(np.array([0, len(word)], np.int32))
    return pa.StringArray.from_buffers(1, ends, pa.py_buffer(word.encode()))[0]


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
