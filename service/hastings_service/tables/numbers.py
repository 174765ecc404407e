"""Numbers as they are written, with either decimal mark and with or without marks between thousands.

`1.234` and `1,234` can each be read two ways. They are read only where other cells settle which.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hastings_service.tables.cells import Cells, Flags, Floats, as_flags, matching, trim
from hastings_service.tables.options import Decimal

MINUS = "\u2212"
_SIGN = f"[-+{MINUS}]?"
_GAP = "[ '\u00a0\u2009\u202f\u2019]"


@dataclass(frozen=True)
class Notation:
    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        grouped = f"[1-9][0-9]{{0,2}}(?:(?:[{self.thousands}][0-9]{{3}})+|(?:{_GAP}[0-9]{{3}})+)"
        digits = f"(?:[0-9]+|{grouped})(?:[{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+"
        return f"{_SIGN}(?:{digits})(?:[eE]{_SIGN}[0-9]+)?"

    def parse(self, words: pa.Array) -> Floats:
        """Each word's value, or NaN."""
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                return np.array(words.cast(pa.float64()))
        readable = matching(words, self.pattern)
        plain = pc.replace_substring_regex(words.filter(readable), f"[{self.thousands}]|{_GAP}", "")
        plain = pc.replace_substring(pc.replace_substring(plain, self.decimal, "."), MINUS, "-")
        values = np.full(len(words), np.nan)
        values[readable] = plain.cast(pa.float64())
        return values


POINT, COMMA = Notation(".", ","), Notation(",", ".")
NOTATIONS: dict[Decimal, Notation] = {"point": POINT, "comma": COMMA}
NUMBER = f"{POINT.pattern}|{COMMA.pattern}"
_EITHER_WAY = f"{_SIGN}[1-9][0-9]{{0,2}}[.,][0-9]{{3}}"


@dataclass(frozen=True)
class Numbers:
    """For each of a column's words: its value or NaN, and whether it could as well be another number."""

    values: Floats
    ambiguous: Flags


def read_numbers(
    columns: Sequence[Cells], decimal: Decimal | None, usual: Decimal | None, semicolons: bool
) -> tuple[list[Numbers], Decimal | None]:
    """Also the decimal mark, if the file shows one. `usual` settles what neither it nor `decimal` does.

    `semicolons` says that they separate the fields, which is a sign that a point may not be decimal.
    """
    bare = [_without_percent(cells) for cells in columns]
    words = [cells.words if each is None else each for cells, each in zip(columns, bare, strict=True)]
    has_commas = any(_holding(each, ",").any() for each in words)
    if not (decimal or semicolons or usual == "comma" or has_commas):
        found, shown = (
            _read_as(POINT, words),
            {POINT} if any(_holding(x, ".").any() for x in words) else set(),
        )
    else:
        proofs = [] if decimal else [_proofs(each) for each in words]
        shown = {notation for each in proofs for notation in each}
        if settled := decimal or (usual if usual and shown <= {NOTATIONS[usual]} else None):
            found = _read_as(NOTATIONS[settled], words)
        else:
            in_file = shown or (set() if semicolons else {POINT})
            found = [_read(each, own, in_file) for each, own in zip(words, proofs, strict=True)]
    found = [x if each is None else _hundredths(x) for x, each in zip(found, bare, strict=True)]
    return found, next((name for name, notation in NOTATIONS.items() if shown == {notation}), None)


def _read_as(notation: Notation, columns: Sequence[pa.Array]) -> list[Numbers]:
    return [Numbers(notation.parse(words), np.zeros(len(words), np.bool_)) for words in columns]


def _without_percent(cells: Cells) -> pa.Array | None:
    """The words less their signs, if most are percentages. The others become no number at all."""
    signed = as_flags(pc.ends_with(cells.words, "%"))
    if not signed.any() or 2 * signed.sum() <= (~cells.missing_words()).sum():
        return None
    return pc.if_else(signed, trim(pc.utf8_slice_codeunits(cells.words, 0, -1)), "")


def _hundredths(numbers: Numbers) -> Numbers:
    """12.3% is the float nearest to 0.123, which dividing alone may miss."""
    shares = numbers.values / 100
    with np.errstate(over="ignore"):
        rounded = np.round(shares, 12)
    return Numbers(np.where(np.isclose(rounded, shares, 1e-15, 0), rounded, shares), numbers.ambiguous)


def _proofs(words: pa.Array) -> dict[Notation, pa.Array]:
    """The words that only one notation can read, for each notation that has any."""
    marked = words.filter(_holding(words, ".") | _holding(words, ","))
    point, comma = matching(marked, POINT.pattern), matching(marked, COMMA.pattern)
    only = {POINT: point & ~comma, COMMA: comma & ~point}
    return {notation: marked.filter(flags) for notation, flags in only.items() if flags.any()}


def _read(words: pa.Array, proofs: dict[Notation, pa.Array], in_file: set[Notation]) -> Numbers:
    """A column's own cells choose its notation, or else the file's do. Only its own show thousands."""
    ambiguous = matching(words, _EITHER_WAY)
    if proofs:
        notation = max(proofs, key=lambda notation: len(proofs[notation]))
    elif len(in_file) == 1:
        (notation,) = in_file
    else:
        return Numbers(POINT.parse(words), ambiguous)
    if proofs and _holding(proofs[notation], notation.thousands).any():
        ambiguous[:] = False
    return Numbers(notation.parse(words), ambiguous & _holding(words, notation.thousands))


def _holding(words: pa.Array, mark: str) -> Flags:
    return as_flags(pc.match_substring(words, mark))
