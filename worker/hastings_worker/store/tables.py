"""A table as bytes, laid out so that one column, or a few rows, can be read without the rest.

One line of JSON describes it. Then come the rows' numbers, unless they simply count up, and for each column
its values, where each of its levels ends, and the levels in UTF-8. Numbers are 8 bytes, little-endian.
In format 1 the line is a list of columns that holds their levels, and only the values follow it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from hastings_sampler.pausing import reserve
from hastings_sampler.table import DROP_ADVICE, Column, LazyTable, Table

# Ranges of the blob's bytes, each clipped at its end.
Read = Callable[[Sequence[range]], list[bytes]]

_FIRST_READ = 1 << 14
# One more read costs about as much as this many more bytes.
_BYTES_A_READ = 2000


def encode_table(table: Table) -> bytes:
    """The columns are taken to have the first one's file and rows."""
    first = next(iter(table.values()))
    numbers = first.row_numbers().astype("<i8")
    counts_up = bool((np.diff(numbers) == 1).all())
    parts: list[Any] = [] if counts_up else [numbers.data]
    columns = {}
    for name, column in table.items():
        levels = [level.encode() for level in column.levels]
        ends = np.cumsum([0, *map(len, levels)], dtype="<i8")
        parts += [np.ascontiguousarray(column.values, "<f8").data, ends.data, b"".join(levels)]
        columns[name] = [column.header, column.type, column.flaw, column.ordered, len(levels), int(ends[-1])]
    described = {
        "file": first.file,
        "rows": len(numbers),
        "first_row": int(numbers[0]) if counts_up else None,
    }
    return b"".join([to_json(described | {"columns": columns}), b"\n", *parts])


@dataclass(frozen=True)
class _Stored:
    # Without its values, and without its levels if they follow those.
    column: Column
    start: int
    levels: int = 0
    level_bytes: int = 0


class StoredTable:
    def __init__(self, read: Read) -> None:
        line, self._read = b"", read
        while b"\n" not in line:
            line += read([range(len(line), 4 * len(line) + _FIRST_READ)])[0]
        self._start = line.index(b"\n") + 1
        described = from_json(line[: self._start])
        self._stored = self._format_1(described) if isinstance(described, list) else self._format_2(described)
        self._numbers: NDArray[np.int64] | None = None

    @property
    def names(self) -> list[str]:
        return list(self._stored)

    def table(self) -> Table:
        """Each column is read when it is first used."""
        return LazyTable({name: each.column.header for name, each in self._stored.items()}, self._fetch)

    def _format_1(self, described: list[Any]) -> dict[str, _Stored]:
        self.rows: int = described[0][1]
        self._first_row: int | None = 1
        stored = {}
        for number, (name, rows, header, kind, levels, flaw) in enumerate(described):
            # It made a flaw of gaps, and kept neither the file's name nor its rows' numbers.
            own = None if flaw and flaw.endswith(DROP_ADVICE) else flaw
            column = Column(header, kind, np.empty(0), tuple(levels), own, file="the stored rows")
            stored[name] = _Stored(column, self._start + 8 * rows * number)
        return stored

    def _format_2(self, described: dict[str, Any]) -> dict[str, _Stored]:
        self.rows, self._first_row = described["rows"], described["first_row"]
        stored, start = {}, self._start + 8 * self.rows * (self._first_row is None)
        for name, (header, kind, flaw, ordered, levels, level_bytes) in described["columns"].items():
            column = Column(header, kind, np.empty(0), (), flaw, ordered, described["file"])
            stored[name] = _Stored(column, start, levels, level_bytes)
            start += 8 * (self.rows + levels + 1) + level_bytes
        return stored

    def _fetch(self, name: str) -> Column:
        stored, rows = self._stored[name], range(self.rows)
        reserve(8 * self.rows)
        if self._numbers is None:
            self._numbers = self.row_numbers(rows)
        values = np.frombuffer(self._read([_words(stored.start, rows)])[0], "<f8")
        levels = self.levels(name, range(self.level_count(name)))
        return replace(stored.column, values=values, levels=tuple(levels), rows=self._numbers)

    def described(self, name: str) -> Column:
        """A column's header, type and flaw, with no values."""
        return self._stored[name].column

    def row_numbers(self, rows: range) -> NDArray[np.int64]:
        if self._first_row is None:
            return np.frombuffer(self._read([_words(self._start, rows)])[0], "<i8")
        return np.arange(rows.start, rows.stop) + self._first_row

    def page(self, names: Sequence[str], rows: range) -> list[Column]:
        """Some rows of some columns. Text has only the levels of those rows."""
        found = self._read([_words(self._stored[name].start, rows) for name in names])
        columns = []
        for name, data in zip(names, found, strict=True):
            column = replace(self.described(name), values=np.frombuffer(data, "<f8").copy(), levels=())
            if column.type == "text":
                known = ~column.gaps
                codes, column.values[known] = np.unique(column.values[known], return_inverse=True)
                column = replace(column, levels=tuple(self.levels(name, codes.astype(int).tolist())))
            columns.append(column)
        return columns

    def level_count(self, name: str) -> int:
        return self._stored[name].levels or len(self.described(name).levels)

    def levels(self, name: str, codes: Sequence[int]) -> list[str]:
        """`codes` are in order."""
        stored = self._stored[name]
        if not (stored.levels and codes):
            return [stored.column.levels[code] for code in codes]
        start, span = stored.start + 8 * self.rows, range(codes[0], codes[-1] + 1)
        is_dense = len(span) * (8 + stored.level_bytes / stored.levels) < _BYTES_A_READ * len(codes)
        runs = [span] if is_dense else [range(code, code + 1) for code in codes]
        found = self._read([_words(start, range(run.start, run.stop + 1)) for run in runs])
        ends = [(np.frombuffer(data, "<i8") + start + 8 * (stored.levels + 1)).tolist() for data in found]
        texts = self._read([range(each[0], each[-1]) for each in ends])
        levels = [
            text[a - each[0] : b - each[0]].decode()
            for each, text in zip(ends, texts, strict=True)
            for a, b in pairwise(each)
        ]
        return [levels[code - span.start] for code in codes] if is_dense else levels


def _words(start: int, positions: range) -> range:
    return range(start + 8 * positions.start, start + 8 * positions.stop)
