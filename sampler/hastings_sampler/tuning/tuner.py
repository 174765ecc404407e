"""A proposal made of moves that are tuned on private pilot chains. The job's chains go on from those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hastings_sampler.adaptation.base import rounded
from hastings_sampler.adaptation.registry import ADAPTATIONS
from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Proposal, Tuned
from hastings_sampler.chains.stepper import stepper_for
from hastings_sampler.chains.transition import Arrays, Transition
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.newton import Optimisers
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.rprop import Rprop
from hastings_sampler.graph import Array, stream_keys
from hastings_sampler.moves.base import CEILING, LEARNING_RATE, Cycle, Move
from hastings_sampler.moves.dynamics import Trajectories
from hastings_sampler.saving import pack, restore, unpack
from hastings_sampler.structure.symmetry import Symmetry
from hastings_sampler.tuning.pilot import Pilot
from hastings_sampler.tuning.trial import Trial

# The counted operations of one call to `tune`: some tens of milliseconds.
PIECE_WORK = 3e8
FEWEST_LANES, MOST_LANES = 8, 32
_MOST_SETTLING = 1000


@dataclass
class Notes:
    """All that tuning remembers between calls."""

    pieces: int
    rprop: Rprop | None
    optimisers: Optimisers | None
    laplace: Laplace | None
    trials: list[Trial]

    def write(self) -> Arrays:
        records: dict[str, Any] = {
            "rprop": self.rprop,
            "optimisers": self.optimisers,
            "laplace": self.laplace,
        }
        for n, trial in enumerate(self.trials):
            records |= {f"trial {n}": trial} | {f"move {n} {k}": a for k, a in enumerate(trial.adaptations)}
        arrays = {"pieces": np.array(self.pieces)}
        for prefix, record in records.items():
            arrays |= pack(record, prefix) if record else {}
        return arrays


class Tuner(Proposal):
    """Tunes all its moves together, from the chains' starts. A subclass may search first, and try several."""

    adapts = True
    # As `Pilot` takes it.
    symmetry: Callable[[], Symmetry | None] | None = None

    def __init__(self, moves: Sequence[Move]) -> None:
        self.moves, self.space = tuple(moves), moves[0].space
        self.oracles = {space: Oracle(space) for space in dict.fromkeys(move.space for move in moves)}
        self.oracle = self.oracles[self.space]
        self._cycles: dict[tuple[Move, ...], Cycle] = {}

    def _cycle(self, recipe: Array) -> Cycle:
        moves = tuple(self.moves[number] for number in recipe)
        return self._cycles.setdefault(moves, Cycle(self.space.target, moves[0].space, moves))

    def _read_notes(self, arrays: Arrays) -> Notes:
        trials: list[Trial] = []
        while (recipe := arrays.get(f"trial {(n := len(trials))}/recipe")) is not None:
            adaptations = [
                restore(
                    ADAPTATIONS[type(move)],
                    f"move {n} {k}",
                    arrays,
                    move=move,
                    oracle=self.oracles[move.space],
                )
                for k, move in enumerate(self._cycle(recipe).moves)
            ]
            trials.append(restore(Trial, f"trial {n}", arrays, adaptations=adaptations))
        optimisers, laplace = unpack(Optimisers, "optimisers", arrays), unpack(Laplace, "laplace", arrays)
        return Notes(
            int(arrays.get("pieces", 0)), unpack(Rprop, "rprop", arrays), optimisers, laplace, trials
        )

    def transition(self, tuning: Arrays) -> Transition:
        return self._cycle(tuning["recipe"])

    def tune(self, group: Group) -> Tuned | None:
        notes = self._read_notes(group.tuning)
        for oracle in self.oracles.values():
            oracle.spent = 0.0
        rng = np.random.default_rng(
            stream_keys(group.seed, f"tuning {notes.pieces}", group.chains[:1]).view("u8")
        )
        with np.errstate(all="ignore"):
            while sum(oracle.spent for oracle in self.oracles.values()) < PIECE_WORK:
                if (chosen := self.advance(notes, group, rng)) is not None:
                    return self.finish(chosen, notes, group)
        notes.pieces += 1
        group.tuning = notes.write()
        return None

    def advance(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        """Does a little more. Gives the trial to sample with once there is no more to do."""
        if not notes.trials:
            if isinstance(self.moves[0], Trajectories) and self.approaches(notes, group):
                return None
            notes.trials.append(self.new_trial(self.moves, self.first_lanes(notes, group)))
        [trial] = notes.trials
        self.pilot(trial, group).advance(rng, PIECE_WORK)
        return trial if trial.ended else None

    def lanes(self, group: Group) -> int:
        """Nothing searches for the modes of held variables, so more lanes must chance on them."""
        return int(np.clip(len(group.chains), FEWEST_LANES * (2 if self.space.held else 1), MOST_LANES))

    def at_starts(self, group: Group) -> Arrays:
        """Pilot lanes at the chains' starts. Any more get their own, unless the spec gave the starts."""
        starts = group.starts[np.arange(self.lanes(group)) % len(group.starts)]
        if len(starts) > len(group.starts) and not group.start_given:
            keys = stream_keys(group.seed, f"pilot starts {group.chains.start}", range(len(starts)))
            others = self.oracle.random_positions(keys)
            fresh = self.oracle.log_density(self.oracle.free(others), others) > -np.inf
            fresh[: len(group.starts)] = False
            starts = np.where(fresh[:, None], others, starts)
        return self.oracle.point(self.oracle.free(starts), starts)

    def approaches(self, notes: Notes, group: Group) -> bool:
        """Takes a step towards the target's bulk, if the lanes still need one."""
        rprop = notes.rprop = notes.rprop or Rprop.start(self.at_starts(group), self.oracle)
        if rprop.arrived:
            return False
        rprop.iterate(self.oracle)
        return True

    def first_lanes(self, notes: Notes, group: Group) -> Arrays:
        rprop = notes.rprop
        return self.oracle.point(rprop.best, rprop.position) if rprop else self.at_starts(group)

    def new_trial(self, moves: Sequence[Move], state: Arrays, laplace: Laplace | None = None) -> Trial:
        """With lanes in this state. Its first settings come from `laplace`, or else from the lanes."""
        laplace = laplace or Laplace.without_shape(state["free"], state["position"])
        adaptations = [
            ADAPTATIONS[type(move)].guess(move, self.oracles[move.space], laplace) for move in moves
        ]
        return Trial(np.array([self.moves.index(move) for move in moves], int), adaptations, state)

    def pilot(self, trial: Trial, group: Group) -> Pilot:
        """Its kernel is as wide as the chains' own, so that they share machine code."""
        cycle, width = self._cycle(trial.recipe), len(group.chains) if len(group.chains) > 1 else FEWEST_LANES
        keys = stream_keys(
            group.seed, f"pilots {group.chains.start} {trial.recipe.tolist()}", range(trial.lanes)
        )
        stepper, oracle = stepper_for(cycle, width), self.oracles[cycle.space]
        return Pilot(trial, cycle, stepper, oracle, keys, self.symmetry, self.rival(trial))

    def rival(self, trial: Trial) -> Oracle | None:
        return None

    def finish(self, trial: Trial, notes: Notes, group: Group) -> Tuned:
        trial.state, modes = trial.points(len(group.chains)), self.count_modes(notes, trial)
        for adaptation in trial.adaptations:
            adaptation.freeze()
        group.state = self.pilot(trial, group).fresh_state()
        group.tuning = trial.settings | {
            "recipe": trial.recipe,
            LEARNING_RATE: np.array(0.0),
            CEILING: np.array(np.inf),
            "modes apart": np.array(trial.apart or (modes > 1 and not trial.leaps)),
        }
        settle = int(min(8 * trial.autocorrelation_time, _MOST_SETTLING))
        return Tuned(self._report(trial), settle, modes, min(trial.autocorrelation_time, _MOST_SETTLING))

    def count_modes(self, notes: Notes, chosen: Trial | None = None) -> int:
        return 1

    def _report(self, trial: Trial) -> dict[str, Any]:
        non_centred = trial.move.space.non_centred
        return {
            "moves": [adaptation.describe() for adaptation in trial.adaptations],
            "steps_per_effective_draw": rounded(trial.autocorrelation_time) if trial.trusted else None,
        } | ({"non_centred": non_centred} if non_centred else {})
