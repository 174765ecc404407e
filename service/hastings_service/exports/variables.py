"""Columns such as `w[1,2]`, gathered back into the arrays that they came from, as ArviZ wants them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hastings_sampler.naming import arrays_of
from hastings_service.exports.draws import Draws, Labels, Variable, distinct_names


def arviz_groups(draws: Draws) -> dict[str, Sequence[Variable]]:
    """The log density is `lp` in `sample_stats`."""
    variables = list(_gather(draws))
    posterior = [variable for variable in variables if variable.name != "log_density"]
    statistics = [replace(each, name="lp") for each in variables if each.name == "log_density"]
    if draws.statistics:
        statistics = [replace(x, type="?") if x.name == "diverging" else x for x in _gather(draws.statistics)]
    groups = {"posterior": posterior, "sample_stats": statistics, **draws.groups}
    return {name: _named_apart(variables) for name, variables in groups.items() if variables}


def _named_apart(variables: Sequence[Variable]) -> list[Variable]:
    taken = ["chain", "draw", *(axis for variable in variables for axis in variable.axes)]
    names = distinct_names((_legal(variable.name) for variable in variables), taken)
    return [replace(variable, name=name) for variable, name in zip(variables, names, strict=True)]


def _gather(draws: Draws) -> Iterator[Variable]:
    """One array if its columns fill a grid, as they do unless a few were picked out; else scalars."""
    whole, places = draws.among or draws.columns, {name: at for at, name in enumerate(draws.columns)}
    for name, (axes, positions) in arrays_of(whole).items():
        grid = np.reshape([places.get(whole[at], -1) for at in positions], [len(labels) for labels in axes])
        picked = [np.unique(along) for along in np.nonzero(np.atleast_1d(grid) >= 0)][: grid.ndim]
        own = grid[np.ix_(*picked)].ravel().tolist()
        if own and min(own) >= 0:
            labels = [[along[at] for at in some] for along, some in zip(axes, picked, strict=True)]
            yield Variable(name, partial(draws.pieces, own), numbered_axes(name, labels))
        else:
            yield from (Variable(draws.columns[at], partial(draws.pieces, [at])) for at in own if at >= 0)


def numbered_axes(name: str, labels: Sequence[Labels]) -> dict[str, Labels]:
    return {f"{_legal(name)}_dim_{axis}": each for axis, each in enumerate(labels)}


def _legal(name: str) -> str:
    return re.sub(r"^\W|/", "_", name)
