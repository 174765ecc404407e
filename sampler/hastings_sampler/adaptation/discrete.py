"""Learns how far the moves of discrete variables should reach."""

from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from hastings_sampler.adaptation.base import Adaptation
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array
from hastings_sampler.moves.discrete import (
    FIRST_LATTICE_REACH,
    LATTICE_REACH,
    DiscreteSweep,
    Integers,
    Lattice,
)

Sweep = TypeVar("Sweep", bound=DiscreteSweep)
# A few values have no order to speak of, so all are within reach.
_FEW_VALUES = 16


@dataclass(eq=False)
class SweepAdaptation(Adaptation[Sweep]):
    @property
    def work(self) -> float:
        return self.move.work(self.oracle.work)

    def describe(self) -> dict[str, Any]:
        return {"move": self.move.title}


@dataclass(eq=False)
class IntegerAdaptation(SweepAdaptation[Integers]):
    spread: Array

    @classmethod
    def guess(cls, move: Integers, oracle: Oracle, laplace: Laplace) -> Self:
        return cls(move, oracle, 4 + laplace.position[:, move.places].std(axis=0))

    @property
    def _reach(self) -> Array:
        count = self.move.ranges[1]
        reach = np.where(count <= _FEW_VALUES, count, 2 + 4 * self.spread)
        return np.asarray(np.maximum(np.minimum(reach, count - 1), 1))

    def settings(self) -> Arrays:
        return {self.move.reach_name: self._reach}

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        self.spread = window.draws[..., self.move.places].std(axis=(0, 1))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"longest_step": int(self._reach.max())}


@dataclass(eq=False)
class LatticeAdaptation(SweepAdaptation[Lattice]):
    reach: float = FIRST_LATTICE_REACH

    def settings(self) -> Arrays:
        return {LATTICE_REACH: np.array(self.reach)}

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        self.reach = float(1 + 3 * window.draws[..., self.move.places].std(axis=(0, 1)).max())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"changes": len(self.move.changes)}
