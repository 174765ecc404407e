"""Whether a draw gives the kind of values that the variables take, and moves in every direction."""

from collections.abc import Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array
from hastings_sampler.proposals.soundness.simulation import Simulation

# The coordinates whose directions are looked at, and the steps taken first, for a draw that needs several.
_MOST_COORDINATES, _STEPS = 48, 3


def check_values(simulation: Simulation, anchors: Array, clouds: Sequence[Array]) -> None:
    """`clouds` holds a batch of draws from each anchor."""
    draws, draw = np.concatenate(clouds), simulation.pair.draw
    draws = draws[np.isfinite(draws).all(axis=1)]
    if not len(draws):
        raise draw.error("Every draw that was tried is NaN or infinite. Check the distributions' parameters.")
    ends = np.cumsum([variable.size for variable in simulation.target.variables])
    for variable, values in zip(simulation.target.variables, np.split(draws, ends[:-1], axis=1), strict=True):
        if fault := _fault(simulation, variable, values):
            raise draw.error(fault)
    if simulation.pair.density is not None:
        denied = [
            _denied_share(simulation, anchor, cloud) for anchor, cloud in zip(anchors, clouds, strict=True)
        ]
        if min(shares := [share for share in denied if share is not None] or [0.0]) > 0.2:
            raise simulation.pair.density.error(
                f"This doesn't match the draw: it is zero or undefined at {max(shares):.0%} of the draws."
            )


def _fault(simulation: Simulation, variable: Variable, values: Array) -> str:
    if not variable.independent.any() and not variable.equations:
        return ""
    if variable.discrete:
        if np.mean((np.floor(values) != values).any(axis=1)) > 0.5:
            return f"This gives real values, but '{variable.name}' is discrete. Use `discrete_uniform_rng`."
    elif all(noise.discrete for noise in simulation.noises):
        return f"This has only discrete noise, but '{variable.name}' is continuous."
    elif variable.equations:
        holds = variable.contains(graph.placeholder("value", variable.shape), closed=True)
        if not graph.evaluate({"it": holds}, {"value": values.reshape(-1, *variable.shape)})["it"].any():
            advice = " Use `dirichlet_rng`." * (variable.type == "simplex")
            return (
                f"'{variable.name}' is a {variable.type}, and this never keeps {variable.equations}.{advice}"
            )
    return ""


def _denied_share(simulation: Simulation, anchor: Array, cloud: Array) -> float | None:
    """Of the draws that a chain could take, those that the density says can't be drawn."""
    possible = cloud[simulation.inside(cloud) & (cloud != anchor).any(axis=1)]
    return (
        float(np.mean(~(simulation.log_proposal(possible, anchor) > -np.inf)))
        if len(possible) >= 100
        else None
    )


def check_directions(simulation: Simulation, clouds: Sequence[Array]) -> None:
    coordinates = _free_coordinates(simulation.target)
    most = 0
    for points in clouds if len(coordinates) > 1 else ():
        for _ in range(_STEPS - 1):
            points = simulation.points(points)
        rank = _settled_rank(points[np.isfinite(points).all(axis=1)][:, coordinates])
        if rank is None or rank == len(coordinates):
            return
        most = max(most, rank)
    if most:
        size = simulation.target.dimensions
        raise simulation.pair.draw.error(
            f"This can't reach every direction: its moves span only {most} of the {len(coordinates)} "
            f"tried. Give each coordinate its own noise, as in `normal_rng(0, 1, size={size})`."
        )


def _free_coordinates(target: Target) -> Array:
    """A spread of the coordinates that the others don't fix."""
    coordinates = np.flatnonzero(np.concatenate([variable.independent for variable in target.variables]))
    if len(coordinates) <= _MOST_COORDINATES:
        return coordinates
    return coordinates.take(np.linspace(0, len(coordinates) - 1, _MOST_COORDINATES).astype(int))


def _settled_rank(points: Array) -> int | None:
    """The number of directions in which the points differ. None if more points might well show more."""
    if not len(points):
        return None
    moves = points - points[np.argsort(points[:, 0])[len(points) // 2]]
    moves = moves / np.maximum(np.mean(abs(moves), axis=0), np.finfo(float).tiny)
    lengths = np.max(abs(moves), axis=1)
    moves = (moves / lengths[:, None])[(lengths > 1e-4) & (lengths < np.inf)]
    if len(moves) < 16:
        return None
    early, rank = (int(np.linalg.matrix_rank(each, rtol=1e-10)) for each in (moves[: len(moves) // 4], moves))
    return rank if early == rank and len(moves) >= 16 * rank else None
