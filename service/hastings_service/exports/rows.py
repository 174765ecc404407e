"""Draws as a table with a row for each draw of each chain, which CSV and Parquet share."""

import numpy as np
from numpy.typing import NDArray

from hastings_service.exports.draws import Draws, distinct_names

INDEX = ("chain", "draw")


def header(draws: Draws) -> list[str]:
    return [*INDEX, *distinct_names(draws.columns, INDEX)]


def index_of(draws: Draws, rows: range) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    chains, numbers = np.divmod(np.arange(rows.start, rows.stop), len(draws.draws))
    return np.asarray(draws.chains, np.int64)[chains], numbers + draws.draws.start
