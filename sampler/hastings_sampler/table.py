"""A dataset as a target sees it: named numeric columns, some of which may be unusable."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Column:
    header: str
    type: Literal["real", "integer", "boolean", "text"]
    # A boolean is 1 or 0. A text value is its position in `levels`.
    values: NDArray[np.float64]
    levels: tuple[str, ...] = ()
    # Why no model may use this column, naming the row and the value. None for a sound column.
    flaw: str | None = None


# Columns by their names in the language.
Table = Mapping[str, Column]
