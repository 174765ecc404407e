"""The two ways a job goes wrong: a spec that is refused, and a run that fails."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    """One fault in a spec. `line` and `column` count from 1 and point into an expression."""

    loc: Location
    msg: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.loc)) or 'spec'}: {self.msg}"


class SpecError(ValueError):
    """A spec that can't be run."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def refuse(loc: Location, msg: str) -> SpecError:
    return SpecError(Problem(loc, msg))


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, after a space, that offers a known name; empty if none is close, in any letter case."""
    folded = {each.casefold(): each for each in sorted(known)}
    nearest = difflib.get_close_matches(name[:100].casefold(), folded, n=1)
    return f" The nearest known name is {folded[nearest[0]]!r}." if nearest else ""


class SamplingError(RuntimeError):
    """A job that failed while it ran.

    From `sample()` it carries the draws so far: as `samples`, and as a `result` with their findings.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.samples: NDArray[np.float64] | None = None
        self.result: Any = None


def beyond_floats(symptom: str) -> SamplingError:
    return SamplingError(
        "precision_not_reached",
        f"{symptom} Either much of the mass lies where floats can't hold it, or there is no finite integral. "
        "Give that variable a tighter prior, or sample its log.",
    )


def show_point(values: Collection[float], names: Sequence[str] = ()) -> str:
    """A position in a message: its first coordinates, by name or as a list."""
    parts = [f"{value:.6g}" for value in islice(values, 8)]
    parts = [f"{name} = {part}" for name, part in zip(names, parts, strict=False)] or parts
    text = ", ".join(parts + ["..."] * (len(values) > 8))
    return text if names or len(values) == 1 else f"[{text}]"
