"""Central intervals of any width, exact however many draws there are, in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from hastings_sampler.diagnostics.records import Floats, Reader, Summary
from hastings_sampler.errors import refuse

# The most values that are read at once.
_VALUES = 1 << 21
_DIGIT_BITS = 16
_SIGN = np.uint64(1 << 63)


def intervals(read: Reader, columns: Sequence[int], chains: int, draws: int, share: float) -> Floats:
    """(2, column): the ends between which this share of each column's draws lie. NaN if one of them is."""
    if not 0 < share < 1:
        raise refuse(("interval",), "An interval is a share above 0 and below 1, such as 0.95.")
    if not draws:
        return np.full((2, len(columns)), np.nan)
    levels, width = np.array([1 - share, 1 + share]) / 2, _VALUES // (chains * draws)
    ends = [np.empty((2, 0))]
    for first in range(0, len(columns), width or 1):
        with np.errstate(invalid="ignore"):
            if width:
                block = read(columns[first : first + width], range(draws)).transpose(2, 0, 1)
                ends.append(np.quantile(np.sort(block.reshape(len(block), -1)), levels, axis=1))
            else:
                ends.append(_long_quantiles(read, columns[first], chains, draws, levels)[:, None])
    return np.hstack(ends)


def with_intervals(
    summary: Summary, columns: Sequence[str], read: Reader, chains: int, share: float
) -> Summary:
    """With `lower` and `upper` in each column that it has, of all those that can be read."""
    places = [at for at, name in enumerate(columns) if name in summary["columns"]]
    ends = intervals(read, places, chains, summary["draws"], share)
    shown: dict[str, Any] = dict(summary["columns"])
    for at, (lower, upper) in zip(
        places, np.where(np.isfinite(ends), ends, cast(float, None)).T, strict=True
    ):
        shown[columns[at]] = {**shown[columns[at]], "lower": lower, "upper": upper}
    return cast(Summary, {**summary, "columns": shown, "interval": share})


def _long_quantiles(read: Reader, column: int, chains: int, draws: int, levels: Floats) -> Floats:
    """Finds the order statistics a digit at a time, from the bits of the floats in an order that sorts."""

    def keys() -> Iterator[np.ndarray[Any, np.dtype[np.uint64]]]:
        step = max(_VALUES // chains, 1)
        for first in range(0, draws, step):
            values = read([column], range(first, min(first + step, draws))).ravel()
            if np.isnan(values).any():
                raise FloatingPointError
            bits = values.view(np.uint64)
            yield np.where(bits & _SIGN, ~bits, bits | _SIGN)

    places = levels * (chains * draws - 1)
    ranks, found = np.concatenate([np.floor(places), np.ceil(places)]), np.zeros(4, np.uint64)
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        counts = np.zeros((4, 1 << _DIGIT_BITS))
        try:
            for some in keys():
                leading = some >> np.uint64(shift)
                for count, prefix in zip(counts, found, strict=True):
                    digits = leading[leading >> np.uint64(_DIGIT_BITS) == prefix].astype(np.uint16)
                    count += np.bincount(digits, minlength=len(count))
        except FloatingPointError:
            return np.full(2, np.nan)
        below = counts.cumsum(axis=1) <= ranks[:, None]
        ranks -= (counts * below).sum(axis=1)
        found = found << np.uint64(_DIGIT_BITS) | below.sum(axis=1).astype(np.uint64)
    low, high = np.where(found & _SIGN, found ^ _SIGN, ~found).view(float).reshape(2, 2)
    quantiles: Floats = low + (high - low) * (places % 1)
    return quantiles
