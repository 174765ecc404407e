"""Reads CSV and its relatives. Every row below the header is kept, or is empty, or gets the file refused."""

import csv
import io
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hastings_sampler.limits import Limits
from hastings_service.tables.cells import SPACES, Cells, Integers, as_flags, trim
from hastings_service.tables.errors import TableError, check_size, quote
from hastings_service.tables.layout import Layout, find_layout
from hastings_service.tables.options import Encoding

BLOCK_BYTES = 16 << 20
SAMPLE_CELLS = 10_000
MAX_UNEVEN_EMPTY_ROWS = 100_000
GZIP_MAGIC = b"\x1f\x8b"
# A file of one column is split at a control character that no table holds.
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "none": "\x1f"}
_QUOTED_OR_SPACES = re.compile(r'("[^"\n]*")|^[ \t]+|[ \t]+$|([ \t])[ \t]*', re.MULTILINE)


def read_delimited(
    text: str, separator: str, header_row: int | None, known: Collection[str], limits: Limits
) -> tuple[list[Cells], str]:
    """The columns, and what separated them. `known` are headers that the file is expected to have."""
    if separator in ("space", " "):
        text, separator = _QUOTED_OR_SPACES.sub(lambda found: found[1] or "\t" * bool(found[2]), text), "tab"
    layout = find_layout(text, _DELIMITERS.get(separator, separator), header_row, known)
    text = text[layout.start :].rstrip("\n")
    check_size(text.count("\n") + 1, len(layout.headers), limits)
    return _read_cells(text, layout), layout.delimiter


def decode(body: bytes, encoding: Encoding) -> str:
    if body.startswith(GZIP_MAGIC):
        raise TableError("The file is compressed with gzip. Unpack it first.")
    advice = "Save it as CSV UTF-8, or set the option `encoding`, for example to `windows-1252` or `utf-16`."
    try:
        text = io.TextIOWrapper(io.BytesIO(body), encoding).read()
    except UnicodeError as error:
        raise TableError(f"The file is not {encoding} text. {advice}") from error
    if "\0" in text:
        raise TableError(f"The file holds zero bytes, so it is not {encoding} text. {advice}")
    return text.removeprefix("\ufeff")


def _read_cells(text: str, layout: Layout) -> list[Cells]:
    fields, rows = _parse(text, layout)
    columns = [_unquote(trim(field.fill_null(""))) for field in fields]
    kept = np.zeros(len(rows), np.bool_)
    for words in columns:
        kept |= as_flags(pc.not_equal(words, ""))
    if len(fields) == 1:
        # Alone on its line, "" is how a missing value is told from an empty row.
        kept |= as_flags(pc.equal(fields[0], "").fill_null(False))
    if not kept.any():
        raise TableError(f"The file has no rows of data below its header, which is row {layout.row}.")
    rows = rows[kept]
    positions = np.arange(len(rows))
    return [
        _as_cells(header, rows, words if kept.all() else words.filter(kept), positions)
        for header, words in zip(layout.headers, columns, strict=True)
        if header or pc.max(pc.binary_length(words)).as_py()
    ]


def _as_cells(header: str, rows: Integers, words: pa.Array, positions: Integers) -> Cells:
    """Words that repeat are kept once, as all that follows is done for each."""
    if 2 * len(pc.unique(words[:SAMPLE_CELLS])) > SAMPLE_CELLS:
        return Cells(header, rows, words, positions)
    encoded = words.dictionary_encode()
    return Cells(header, rows, encoded.dictionary, np.asarray(encoded.indices))


class _UnevenRows:
    """Is asked about each row that has too few or too many fields, and lets only empty ones pass."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.skipped: list[int] = []
        self.fault: str | None = None

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        number = self._layout.row + row.number
        if row.text.strip(SPACES + self._layout.delimiter) or len(self.skipped) == MAX_UNEVEN_EMPTY_ROWS:
            self.fault = (
                f"Row {number} ({quote(row.text)}) has {row.actual_columns} of the fields that "
                f"{self._layout.delimiter!r} separates, where the header has {row.expected_columns}. "
                "Mend or remove the row. A value that holds the separator needs quotes round it. "
                "If the file is split by something else, or by nothing, set the option `separator`."
            )
            return "error"
        self.skipped.append(number)
        return "skip"


def _parse(text: str, layout: Layout) -> tuple[list[pa.Array], Integers]:
    """The fields as written, null where there is nothing at all, and the number of each row."""
    names = [str(index) for index in range(len(layout.headers))]
    uneven = _UnevenRows(layout)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(f"{text}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=uneven,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        too_long = f"A row is over the limit of {BLOCK_BYTES:,} bytes. Is a quotation mark left open?"
        raise TableError(uneven.fault or too_long) from error
    count = len(table) + len(uneven.skipped)
    if count <= text.count("\n"):
        _check_quotations(text, layout)
    rows = np.setdiff1d(np.arange(count) + layout.row + 1, uneven.skipped, assume_unique=True)
    return [column.combine_chunks() for column in table.columns], rows.astype(np.int64)


def _check_quotations(text: str, layout: Layout) -> None:
    """A value may span lines, but Arrow also lets a stray quotation mark swallow the rows after it."""
    row = layout.row + 1
    try:
        for _ in csv.reader(io.StringIO(text), delimiter=layout.delimiter, strict=True):
            row += 1
    except csv.Error as error:
        raise TableError(f"Row {row} opens a quotation that is not closed at the end of a value.") from error


def _unquote(words: pa.Array) -> pa.Array:
    """Arrow leaves the quotes on a value that has a space before them."""
    if not pc.any(pc.starts_with(words, '"')).as_py():
        return words
    return trim(pc.replace_substring_regex(words, '^"([^"]*)"$', r"\1"))
