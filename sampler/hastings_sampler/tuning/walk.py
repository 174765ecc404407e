"""Tunes a random walk in two stages: a width for each coordinate, and then the walk's whole shape."""

import numpy as np

from hastings_sampler.adaptation.walks import BEST_STEP, ComponentwiseAdaptation
from hastings_sampler.chains.group import Group
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.graph import Array
from hastings_sampler.moves.coordinates import Componentwise
from hastings_sampler.moves.walks import MOST_CORRELATED, Metropolis
from hastings_sampler.tuning.trial import POINT, Trial
from hastings_sampler.tuning.tuner import PIECE_WORK, Notes, Tuner

# Windows grow only while the widths hold steady. The first stage ends before one of this many steps.
_FIRST_STAGE = 100


class WalkTuner(Tuner):
    """One step size for all coordinates would take very long to find widths that differ a billionfold.

    `hint` is the user's idea of a step: a scale for each coordinate, or a lower root of its covariance.
    """

    def __init__(self, walk: Metropolis, hint: Array | None = None) -> None:
        self._coordinates, self._walk, self._hint = Componentwise(walk.space), walk, hint
        super().__init__([self._coordinates, walk])

    def advance(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        trials = notes.trials
        if not trials:
            trials.append(self._first_stage(group))
        self.pilot(trials[-1], group).advance(rng, PIECE_WORK)
        if len(trials) == 2:
            return trials[-1] if trials[-1].ended else None
        if trials[0].ended or trials[0].length > _FIRST_STAGE:
            trials.append(self._second_stage(trials[0]))
        return None

    def _first_stage(self, group: Group) -> Trial:
        trial = self.new_trial([self._coordinates], self.at_starts(group))
        if self._hint is not None:
            strides = self._hint if self._hint.ndim == 1 else self._hint.diagonal().copy()
            trial.adaptations = [ComponentwiseAdaptation(self._coordinates, self.oracle, strides)]
        return trial

    def _second_stage(self, first: Trial) -> Trial:
        state, root = {name: first.state[name] for name in POINT}, first.settings["strides"] / BEST_STEP
        if self._hint is not None and self._hint.ndim == 2 and len(root) <= MOST_CORRELATED:
            # The hint keeps its correlations. A sweep measures each width with the other coordinates held.
            root = self._hint * (root * np.linalg.norm(np.linalg.inv(self._hint), axis=0))[:, None]
        laplace = Laplace(
            state["free"][:1], state["position"][:1], root[None], np.zeros(1), np.zeros(1, bool)
        )
        return self.new_trial([self._walk], state, laplace)
