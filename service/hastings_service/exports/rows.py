"""Draws as a table with a row for each draw of each chain, which CSV and Parquet share."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hastings_service.exports.draws import Draws, distinct_names

INDEX = ("chain", "draw")


def row_schema(draws: Draws) -> pa.Schema:
    index = [pa.field(name, pa.int64(), nullable=False) for name in INDEX]
    values = [pa.field(name, pa.float64(), nullable=False) for name in distinct_names(draws.columns, INDEX)]
    return pa.schema(index + values)


def row_batches(draws: Draws) -> Iterator[pa.RecordBatch]:
    schema = row_schema(draws)
    chain_numbers = np.asarray(draws.chains, dtype=np.int64)
    done = 0
    for piece in draws.all_pieces():
        rows = piece.reshape(-1, len(draws.columns))
        chain, draw = np.divmod(np.arange(done, done + len(rows)), len(draws.draws))
        done += len(rows)
        columns = [chain_numbers[chain], draw + draws.draws.start, *np.ascontiguousarray(rows.T)]
        yield pa.RecordBatch.from_arrays(list(map(_shared, columns, schema.types)), schema=schema)


def _shared(values: NDArray[np.generic], kind: pa.DataType) -> pa.Array:
    """Unlike `pa.array`, this doesn't import pandas to see whether the values are its."""
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
