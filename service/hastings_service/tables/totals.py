"""Finds rows that sum up the others. Their numbers show it, whatever language their label is in."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from hastings_sampler.table import Column
from hastings_service.tables.cells import Cells, Floats, as_flags

_is_label = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?|average:?|mean:?").fullmatch
_LAST_ROWS = 3
# The terms that a sum needs to be no coincidence: in one column, or in all where every column adds up.
_TERMS_IN_ONE, _TERMS_IN_ALL = 5, 4
_CHANCE_OF_MEANS = 1e-4


@np.errstate(all="ignore")
def find_totals(columns: Sequence[Column], cells: Sequence[Cells]) -> list[int]:
    """The positions of such rows, and of any notes below them. They are among the last few, or first."""
    count = len(columns[0].values)
    last = range(max(count - _LAST_ROWS, 1), count)
    # Below a total there may be a mean, or a note.
    end = next((row for row in last if _ends_data(columns, row)), count - _is_labelled(cells))
    return [0] * (end > _TERMS_IN_ONE and _sums_up(columns, 0, slice(1, end))) + list(
        range(max(end, 1), count)
    )


def _ends_data(columns: Sequence[Column], end: int) -> bool:
    numbers = [column.values for column in columns if column.type in ("real", "integer")]
    later = (row for row in range(end + 1, len(columns[0].values)) if any(x[row] == x[row] for x in numbers))
    return all(_sums_up(columns, row, slice(end)) for row in (end, *later))


def _is_labelled(cells: Sequence[Cells]) -> bool:
    """Whether the last row starts with an English word for it, as its numbers may have been edited since."""
    first = next((each for each in cells if each.words[each.positions[-1]].as_py()), cells[0])
    label = first.words[first.positions[-1]].as_py()
    is_own = _is_label(label) and as_flags(pc.equal(first.words, label))[first.positions].sum() == 1
    return len(cells) > 1 and bool(is_own)


def _sums_up(columns: Sequence[Column], row: int, others: slice) -> bool:
    terms, chance, explained = [0], 1.0, True
    for column in columns:
        if column.type not in ("real", "integer") or not np.isfinite(value := column.values[row]):
            continue
        values = column.values[others]
        if not len(values := values[np.isfinite(values)]):
            continue
        terms.append(_terms(value, values))
        odds = _chance_of_mean(value, values)
        explained &= bool(terms[-1]) or odds is not None or value == values.sum()
        chance *= 1.0 if odds is None else odds
    # A label tells against a coincidence.
    is_labelled = any(column.type == "text" or column.flaw for column in columns)
    by_all = max(terms) > 2 and sum(terms) + is_labelled >= _TERMS_IN_ALL
    return bool(max(terms) >= _TERMS_IN_ONE or (explained and (by_all or chance < _CHANCE_OF_MEANS)))


def _unit(values: Floats) -> float:
    """The last decimal place that they are written to."""
    return next((10.0**-n for n in range(12) if (np.round(values[:1000], n) == values[:1000]).all()), 1e-12)


def _terms(total: float, values: Floats) -> int:
    """How many values add up to it, or 0 if they don't, or cancel so that they well might by chance."""
    unit, count = _unit(values), int(np.count_nonzero(values))
    # A spreadsheet shows its cells rounded, but adds them up whole.
    slack = (unit < 1) * unit * np.sqrt(count) + 1e-12 * np.abs(values).sum()
    # With subtotals among them, the values add up to twice the total.
    error = min(abs(values.sum() - total), abs(values.sum() - 2 * total) if count > 8 else np.inf)
    if values.min() < 0 < values.max():
        return count * bool(error < 1e-9 * abs(total) and unit < 1e-3 * values.std())
    return count * bool(count > 1 and error <= slack and abs(total) > np.abs(values).max() + slack)


def _chance_of_mean(mean: float, values: Floats) -> float | None:
    """That a row of data would be as near their mean as this is, if it is their mean."""
    unit = min(_unit(np.array([mean])), _unit(values))
    if abs(values.mean() - mean) > 0.6 * unit:
        return None
    # The middle of a design is often a row of it.
    return 1.0 if unit == 1 or mean in values else min(1.0, unit / float(values.std()))
