"""Finds, from the top of a text file, what separates its fields and which row names its columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from hastings_service.tables.cells import MISSING, SPACES
from hastings_service.tables.errors import TableError, quote
from hastings_service.tables.numbers import COMMA, NUMBER

# Where two fit equally well the earlier wins: a comma is the likeliest to be part of a value.
DELIMITERS = "\t;|,"
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 1 << 20

_is_number = re.compile(NUMBER).fullmatch
_is_unit = re.compile(r"[(\[].*[)\]]|\S{0,3}|\S*[/%°]\S*").fullmatch
_is_detail = re.compile(r":$|\b[0-9]{4}\b").search
_is_missing = re.compile(MISSING).fullmatch


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # One for each field of a row. Empty where the file has none.
    headers: Sequence[str]
    # The header's row, counted from 1, and the offset in the text of the row after it.
    row: int
    start: int


@dataclass(frozen=True)
class _Row:
    number: int
    cells: Sequence[str]
    # The offset in the text of the next row.
    end: int
    starts_quoted: bool

    @property
    def count(self) -> int:
        return sum(map(bool, self.cells))

    @cached_property
    def filled(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if not _is_missing(cell)}

    @cached_property
    def numeric(self) -> set[int]:
        return {index for index in self.filled if _is_number(self.cells[index])}


class _Sample:
    """The first rows that aren't empty, as one delimiter splits them."""

    def __init__(self, text: str, delimiter: str, header_row: int | None) -> None:
        self.delimiter = delimiter
        self.header_row = header_row
        self.rows = _split(text, delimiter, header_row or 1)
        # The later half is clear of titles, and so shows what a row of data looks like.
        self.body = self.rows[len(self.rows) // 2 :]
        widths = Counter(len(row.cells) for row in self.body)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)

    @cached_property
    def numeric_share(self) -> float:
        return sum(len(row.numeric) for row in self.body) / max(1, sum(len(row.filled) for row in self.body))

    @cached_property
    def used(self) -> set[int]:
        return {index for row in self.body for index in row.filled if index < self.width}

    @cached_property
    def first_data(self) -> int | None:
        """The position of the first row that has a number where the body has numbers."""
        numbers = Counter(index for row in self.body for index in row.numeric)
        filled = Counter(index for row in self.body for index in row.filled)
        numeric = {index for index in numbers if 2 * numbers[index] >= filled[index]}
        data = (at for at, row in enumerate(self.rows) if row.numeric & numeric and not self._is_note(row))
        return next(data, None)

    @cached_property
    def header(self) -> _Row | None:
        """The first of the fullest rows above the data, if it names most of the columns."""
        if self.header_row:
            return next((row for row in self.rows if row.number == self.header_row), None)
        above = [row for row in self.rows[: self.first_data] if not self._is_comment(row)]
        if not above:
            return None
        # Row names have no header, so a row needs none there to be full.
        header = max(above, key=lambda row: row.count + (not row.cells[0]))
        if self.first_data and len(above[-1].filled) == header.count and self._ends_title(above):
            header = above[-1]
        return header if 2 * header.count > len(self.used) or not header.cells[0] else None

    def headers_of(self, row: _Row) -> list[str]:
        headers = list(row.cells)
        # R's write.table leaves out the header of its row names, which it puts in quotes.
        unmistakable = self.delimiter != "," or all(row.starts_quoted for row in self.body)
        if len(headers) == self.width - 1 and self.width - 1 in self.used and unmistakable:
            names = [row.cells[0] for row in self.body]
            if len(set(names)) == len(names) and all(headers):
                return ["", *headers]
        while len(headers) > self.width and not headers[-1]:
            headers.pop()
        return headers if max(self.used, default=0) >= len(headers) else _padded(headers, self.width)

    def is_one_column_of_numbers(self) -> bool:
        return self.numeric_share > 0.5 and not any(
            "," in row.cells[0] for row in self.rows[: self.first_data][-1:]
        )

    def fit(self) -> tuple[bool, bool, bool, float]:
        """How well the delimiter suits the file, for comparing it with others."""
        fits = self.header is not None and len(self.headers_of(self.header)) == self.width
        exactly = fits and self.header is not None and len(self.header.cells) == self.width
        below = (row for row in self.rows if self.header is not None and row.number > self.header.number)
        evenly = exactly and self.width > 1 and all(len(row.cells) == self.width for row in below)
        return fits, exactly and self.width > 1, evenly, self.numeric_share

    def _ends_title(self, above: Sequence[_Row]) -> bool:
        """In a narrow table a title is as full as the header. An empty row sets it apart, or its words."""
        if len(above) < 2:
            return False
        title, header = above[-2:]
        if header.number > title.number + 1:
            return True
        wordier = "".join(title.cells).count(" ") > "".join(header.cells).count(" ")
        if self.width != 2:
            return self.width == 1 and wordier
        # Neither units, nor a row of data with a word for its number, is a header.
        words = {cell for row in self.rows if row.number > header.number for cell in row.cells}
        all_numbers = all(row.numeric == row.filled for row in self.body)
        is_header = (wordier or all_numbers) and not all(map(_is_unit, header.cells))
        return (is_header or any(map(_is_detail, title.cells))) and words.isdisjoint(header.cells)

    def _is_comment(self, row: _Row) -> bool:
        return row.cells[0].startswith("#") and len(row.cells) != self.width

    def _is_note(self, row: _Row) -> bool:
        """Whether the row is like `Rows exported, 200`."""
        return len(self.used) > 2 and row.filled == {0, 1} and 0 not in row.numeric


