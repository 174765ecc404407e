"""A column as a file holds it, before anything is made of it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hastings_sampler.table import Column, ColumnType
from hastings_service.tables.errors import quote

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# With the byte-order mark and the zero-width space, which come along when text is pasted.
SPACES = " \t\n\r\v\f\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
# How programs, spreadsheets and people say that there is no value.
MISSING = r"(?i:|na|n/a|n\.a\.|<na>|-?nan|null|\\N|\?|\.+|-+|#n/a|#[a-z/0]+[!?]|##+" + "|\u2013|\u2014)"


@dataclass(frozen=True)
class _Stored:
    header: str
    # Each cell's row, as a spreadsheet numbers it.
    rows: Integers
    file: str = field(default="", kw_only=True)

    def blank(self) -> Column:
        return Column(self.header, "text", np.empty(0), file=self.file, rows=self.rows)


@dataclass(frozen=True)
class Cells(_Stored):
    """A column of text."""

    # Trimmed, and each used by some cell. A cell's text is `words[positions[i]]`.
    words: pa.Array
    positions: Integers
    # Whether the file declares that the words are levels, and that this is their order.
    factor: bool = False
    ordered: bool = False

    def first(self, flagged: Flags) -> str:
        """The start of a sentence about the first cell with a flagged word."""
        index = int(flagged[self.positions].argmax())
        return f"{self.blank().place(index)} holds {quote(self.words[int(self.positions[index])].as_py())}"

    def missing_words(self) -> Flags:
        missing = matching(self.words, "" if self.factor else MISSING)
        # Beside plus signs, a minus sign is a level.
        return missing & ~matching(self.words, "-+") if matching(self.words, r"\++").any() else missing

    def missing(self) -> Flags:
        return self.missing_words()[self.positions]

    def keep(self, kept: Flags) -> Self:
        used, positions = np.unique(self.positions[kept], return_inverse=True)
        return replace(self, words=self.words.take(used), positions=positions, rows=self.rows[kept])


@dataclass(frozen=True)
class Values(_Stored):
    """A column that the file holds as numbers, with NaN for a missing one."""

    values: Floats
    type: ColumnType | None = None
    # The column's type in the file, if it is one that can't be read as numbers.
    foreign_type: str | None = None

    def missing(self) -> Flags:
        return np.isnan(self.values) & (self.foreign_type is None)

    def keep(self, kept: Flags) -> Self:
        return replace(self, values=self.values[kept], rows=self.rows[kept])


def trim(words: pa.Array) -> pa.Array:
    return pc.utf8_trim(words, SPACES)


def matching(words: pa.Array, pattern: str) -> Flags:
    return as_flags(pc.match_substring_regex(words, f"^(?:{pattern})$"))


def as_flags(booleans: pa.Array) -> Flags:
    return np.asarray(booleans, dtype=np.bool_)
