"""Which columns and chains a query asks for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from hastings_sampler.errors import refuse, suggest

LOG_DENSITY = "log_density"

# A comma separates items unless it is inside brackets, as in w[1,2].
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,])+")
_CHAINS = re.compile(r"([0-9]{1,9})(?::([0-9]{1,9}))?")


def select_columns(columns: Sequence[str], asked: Sequence[str] | None) -> list[int]:
    """Positions in a job's `columns`. The log density comes after the last, and only when asked for."""
    return select_names([*columns, LOG_DENSITY] if asked else columns, asked, "job")


def select_names(columns: Sequence[str], asked: Sequence[str] | None, holder: str) -> list[int]:
    """Positions in `columns`, in the order asked. The name of an array stands for all of its elements."""
    if not asked:
        return list(range(len(columns)))
    known = defaultdict(list)
    for position, name in enumerate(columns):
        for alias in {name, name.partition("[")[0]}:
            known[alias].append(position)

    most_commas = max(name.count(",") for name in columns)
    names = (name for value in asked for name in _names(value, known, most_commas, holder))
    return _distinct("columns", (known[name] for name in names))


def _names(value: str, known: Collection[str], most_commas: int, holder: str) -> Iterator[str]:
    """A level may hold commas, spaces and brackets, so each name is the longest known one that fits."""
    pieces, start = value.split(","), 0
    while start < len(pieces):
        for stop in range(min(start + most_commas + 1, len(pieces)), start, -1):
            text = ",".join(pieces[start:stop]).strip()
            if (name := text if text in known else text.replace(" ", "")) in known:
                yield name
                break
        else:
            if name or not value.strip(", "):
                name = next(_items([",".join(pieces[start:])]))
                message = f"The {holder} has no column {name!r}.{suggest(name, known)}"
                raise refuse(("query", "columns"), message)
        start = stop


def select_chains(count: int, asked: Sequence[str] | None) -> list[int]:
    """Chain numbers, in the order asked. `4:8` stands for 4, 5, 6 and 7."""
    if not asked:
        return list(range(count))

    def numbers(item: str) -> range:
        match = _CHAINS.fullmatch(item.replace(" ", ""))
        chains = range(int(match[1]), int(match[2] or int(match[1]) + 1)) if match else None
        if not chains or chains.stop > count:
            message = f"{item!r} is not a chain from 0 to {count - 1}, or a range of them such as 0:{count}."
            raise refuse(("query", "chains"), message)
        return chains

    return _distinct("chains", map(numbers, _items(asked)))


def _items(values: Sequence[str]) -> Iterator[str]:
    for value in values:
        yield from map(str.strip, _ITEM.findall(value) or [value])


def _distinct(parameter: str, groups: Iterable[Sequence[int]]) -> list[int]:
    chosen: dict[int, None] = {}
    for group in groups:
        expected = len(chosen) + len(group)
        chosen.update(dict.fromkeys(group))
        if len(chosen) < expected:
            raise refuse(("query", parameter), f"Some of these {parameter} are named twice.")
    return list(chosen)
