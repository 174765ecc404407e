"""A written model's data, with new rows after its own."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from hastings_sampler.data import as_column
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array
from hastings_sampler.observations.base import values_of
from hastings_sampler.observations.terms import sizes
from hastings_sampler.observations.written import OfWritten
from hastings_sampler.table import Column
from hastings_sampler.targets.rows import columns_of, prepared
from hastings_sampler.targets.spec import TargetSpec

Data = Array | Column


class Joined:
    def __init__(self, model: OfWritten, rows: Mapping[str, Data], outcomes: Collection[str]) -> None:
        self._spec, table, _ = prepared(model.spec, model.table)
        self._outcomes, self._names = outcomes, model.given
        shapes = str([each.shape for each in self._spec.variables or ()])
        self._sizes = sizes(model.statements) | set(re.findall(r"\w+", shapes))
        words = set(re.findall(r"\w+", f"{model.text} {[dict(each) for each in self._spec.variables or ()]}"))
        words -= {variable.name for variable in model.target.variables}
        old: dict[str, Data] = {**self._spec.data, **columns_of(self._spec, table)}
        self._old = {name: data for name, data in old.items() if name in words}
        self.new_levels: dict[str, list[str]] = {}
        self._new = {}
        for name, data in self._old.items():
            if (given := rows.get(name, rows.get(getattr(data, "header", name)))) is not None:
                try:
                    self._new[name] = self._like(name, given)
                except ValueError as error:
                    raise refuse(("predict", name), str(error)) from None
        counts = {(len(values_of(self._old[name])), len(values_of(new))) for name, new in self._new.items()}
        if len(counts) != 1:
            known = ", ".join(name for name, data in self._old.items() if values_of(data).ndim)
            message = f"Give columns of one length, for data of one length. The model has: {known[:500]}."
            raise refuse(("predict",), message)
        self._before, self._added = counts.pop()
        # The data that have a value for each row, and none for some of the new ones.
        self.lacking = [
            name
            for name, data in self._old.items()
            if values_of(data).shape[:1] == (self._before,)
            and (name not in self._new or (name in outcomes and np.isnan(values_of(self._new[name])).any()))
        ]

    def _like(self, name: str, given: Data) -> Data:
        old = self._old[name]
        if not isinstance(old, Column):
            if not old.ndim or isinstance(given, Column) or given.shape[1:] != old.shape[1:]:
                raise ValueError(f"The fit's data have shape {list(old.shape)}, and these are not more rows.")
            return given
        new = as_column(old.header, given)
        if self._names.meaning(name).ids and new.type == "text":
            self._old[name] = old = old.as_factor()
        new = new.as_rows_of(old, new_levels=name not in self._outcomes)
        if old.type == "text" or self._names.meaning(name).ids:
            known = set(old.distinct().levels)
            if fresh := [level for level in new.distinct().levels if level not in known]:
                self.new_levels[name] = fresh
        return new

    def spec(self, high: Collection[str]) -> TargetSpec:
        """What is lacking is the least of the fit's values or, if `high`, the greatest.

        A size that counts the fit's rows comes to count all.
        """
        data = dict(self._old)
        for name, old in self._old.items():
            values = values_of(old)
            if not values.ndim and values == self._before and name in self._sizes:
                data[name] = values + self._added
            elif name in self._new or name in self.lacking:
                data[name] = self._extended(name, old, np.nanmax if name in high else np.nanmin)
        return self._spec.model_copy(update={"data": data, "dataset": None})

    def _extended(self, name: str, old: Data, filler: Callable[..., Array]) -> Data:
        new = self._new.get(name)
        added = np.full((self._added, *values_of(old).shape[1:]), np.nan) if new is None else values_of(new)
        if name in self.lacking:
            added = np.where(np.isnan(added), filler(values_of(old), axis=0), added)
        values = np.concatenate([values_of(old), added])
        if not isinstance(old, Column):
            return values
        new = new if isinstance(new, Column) else replace(old, values=added, rows=None)
        kind = "real" if "real" in (old.type, new.type) else old.type
        return replace(
            new, type=kind, values=values, rows=np.concatenate([old.row_numbers(), new.row_numbers()])
        )
