"""Whether a draw matches its density, or its claim of symmetry, by a test of detailed balance.

Draw x exactly from a known distribution, and take one Metropolis-Hastings step on that distribution with
the pair. If the pair is right, an accepted move (x, y) is as likely as (y, x), so f(y) - f(x) is as likely
positive as negative for every f. Over independent moves, sum(d) / sqrt(sum(d^2)) of such differences d then
exceeds t with probability at most exp(-t^2 / 2), by Hoeffding's inequality, at any sample size. Any set of
states may be left out, so long as it is left out at both ends of a move.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.language.syntax import Call, Chain, Prefix
from hastings_sampler.proposals.soundness.drift import drifts
from hastings_sampler.proposals.soundness.reference import Coordinates, Reference, extent, watched, within
from hastings_sampler.proposals.soundness.simulation import Simulation
from hastings_sampler.targets import log_density_at

# A right pair passes this with probability under 1e-9 for each statistic, and has at most 1,000 of them.
_THRESHOLD = 6.6
# The reference that looks worst is tried again with more batches, and with yet more if it stays suspect,
# unless there are more coordinates to show the fault in.
_CLOSER_LOOK, _CLOSEST_LOOK, _SUSPECT, _FEW_COORDINATES = 12, 120, 2.5, 3
# The counted work that may go on asking whether the target itself has mass where the imbalance is.
_SUPPORT_WORK, _FEWEST_SUPPORT_POINTS = 5e8, 16

_SMOOTH = {"exp", "log", "log1p", "expm1", "sqrt", "sum", "mean", "len", "tan", "tanh", "inv_logit", "logit"}
_EVERYWHERE = {
    "normal",
    "lognormal",
    "student_t",
    "cauchy",
    "laplace",
    "logistic",
    "multivariate_normal",
    "multivariate_t",
}


@dataclass(frozen=True)
class _Moves:
    """Accepted moves, as (end, move, coordinate): their positions, and those on a standard scale."""

    positions: Array
    scores: Array

    def imbalance(self) -> float:
        scores = np.clip(self.scores, -4, 4)
        some = watched(scores)
        features = [some, abs(some), np.sin(2 * some)]
        features += [each.sum(axis=2, keepdims=True) for each in (scores, abs(scores))]
        before, after = np.concatenate(features, axis=2)
        # What is within rounding of no change is no evidence.
        changes = np.where(abs(after - before) > 1e-6, after - before, 0)
        changes = np.hstack([changes, np.sign(changes)])
        return float(np.max(abs(changes.sum(axis=0)) / np.sqrt(np.maximum((changes**2).sum(axis=0), 1e-300))))

    def only(self, kept: Array | slice) -> "_Moves":
        return _Moves(self.positions[:, kept], self.scores[:, kept])


def _accepted(simulation: Simulation, log_ratio: Array) -> Array:
    return np.asarray(-simulation.generator.exponential(size=len(log_ratio)) < log_ratio)


def check_balance(simulation: Simulation, anchors: Array, clouds: Sequence[Array]) -> None:
    unbalanced = any(_is_unbalanced(simulation, moves) for moves in _looks(simulation, anchors, clouds))
    if not (unbalanced or drifts(simulation, anchors[0], clouds[0])):
        return
    if simulation.pair.density is None:
        raise simulation.pair.draw.error(
            "This draw is not symmetric: in a test, moves one way were more likely than the same moves back. "
            'Give its "density" or "log_density" in place of "symmetric".'
        )
    raise simulation.pair.density.error(
        "This doesn't match the draw: in a test, a sampler that used the two drifted from its target. It "
        "must be the density of `proposed` given `current`, with every factor that depends on either."
    )


def _looks(simulation: Simulation, anchors: Array, clouds: Sequence[Array]) -> Iterator[_Moves]:
    """Ever larger sets of moves, on the reference that looks worst."""
    tried = [
        (_step(simulation, each, simulation.size), each) for each in _references(simulation, anchors, clouds)
    ]
    if not tried:
        return
    moves, worst = max(tried, key=lambda each: each[0].imbalance())
    yield moves
    yield (moves := _step(simulation, worst, _CLOSER_LOOK * simulation.size))
    if moves.imbalance() > _SUSPECT and simulation.target.dimensions <= _FEW_COORDINATES:
        yield _step(simulation, worst, _CLOSEST_LOOK * simulation.size)


def _references(simulation: Simulation, anchors: Array, clouds: Sequence[Array]) -> Iterator[Reference]:
    """For each anchor, one that is about as wide as the draws, and one on which they are small steps."""
    coordinates = Coordinates(simulation)
    for anchor, cloud in zip(coordinates.of(anchors), clouds, strict=True):
        draws = coordinates.of(cloud)[simulation.inside(cloud)]
        draws = draws[np.isfinite(draws).all(axis=1)]
        if len(draws) and np.isfinite(anchor).all():
            middle = np.median(draws, axis=0)
            yield Reference.around(coordinates, middle, _typical(draws - middle))
            yield Reference.around(coordinates, anchor, 3 * np.sqrt(len(anchor)) * _typical(draws - anchor))


def _typical(moves: Array) -> Array:
    """The size of each coordinate's moves, where it moved."""
    sizes = abs(moves).sum(axis=0) / np.maximum((moves != 0).sum(axis=0), 1)
    return np.where((sizes > 0) & (sizes < np.inf), sizes, 1.0)


