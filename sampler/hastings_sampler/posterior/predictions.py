"""Predictions as a table, beside the rows that they are for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hastings_sampler.diagnostics import Reader, Summary
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array
from hastings_sampler.naming import arrays_of
from hastings_sampler.observations.base import spread
from hastings_sampler.posterior.intervals import intervals
from hastings_sampler.posterior.records import Predictions
from hastings_sampler.table import Column, number_type

_KINDS = ("prediction", "observation")


def beside_rows(
    rows: Mapping[str, Array | Column], summary: Summary, read: Reader, chains: int, share: float, page: slice
) -> Predictions:
    """`summary` and `read` are of the job that holds the predictions."""
    names = list(summary["columns"])
    arrays = {x: each for x, each in arrays_of(names).items() if x.partition("_")[0] in _KINDS and each.axes}
    if not arrays:
        raise refuse(
            ("predict",), 'The job holds no predictions for rows. Derive a job from it with "predict".'
        )
    count = len(next(iter(arrays.values())).axes[0])
    wanted, shown = range(count)[page], list[tuple[str, list[Any]]]()
    for name, column in spread(rows).items():
        column = column if isinstance(column, Column) else Column(name, number_type(column), column)
        if column.values.shape == (count,):
            shown.append((column.header or name, column.take(np.array(wanted, int)).cells()))
    for name, (axes, positions) in arrays.items():
        kind, partner = name.partition("_")[0], arrays.get(name.replace(*_KINDS[::-1], 1))
        # A category has chances, and no interval.
        if len(axes[0]) == count and not (
            kind == "observation" and partner and len(partner.axes) > len(axes)
        ):
            places = np.reshape(positions, (count, -1))[page]
            ends = intervals(read, places.ravel().tolist(), chains, summary["draws"], share)
            means = [summary["columns"][names[at]]["mean"] for at in places.ravel()]
            labels = [
                f"[{names[at].split(',', 1)[1]}" if len(axes) > 1 else ""
                for at in positions[: places.shape[1]]
            ]
            parts = {"": means} if kind == "prediction" else {}
            shown += _columns(name, labels, parts | {"_lower": ends[0].tolist(), "_upper": ends[1].tolist()})
    return Predictions(
        columns=[name for name, _ in shown],
        interval=share,
        offset=wanted.start,
        next_offset=max(wanted.start, wanted.stop),
        complete=wanted.stop >= count,
        rows=list(map(list, zip(*(cells for _, cells in shown), strict=True))),
    )


def _columns(name: str, labels: Sequence[str], parts: Mapping[str, list[Any]]) -> list[tuple[str, list[Any]]]:
    """Each part holds a value for each row and label, in row-major order."""
    return [
        (f"{name}{ending}{label}", values[at :: len(labels)])
        for at, label in enumerate(labels)
        for ending, values in parts.items()
    ]