def find_layout(text: str, delimiter: str, header_row: int | None, known: Collection[str]) -> Layout:
    """`delimiter` is empty if it isn't given. A row with the most of the `known` headers is the header."""
    top = _top(text)
    samples = [_Sample(top, each, header_row) for each in delimiter or DELIMITERS]
    shared = [
        (sum(x in known for x in row.cells), each, row) for each in samples for row in each.rows if known
    ]
    if (most := max(shared, key=lambda found: found[0], default=None)) and most[0] and not header_row:
        delimiter, header_row = most[1].delimiter, most[2].number
        samples = [_Sample(top, delimiter, header_row)]
    if not all(sample.rows for sample in samples):
        raise TableError(
            f"The file has nothing from row {header_row} on." if header_row else "The file is empty."
        )
    # One column is a candidate if nothing splits the rows, or if they are numbers with decimal commas.
    candidates = [sample for sample in samples if sample.width > 1 or sample.is_one_column_of_numbers()]
    sample = max(candidates or samples, key=_Sample.fit)
    header = sample.header
    if header is None:
        raise _no_header(sample)
    headers = sample.headers_of(header)
    below = [row for row in sample.rows if row.number > header.number]
    if not header_row:
        _check_not_data(header, below)
    if not delimiter and sample.delimiter == "," and len(header.cells) == 2:
        _check_not_decimals(top, header, below)
    return Layout(sample.delimiter, headers, header.number, header.end)


def _top(text: str) -> str:
    if len(text) <= SAMPLE_CHARACTERS:
        return text
    top = text[: text.rfind("\n", 0, SAMPLE_CHARACTERS) + 1]
    if top.count("\n") < 2:
        raise TableError(f"The file's first two rows are over the limit of {SAMPLE_CHARACTERS:,} characters.")
    return top


def _split(text: str, delimiter: str, first_row: int) -> list[_Row]:
    lines = io.StringIO(text)
    rows: list[_Row] = []
    start = 0
    try:
        for number, fields in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
            cells = [field.strip(SPACES) for field in fields]
            if any(cells) and number >= first_row:
                rows.append(_Row(number, cells, lines.tell(), text.startswith('"', start)))
            if len(rows) == SAMPLE_ROWS:
                break
            start = lines.tell()
    except csv.Error:
        # A field is too long: this is not the delimiter, or a quotation is open, which reading will show.
        return rows or [_Row(first_row, [text[:SAMPLE_ROWS]], len(text), starts_quoted=False)]
    return rows


def _padded(headers: list[str], width: int) -> list[str]:
    return headers + [""] * (width - len(headers))


def _no_header(sample: _Sample) -> TableError:
    if sample.header_row:
        return TableError(f"Row {sample.header_row} is empty, so it can't be the header.")
    row = sample.rows[sample.first_data or 0]
    return TableError(
        f"No row names the columns: row {row.number} ({quote(sample.delimiter.join(row.cells))}) looks like "
        f"data. Add a header above it or, if it is the header, set the option `header_row` to {row.number}."
    )


def _check_not_data(header: _Row, below: Sequence[_Row]) -> None:
    """A table of words alone may have no header. Then the first row's words come again in their columns."""
    if all(
        any(row.cells[index : index + 1] == [cell] for row in below)
        for index, cell in enumerate(header.cells)
    ):
        raise TableError(
            f"The words of row {header.number} ({quote(', '.join(header.cells))}) come again below it, so "
            "either the header is missing or it is repeated. Give the file one header, at the top."
        )


def _check_not_decimals(top: str, header: _Row, below: Sequence[_Row]) -> None:
    """`Weight, kg` over `1,09` may be one column. The space shows the doubt, or a zero that pads a number."""
    lines = top[header.end : below[-1].end].split("\n") if below else []
    if not lines or not all(re.fullmatch(COMMA.pattern, line.strip()) for line in lines if line.strip()):
        return
    spaced = ", " in top[: header.end].rstrip("\n").rpartition("\n")[2]
    if spaced or any(re.match("0[0-9]", row.cells[-1]) for row in below):
        raise TableError(
            f"The file is ambiguous: row {below[0].number} ({quote(','.join(below[0].cells))}) may be one "
            "number with a decimal comma, or two. Set the option `separator` to `none` or `comma`."
        )
