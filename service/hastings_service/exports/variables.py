"""Columns such as `w[1,2]`, gathered back into the arrays that they came from, as ArviZ wants them."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hastings_service.exports.draws import Draws, distinct_names

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9}(?:,[0-9]{1,9})*)\]")


@dataclass(frozen=True)
class Variable:
    name: str
    # The positions of its columns, in C order.
    positions: Sequence[int]
    # The indices that are there along each of its own axes.
    indices: Sequence[Sequence[int]] = ()

    @property
    def axes(self) -> dict[str, Sequence[int]]:
        return {f"{self.name}_dim_{axis}": indices for axis, indices in enumerate(self.indices)}


def arviz_groups(draws: Draws) -> dict[str, tuple[Draws, list[Variable]]]:
    """The variables of each group, and where their values are. The log density is `lp` in `sample_stats`."""
    variables = _gather(draws.columns)
    posterior = [variable for variable in variables if variable.name != "log_density"]
    statistics = draws, [replace(each, name="lp") for each in variables if each.name == "log_density"]
    if draws.statistics:
        statistics = draws.statistics, _gather(draws.statistics.columns)
    taken = ["chain", "draw", *(axis for variable in posterior for axis in variable.axes)]
    names = distinct_names((variable.name.replace("/", "_") for variable in posterior), taken)
    posterior = [replace(variable, name=name) for variable, name in zip(posterior, names, strict=True)]
    groups = {"posterior": (draws, posterior), "sample_stats": statistics}
    return {name: group for name, group in groups.items() if group[1]}


def _gather(columns: Sequence[str]) -> list[Variable]:
    elements: dict[str, dict[tuple[int, ...], int]] = defaultdict(dict)
    for position, column in enumerate(columns):
        if match := _ELEMENT.fullmatch(column):
            elements[match[1]][tuple(map(int, match[2].split(",")))] = position
        else:
            elements[column][()] = position
    return [variable for name, found in elements.items() for variable in _arrange(name, found, columns)]


def _arrange(name: str, elements: dict[tuple[int, ...], int], columns: Sequence[str]) -> list[Variable]:
    """One array if the elements fill a grid, as they do unless a few were picked out; else scalars."""
    indices = [sorted(set(along)) for along in zip(*elements, strict=False)]
    if len(set(map(len, elements))) == 1 and math.prod(map(len, indices)) == len(elements):
        return [Variable(name, [elements[index] for index in itertools.product(*indices)], indices)]
    return [Variable(columns[position], [position]) for position in elements.values()]
