"""The names of an array's columns, such as `r[308,Days]`, and the way back from the names to the array.

A comma with no space after it separates two labels. A label is put in JSON's quotes only where the names
would otherwise be read as another array's.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

# For each axis the names of its elements, or None if they are numbered. Empty if no axis is named.
Axes = tuple[tuple[str, ...] | None, ...]

_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_PLAIN = r"(?:[^,]|, )*"
_LABEL = re.compile(rf"({_QUOTED}|{_PLAIN}),(?! )")
_is_quoted, _is_plain = re.compile(_QUOTED).fullmatch, re.compile(rf'(?![ "]){_PLAIN}').fullmatch
_is_whole = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch


class Layout(NamedTuple):
    """An array's labels along each axis, and the positions of its columns in row-major order."""

    axes: list[list[int] | list[str]]
    positions: list[int]


def column_names(name: str, shape: Sequence[int], origin: int = 0, axes: Axes = ()) -> list[str]:
    if not (shape and all(shape)):
        return [] if shape else [name]
    labels = [
        list(named or map(str, range(origin, origin + length)))
        for length, named in zip(shape, axes or [None] * len(shape), strict=True)
    ]
    awkward = any(not _is_plain(label) for named in axes for label in named or ())
    if awkward and _axes(list(map(",".join, product(*labels)))) != labels:
        labels = [[x if _is_plain(x) else json.dumps(x, ensure_ascii=False) for x in each] for each in labels]
    return [f"{name}[{','.join(index)}]" for index in product(*labels)]


def arrays_of(columns: Sequence[str]) -> dict[str, Layout]:
    """Of all the columns of a job. An axis whose labels are all whole numbers has them as such."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for position, column in enumerate(columns):
        name, _, inside = column.partition("[")
        found[name][position] = inside[:-1]
    return {
        name: Layout([] if columns[min(each)] == name else _typed(_axes([*each.values()])), list(each))
        for name, each in found.items()
    }


def are_ids(labels: Sequence[str]) -> bool:
    return all(map(_is_whole, labels))


def _typed(axes: list[list[str]]) -> list[list[int] | list[str]]:
    return [list(map(int, labels)) if are_ids(labels) else labels for labels in axes]


def _axes(insides: list[str]) -> list[list[str]]:
    """Several if the text in the brackets splits into a whole grid, and otherwise one."""
    split = [tuple(_LABEL.findall(f"{inside},")) for inside in insides]
    axes = [list(dict.fromkeys(along)) for along in zip(*split, strict=False)]
    if math.prod(map(len, axes)) != len(split) or list(product(*axes)) != split:
        axes = [insides]
    return [[json.loads(label) if _is_quoted(label) else label for label in labels] for labels in axes]
