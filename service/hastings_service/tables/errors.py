"""Refusing a file."""

from hastings_sampler.limits import Limits

MAX_COLUMNS = 10_000
SHOWN_CHARACTERS = 60
# A table may unpack to twice what the most cells allowed take as floats.
BYTES_PER_CELL = 16


class TableError(ValueError):
    """A file that can't be read as a table. The message says why, and what to do."""


def check_size(rows: int, columns: int, limits: Limits) -> None:
    if columns > MAX_COLUMNS:
        raise TableError(f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > limits.max_elements:
        raise TableError(
            f"The table has {rows:,} rows of {columns:,} columns, "
            f"and the limit is {limits.max_elements:,} cells (max_elements)."
        )


def quote(text: str) -> str:
    """A user's text for a message: short, and with anything invisible spelt out."""
    return repr(text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "...")
