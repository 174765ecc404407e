"""The changes to a target's integers that keep the equations between them, such as a table's margins."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array

_MOST_INTEGERS, _MOST_EQUATIONS, _MOST_CHANGES = 256, 1024, 2048
_MOST_WORK = 1e5
# Coefficients may have this many decimal places.
_DECIMALS = 3


def _equations(target: Target) -> dict[graph.Node, list[Variable]]:
    """Each difference that must be 0, with its variables, if it ties integers together."""
    found = {}
    for equation in target.implied.equations:
        inputs = set(graph.ordered([equation]))
        variables = [variable for variable in target.variables if variable_input(variable) in inputs]
        if all(v.type == "integer" for v in variables) and sum(v.size for v in variables) > 1:
            found[equation] = variables
    return found


def tied_integers(target: Target) -> list[Variable]:
    equations = _equations(target).values()
    return [variable for variable in target.variables if any(variable in each for each in equations)]


def _coefficients(target: Target, places: Array) -> Array:
    """(equation, place), in whole numbers, for the equations that are linear."""
    position = graph.placeholder("position", (target.dimensions,))
    small = [each for each in _equations(target) if graph.count_work([each]) <= _MOST_WORK]
    sides = [graph.zeros((1,)), *(graph.flatten(target.at(each, target.split(position))) for each in small)]
    trials = np.random.default_rng(0).integers(-9, 10, (4, len(places)))
    points = np.zeros((1 + len(places) + len(trials), target.dimensions))
    points[1:, places] = np.vstack([np.eye(len(places)), trials])
    outputs = {"sides": graph.concatenate(sides)[:_MOST_EQUATIONS]}
    found = graph.evaluate(outputs, {"position": points})["sides"]
    slopes, tried = np.split(np.round((found[1:] - found[0]) * 10**_DECIMALS), [len(places)])
    return np.asarray(slopes.T[(trials @ slopes == tried).all(axis=0) & (abs(slopes) < 1e9).all(axis=0)], int)


def _eliminated(rows: Array, equation: Array) -> tuple[Array, Array]:
    """By Euclid's algorithm, rows of the same lattice: those that meet the equation, and at most one more."""
    while len(active := np.flatnonzero(values := rows @ equation)) > 1:
        least = active[abs(values[active]).argmin()]
        others = active[active != least]
        rows[others] -= (values[others] // values[least])[:, None] * rows[least]
    return np.delete(rows, active, axis=0), rows[active]


def _null_basis(coefficients: Array) -> Array:
    """Rows that span the whole-number solutions with no right side."""
    basis = np.eye(coefficients.shape[1], dtype=int)
    for equation in coefficients:
        basis, _ = _eliminated(basis, equation)
    return basis


def in_lattice(generators: Array, points: Array) -> Array:
    """Whether each point is a sum of whole multiples of the generators."""
    rows, left = np.unique(generators, axis=0), points.copy()
    for column, equation in enumerate(np.eye(points.shape[1], dtype=int)):
        rows, pivots = _eliminated(rows, equation)
        for pivot in pivots:
            left -= left[:, column, None] // pivot[column] * pivot
    return np.asarray(~left.any(axis=1))


def _with_short_sums(basis: Array) -> Array:
    """For a table, these are all its swaps on two rows and two columns (Diaconis and Sturmfels, 1998)."""
    longest, changes = abs(basis).sum(axis=1).max(), list(basis)
    seen, signed = {each.tobytes() for each in (*basis, *-basis)}, np.vstack([basis, -basis])
    for change in changes:
        sums = change + signed
        for new in sums[sums.any(axis=1) & (abs(sums).sum(axis=1) <= longest)]:
            if new.tobytes() not in seen and len(changes) < _MOST_CHANGES:
                seen |= {new.tobytes(), (-new).tobytes()}
                changes.append(new)
        if len(changes) == _MOST_CHANGES:
            break
    return np.array(changes)


@np.errstate(all="ignore")
def lattice_changes(target: Target, places: Array) -> Array:
    """As (change, place), for the places of `tied_integers`. There may be none."""
    if 0 < len(places) <= _MOST_INTEGERS:
        basis = _null_basis(_coefficients(target, places))
        if 0 < len(basis) < len(places):
            return _with_short_sums(basis)
    return np.empty((0, len(places)), int)
