"""Text for a terminal. Users' words may be in it, so control characters are spelt out."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Sequence


def show(text: str = "") -> None:
    """A result, on standard output."""
    print(_printable_lines(text))


def say(text: str) -> None:
    """A remark, on standard error."""
    print(_printable_lines(text), file=sys.stderr)


def as_flags(message: str) -> str:
    """A message about a table names options as the API spells them. Here `header_row` is --header-row."""
    options = "separator|decimal|encoding|header_row|sheet|dates|totals|text|drop_missing"
    return re.sub(f"`({options})`(?= names| would)|(?<=option )`({options})`", _as_flag, message)


def _as_flag(name: re.Match[str]) -> str:
    return "--" + name[0].strip("`").replace("_", "-")


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def show_table(rows: Iterable[Sequence[str]], *, to_the_right: Collection[int] = ()) -> None:
    cells = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[index]) if index in to_the_right else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        )
        print("  ".join(padded).rstrip())


def _printable_lines(text: str) -> str:
    return "\n".join(map(_printable, text.split("\n")))


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
