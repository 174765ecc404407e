"""One cycle of moves that is being tuned: its pilot chains, what it has learnt, and how it has fared."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from hastings_sampler.adaptation.base import Adaptation
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting import importance
from hastings_sampler.graph import Array
from hastings_sampler.moves.base import Move
from hastings_sampler.saving import REBUILT

FIRST_WINDOW = 16
POINT = ("free", "position", "log_density", "declared_density")


@dataclass(eq=False)
class Trial:
    # Which of the proposal's moves it takes, and what each has learnt.
    recipe: Array
    adaptations: list[Adaptation[Any]] = field(metadata=REBUILT)
    state: Arrays
    # The modes that its lanes began in.
    modes: int = 1
    # This window's length, the steps taken in it and their record, and the steps of earlier windows.
    length: int = FIRST_WINDOW
    taken: int = 0
    record: Arrays = field(default_factory=dict)
    earlier_steps: int = 0
    windows: int = 0
    # The windows in which its lanes were still on their way up.
    rises: int = 0
    widths: Array = field(default_factory=lambda: np.empty(0))
    spent: float = 0.0
    # The last window's steps and counted operations for each effective draw, and whether to trust those.
    autocorrelation_time: float = math.inf
    cost: float = math.inf
    trusted: bool = False
    # That window's divergences, its largest importance weight, and lanes that never met.
    diverged: bool = False
    largest_weight: float = 0.0
    apart: bool = False
    # Whether its lanes were brought to one labelling, and the most mass in the modes that they gave up.
    aligned: bool = False
    left_out: float = 0.0
    # That of its last draws over theirs in the other system of coordinates, or 0 if none was compared.
    entanglement: float = 0.0
    # Whether most of its trajectories left the support.
    walled: bool = False
    # The lowest cost that could be trusted, and the windows since.
    best_cost: float = math.inf
    stale: int = 0
    ended: bool = False

    @property
    def lanes(self) -> int:
        return len(self.state["free"])

    @property
    def move(self) -> Move:
        """The first, which is that of the free coordinates if there are any."""
        return cast(Move, self.adaptations[0].move)

    @property
    def settings(self) -> Arrays:
        return {name: value for each in self.adaptations for name, value in each.settings().items()}

    @property
    def step_work(self) -> float:
        return sum(each.work for each in self.adaptations)

    @property
    def leaps(self) -> bool:
        """Whether one of its moves goes from mode to mode."""
        return any(each.leaps for each in self.adaptations)

    @property
    def stays_in_mode(self) -> bool:
        return self.adaptations[0].follows_gradient and not self.leaps

    @property
    def flawed(self) -> bool:
        return self.diverged or self.largest_weight > importance.EXTREME

    def points(self, count: int) -> Arrays:
        """Where this many lanes are. Unless all are known to mix, they are chosen to lie far apart."""
        lanes = np.arange(self.lanes) if self.trusted else _spread_out(self.state, count)
        lanes = np.resize(lanes, count)
        return {name: self.state[name][lanes] for name in POINT}


def _spread_out(state: Arrays, count: int) -> list[int]:
    """Lanes, each of them the farthest from those before it. Log density counts for as much as place."""
    points = np.column_stack([state["position"], state["log_density"]])
    scaled = np.nan_to_num((points - points.mean(axis=0)) / points.std(axis=0))
    scaled[:, -1] *= points.shape[1]
    rows, distances = [0], np.full(len(points), np.inf)
    while len(rows) < min(count, len(points)):
        distances = np.minimum(distances, np.abs(scaled - scaled[rows[-1]]).sum(axis=1))
        rows.append(int(distances.argmax()))
    return rows
