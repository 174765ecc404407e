"""What the language calls each column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hastings_sampler.table import Column, Table
from hastings_service.tables.errors import quote

RESERVED = frozenset({"and", "or", "not", "for", "in", "require", "target", "ode", "from", "at", "pi", "inf"})
# Letters that are no plain letter with an accent, and signs that tell one header from another.
_SPELLINGS = str.maketrans(
    {"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
    | {"đ": "d", "Đ": "D", "\u0131": "i", "\u03bc": "u", "%": " percent "}
)


def by_name(columns: Sequence[Column]) -> Table:
    """A header that is a name already keeps it. Others make do with what is left: `a_b`, then `a_b_2`."""
    wanted = [_as_name(column.header, position) for position, column in enumerate(columns)]
    own = {name for name, column in zip(wanted, columns, strict=True) if name == column.header}
    repeats = Counter(column.header for column in columns if column.header)
    suffixes: Counter[str] = Counter()
    table: dict[str, Column] = {}
    for stem, column in zip(wanted, columns, strict=True):
        name = stem
        while name in table or (name in own and name != column.header):
            suffixes[stem] += 1
            name = f"{stem}_{suffixes[stem] + 1}"
        table[name] = _repeated(column) if repeats[column.header] > 1 else column
    return table


def _as_name(header: str, position: int) -> str:
    letters = unicodedata.normalize("NFKD", header).translate(_SPELLINGS)
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    name = "_".join(re.findall(r"\w+", plain, re.ASCII))
    if not name:
        return f"column_{position}" if header or position else "row_names"
    if name[0].isdigit():
        return f"x{name}"
    return f"{name}_" if name in RESERVED else name


def _repeated(column: Column) -> Column:
    flaw = f"Several columns have the header {quote(column.header)}. Give each a header of its own."
    return replace(column, flaw=flaw)
