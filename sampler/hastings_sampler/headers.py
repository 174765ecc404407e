"""What the language calls each column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

LONGEST_NAME = 150
# The language's words, and the constants that a column would hide.
RESERVED = frozenset({"and", "or", "not", "for", "ode", "require", "None", "log_density", "pi", "inf"})
# Letters that are no plain letter with an accent, and signs that tell one header from another.
_SPELLINGS = str.maketrans(
    {"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
    | {"đ": "d", "Đ": "D", "\u0131": "i", "%": " percent "}
)


def names_for(headers: Sequence[str]) -> list[str]:
    """A header that is a name already keeps it. Others make do with what is left: `a_b`, then `a_b_2`."""
    wanted = [_as_name(header, position) for position, header in enumerate(headers)]
    own = {name for name, header in zip(wanted, headers, strict=True) if name == header}
    suffixes: Counter[str] = Counter()
    names: dict[str, None] = {}
    for stem, header in zip(wanted, headers, strict=True):
        name = stem
        while name in names or (name in own and name != header):
            suffixes[stem] += 1
            name = f"{stem}_{suffixes[stem] + 1}"
        names[name] = None
    return list(names)


def _as_name(header: str, position: int) -> str:
    letters = unicodedata.normalize("NFKC", header).translate(_SPELLINGS)
    name = "_".join(re.findall(r"\w+", "".join(map(_unaccented, letters))))[:LONGEST_NAME]
    if not name:
        return f"column_{position}" if header or position else "row_names"
    if name[0].isdigit():
        return f"x{name}"
    return f"{name}_" if name in RESERVED else name


def _unaccented(letter: str) -> str:
    """Latin letters lose their accents, to be easy to type. Other scripts stay as they are."""
    base = unicodedata.normalize("NFD", letter)[0]
    return base if base.isascii() else letter
