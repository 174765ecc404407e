"""Parquet, sent a column at a time. The numbers of fields and constants are those of parquet.thrift.

pyarrow's writer takes a row group whole, and keeps a kilobyte for each column of each group until the end.
So it can't write many columns in bounded memory. Each column of a group is here one page of plain values.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from hastings_sampler.graph import Array
from hastings_service.exports.draws import Chunk, Draws, Floats, as_chunk
from hastings_service.exports.rows import INDEX, header, index_of
from hastings_service.exports.thrift import Value, binary, i32, i64, listed, struct

GROUP_BYTES = 32 << 20
# Readers too keep a note of every column of every group, so a table with more columns is one group.
MOST_GROUPED_COLUMNS = 1024
_SENT_BYTES = 1 << 20
_MAGIC = b"PAR1"
_INT64, _DOUBLE = i32(2), i32(5)
_REQUIRED = _PLAIN = _DATA_PAGE = _UNCOMPRESSED = i32(0)
_SNAPPY, _RLE = i32(1), i32(3)


def write(draws: Draws) -> Iterator[Chunk]:
    names = [binary(name.encode()) for name in header(draws)]
    unsent, sent, groups = bytearray(_MAGIC), 0, []
    for rows, values in _groups(draws):
        notes, start = [], sent + len(unsent)
        for name, column in zip(names, chain(index_of(draws, rows), values), strict=True):
            notes.append(_write_column(unsent, sent + len(unsent), name, column))
            if len(unsent) >= _SENT_BYTES:
                yield memoryview(unsent)
                unsent, sent = bytearray(), sent + len(unsent)
        groups.append(struct({1: listed(notes), 2: i64(sent + len(unsent) - start), 3: i64(len(rows))}))
    footer = _footer(names, len(draws.chains) * len(draws.draws), groups)
    yield b"".join([unsent, footer, len(footer).to_bytes(4, "little"), _MAGIC])


def _groups(draws: Draws) -> Iterator[tuple[range, Iterable[Floats]]]:
    """Each group's rows, and its columns."""
    chains, length, columns = draws.shape
    if columns > MOST_GROUPED_COLUMNS and chains * length:
        step = max(GROUP_BYTES // (8 * chains * length), 1)
        blocks = (range(columns)[first : first + step] for first in range(0, columns, step))
        yield range(chains * length), (column for some in blocks for column in _joined(draws.pieces(some)))
        return
    held, start, stop = [], 0, 0
    for piece in draws.all_pieces():
        held.append(piece)
        stop += piece.size // columns
        if 8 * columns * (stop - start) >= GROUP_BYTES or stop == chains * length:
            yield range(start, stop), _joined(held)
            held, start = [], stop


def _joined(pieces: Iterable[Floats]) -> Floats:
    """As (column, row)."""
    parts = [piece.reshape(-1, piece.shape[2]).T for piece in pieces]
    return np.concatenate(parts, 1, out=np.empty((len(parts[0]), sum(part.shape[1] for part in parts))))


def _write_column(file: bytearray, offset: int, name: Value, values: Array) -> Value:
    """Gives the footer's note of it. Random floats don't compress, but the index does."""
    is_index = values.dtype.kind == "i"
    page = pa.compress(as_chunk(values), "snappy", asbytes=True) if is_index else as_chunk(values)
    contents = struct({1: i32(len(values)), 2: _PLAIN, 3: _RLE, 4: _RLE})
    head = struct({1: _DATA_PAGE, 2: i32(values.nbytes), 3: i32(len(page)), 5: contents}).encoded
    file += head
    file += page
    note = {
        1: _INT64 if is_index else _DOUBLE,
        2: listed([_PLAIN]),
        3: listed([name]),
        4: _SNAPPY if is_index else _UNCOMPRESSED,
        5: i64(len(values)),
        6: i64(len(head) + values.nbytes),
        7: i64(len(head) + len(page)),
        9: i64(offset),
    }
    if is_index:
        note[12] = struct({3: i64(0), 5: binary(values.max().tobytes()), 6: binary(values.min().tobytes())})
    return struct({2: i64(0), 3: struct(note)})


def _footer(names: list[Value], rows: int, groups: list[Value]) -> bytes:
    kinds = [_INT64] * len(INDEX) + [_DOUBLE] * (len(names) - len(INDEX))
    fields = [struct({1: kind, 3: _REQUIRED, 4: name}) for kind, name in zip(kinds, names, strict=True)]
    schema = listed([struct({4: binary(b"schema"), 5: i32(len(names))}), *fields])
    orders = listed([struct({1: struct({})})] * len(names))
    return struct(
        {1: i32(1), 2: schema, 3: i64(rows), 4: listed(groups), 6: binary(b"hastings"), 7: orders}
    ).encoded
