"""The names that a text is given: variables, data, and a table's columns, which are read as they are used."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.meanings import PLAIN, Meaning, with_gaps_marked
from hastings_sampler.table import Table


class FlawedColumnError(ValueError):
    """A dataset's column that no model may use."""


class Names(Mapping[str, Node]):
    """Values by name, and the meanings and defined functions that go with them. A value hides a column.

    Reading a flawed column raises FlawedColumnError, so only a use of it is refused.
    """

    def __init__(self, values: Mapping[str, Node], columns: Table | None = None) -> None:
        self.functions: Mapping[str, Callable[..., Any]] = {}
        self._meanings: Mapping[str, Meaning] = {}
        self._columns: Table = {} if columns is None else columns
        self._read: dict[str, tuple[Node, Meaning]] = {}
        if isinstance(values, Names):
            vars(self).update(vars(values))
        else:
            self._values = dict(values)

    def __getitem__(self, name: str) -> Node:
        return self._values[name] if name in self._values else self._column(name)[0]

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._columns, *self._values]))

    def __len__(self) -> int:
        return len({*self._columns, *self._values})

    def meaning(self, name: str) -> Meaning:
        if name in self._meanings or name in self._values or name not in self._columns:
            return self._meanings.get(name, PLAIN)
        return self._column(name)[1]

    def _column(self, name: str) -> tuple[Node, Meaning]:
        if name not in self._read:
            if (column := self._columns[name]).flaw:
                raise FlawedColumnError(column.flaw)
            values = with_gaps_marked(np.asarray(column.values, float))
            self._read[name] = graph.data(values), Meaning.of(column)
        return self._read[name]

    def plus(
        self,
        values: Mapping[str, Node],
        functions: Mapping[str, Callable[..., Any]] = {},
        meanings: Mapping[str, Meaning] = {},
    ) -> "Names":
        more = copy(self)
        more._values, more.functions = self._values | dict(values), {**self.functions, **functions}
        more._meanings = {**self._meanings, **meanings}
        return more

    def without(self, names: Collection[str]) -> "Names":
        """Without these values, and without functions."""
        fewer = copy(self)
        fewer._values = {name: node for name, node in self._values.items() if name not in names}
        fewer._meanings, fewer.functions = {n: x for n, x in self._meanings.items() if n in fewer}, {}
        return fewer

    def known(self) -> "Names":
        """Those that depend on no variable."""
        return self.without({name for name, node in self._values.items() if node.value is None})
