"""Finds labels that can switch, and brings pilot chains to one labelling (Stephens, 2000)."""

import numpy as np

from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.scan import parted
from hastings_sampler.graph import Array, stream_keys
from hastings_sampler.structure.symmetry import Symmetry, candidates

_FIRST_POINTS, _DEEP_VALLEY = 8, 3.0
# Sums in another order round differently.
_ROUNDING = 1e-10


def _declared(oracle: Oracle, positions: Array) -> Array:
    return oracle.point(oracle.free(positions), positions)["declared_density"]


def holds(symmetry: Symmetry, oracle: Oracle, positions: Array) -> bool:
    """Whether a swap and a rotation, which make every order, move the positions and leave their density."""
    plain, labels = _declared(oracle, positions), np.arange(symmetry.labels)
    for order in (np.append([1, 0], labels[2:]), np.roll(labels, 1)):
        moved = positions[:, symmetry.coordinates(order)]
        change = _declared(oracle, moved) - plain
        if np.allclose(moved, positions) or not (np.abs(change) <= _ROUNDING * (100 + np.abs(plain))).all():
            return False
    return True


def parts_modes(symmetry: Symmetry, oracle: Oracle, positions: Array) -> bool:
    """Whether another labelling is another mode, as it is not where the labels are merely exchangeable."""
    moved = positions[:, symmetry.coordinates(np.roll(np.arange(symmetry.labels), 1))]
    return bool(parted(oracle, oracle.free(positions), oracle.free(moved), _DEEP_VALLEY).mean() >= 0.5)


def find_symmetry(oracle: Oracle) -> Symmetry | None:
    """One that holds at some random points. It is tested again where the mass is."""
    target = oracle.space.target
    if target.calls_out or any(variable.discrete for variable in target.variables):
        return None
    positions = oracle.random_positions(stream_keys(0, "labels", range(_FIRST_POINTS)))
    positions = positions[np.isfinite(_declared(oracle, positions))]
    found = (each for each in candidates(target) if len(positions) and holds(each, oracle, positions))
    return next(found, None)


def aligned(symmetry: Symmetry, draws: Array) -> Array:
    """For (lane, draw, column): each lane's columns in the labelling nearest to that of the highest lane."""
    from scipy.optimize import linear_sum_assignment

    values = draws[..., symmetry.by_label]
    widths = np.sqrt(values.var(axis=1).mean(axis=(0, 1)))
    middles = values.mean(axis=1) / np.where(
        widths > _ROUNDING * np.abs(values).max(axis=(0, 1, 2)), widths, np.inf
    )
    highest = middles[draws[..., -1].mean(axis=1).argmax()]
    orders = [linear_sum_assignment(highest @ middle.T, maximize=True)[1] for middle in middles]
    columns = np.array([np.append(symmetry.coordinates(order), -1) for order in orders])
    return np.take_along_axis(draws, columns[:, None], axis=2)