def _step(simulation: Simulation, reference: Reference, count: int) -> _Moves:
    coordinates, pilot = reference.coordinates, count // 4
    starts = reference.draw(count + pilot)
    x = coordinates.positions(starts)[0]
    y, log_hastings = simulation.propose(x)
    ends, inside = coordinates.of(y), simulation.inside(x) & simulation.inside(y)
    kept = inside & _accepted(
        simulation, reference.log_density(ends) - reference.log_density(starts) + log_hastings
    )
    # A chain is never where no draw lands, so the pair needn't be right there. The pilot draws show where.
    low, high = extent(y[:pilot][inside[:pilot]])
    kept &= within(x, low, high) & within(y, low, high) & (np.arange(len(x)) >= pilot)
    return _Moves(np.stack([x[kept], y[kept]]), reference.scores(np.stack([starts[kept], ends[kept]])))


def _is_unbalanced(simulation: Simulation, moves: _Moves) -> bool:
    """Whether the imbalance is beyond chance, among the states to which the target gives mass."""
    if moves.imbalance() <= _THRESHOLD:
        return False
    work = 2 * simulation.target.work + 1
    probed = moves.only(slice(max(int(_SUPPORT_WORK / work), _FEWEST_SUPPORT_POINTS)))
    ends = probed.positions.reshape(-1, simulation.target.dimensions)
    before, after = (log_density_at(simulation.target, ends) > -np.inf).reshape(2, -1)
    possible = before & after
    return bool(possible.all()) or probed.only(possible).imbalance() > _THRESHOLD


def check_shape(simulation: Simulation, anchor: Array) -> None:
    """Finds a mismatch that cancels in the Hastings ratio, such as a walk's density with the wrong spread.

    If the density is the draws' own, a Metropolis step on it leaves them in balance.
    """
    if simulation.pair.density is None or not _has_no_gaps(simulation):
        return
    x, first, second = (simulation.points(anchor) for _ in range(3))
    y = x + (first - second) / np.sqrt(len(anchor))
    pilot = simulation.points(anchor)
    low, middle, high = np.quantile(pilot, [0.01 / len(anchor), 0.5, 1 - 0.01 / len(anchor)], axis=0)
    kept = _accepted(simulation, simulation.log_proposal(y, anchor) - simulation.log_proposal(x, anchor))
    kept &= within(x, low, high) & within(y, low, high) & simulation.inside(x) & simulation.inside(y)
    positions = np.stack([x[kept], y[kept]])
    scale = np.median(abs(pilot - middle), axis=0)
    if (scale > 0).all() and _is_unbalanced(
        simulation, _Moves(positions, (positions - middle) / (2 * scale))
    ):
        raise simulation.pair.density.error(
            "This doesn't match the draw: in a test, the draws were spread differently from what it says. "
            "Check that both use the same distribution and parameters."
        )


def _has_no_gaps(simulation: Simulation) -> bool:
    """Whether the draws fill a solid region. A density needn't say that it is zero where they never fall."""
    for part in simulation.pair.draw.syntax.walk():
        if (
            isinstance(part, Call)
            and part.function.name not in _SMOOTH
            and not part.function.name.endswith("_rng")
        ):
            return False
        if isinstance(part, Chain) and part.links[0].operator not in ("+", "-", "*", "/", "^", "@"):
            return False
        if isinstance(part, Prefix) and part.operator == "not":
            return False
    if simulation.target.dimensions == 1:
        return not any(noise.discrete for noise in simulation.noises)
    is_flat = not any(variable.equations for variable in simulation.target.variables)
    return is_flat and len(simulation.noises) == 1 and simulation.noises[0].name in _EVERYWHERE
