"""NumPy's format: a header, then the array (chain, draw, column) as it lies in memory."""

import io
from collections.abc import Iterator

import numpy as np

from hastings_service.exports.draws import Chunk, Draws, as_chunk


def write(draws: Draws) -> Iterator[Chunk]:
    header = io.BytesIO()
    description = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": draws.shape}
    np.lib.format.write_array_header_1_0(header, description)
    yield header.getvalue()
    yield from map(as_chunk, draws.all_pieces())
