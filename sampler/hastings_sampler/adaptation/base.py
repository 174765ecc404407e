"""What an adaptation is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array
from hastings_sampler.moves.base import Move
from hastings_sampler.saving import REBUILT

M = TypeVar("M", bound=Move)


@dataclass(eq=False)
class Adaptation(ABC, Generic[M]):
    """A subclass's fields are all that has been learnt."""

    move: M = field(metadata=REBUILT)
    oracle: Oracle = field(metadata=REBUILT)

    # Whether the move goes from mode to mode, and whether it follows the gradient, and so can diverge.
    leaps: ClassVar = False
    follows_gradient: ClassVar = False
    # The steps that it is given to mix, however dear they are.
    least_warm_up: ClassVar = 0

    @classmethod
    def guess(cls, move: M, oracle: Oracle, laplace: Laplace) -> Self:
        """What to try first."""
        return cls(move, oracle)

    def settings(self) -> Arrays:
        """The values of the move's placeholders."""
        return {}

    def resume(self, lanes: Arrays) -> Arrays:
        """What the move's `begin` and `cache` give, worked out without compiling them."""
        return {}

    def observe(self, window: Window) -> None:
        """Takes over the step sizes that the lanes found. Raises SamplingError if the target is improper."""

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        """Refits the move for the next window."""

    def freeze(self) -> None:
        """Makes ready for the job's own chains."""

    def is_content(self, window: Window) -> bool:
        """False if the window shows a fault that `learn` may mend, however well the chains seem to mix."""
        return True

    def is_ideal(self, window: Window) -> bool:
        """Whether the window shows that there is little left to learn."""
        return window.windows > 1

    def largest_weight(self, window: Window, rng: np.random.Generator) -> float:
        """The most steps for which a chain that took this move alone is known to be able to stick."""
        return 0.0

    @property
    @abstractmethod
    def work(self) -> float:
        """The counted operations of one step."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """JSON for the job's settings."""


def as_arrays(settings: NamedTuple) -> Arrays:
    return {name: np.asarray(value) for name, value in settings._asdict().items()}


def padded(rows: Array, count: int, filling: float = 0.0) -> Array:
    return np.concatenate([rows, np.full((count - len(rows), *rows.shape[1:]), filling)])


def middle(by_lane: Array) -> Array:
    return np.asarray(np.sort(by_lane, axis=0)[len(by_lane) // 2])


def rounded(value: Any) -> Any:
    """A number or an array as JSON, to three digits."""
    return [rounded(each) for each in value] if np.ndim(value) else float(f"{float(value):.3g}")
