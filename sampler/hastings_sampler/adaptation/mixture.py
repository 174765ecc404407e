"""Refits the independence proposal's mixture, and covers the places where the target outweighs it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hastings_sampler.adaptation.base import Adaptation, as_arrays, middle, padded, rounded
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting import importance
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.mixture import Mixture, most_degrees
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.runaway import THINNEST_RIDGE, check_ridge
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array
from hastings_sampler.moves.independence import MOST_WALKING, MixtureIndependence, MixtureSettings

_LEAST_WALKING = 0.04
# Acceptance rates: one that can't be much improved on, and the least at which the fit's gaps are few.
_GOOD_FIT, _WORKABLE_FIT = 0.7, 0.15


def _acceptance(window: Window) -> float:
    return window.total("independent accepted") / max(window.total("independent proposed"), 1)


def _first_walk(mixture: Mixture) -> float:
    return float(2.4 / np.sqrt(mixture.dimensions))


@dataclass(eq=False)
class MixtureAdaptation(Adaptation[MixtureIndependence]):
    mixture: Mixture
    middle: Array
    walking: float
    walk_step: float
    high_log_weight: float = np.inf
    # The largest weight that the last refit found, and gave a component.
    weight_covered: float = 0.0

    leaps = True

    @classmethod
    def guess(cls, move: MixtureIndependence, oracle: Oracle, laplace: Laplace) -> Self:
        """A component at each of Laplace's approximations, with its weight hedged."""
        space = move.space
        laplace = laplace.take(np.arange(min(len(laplace.mass), 1 if space.held else move.capacity)))
        centre, weights = (
            space.middle(laplace.centres),
            np.exp(np.nan_to_num(laplace.mass - laplace.mass.max())),
        )
        weights = 0.8 * weights / weights.sum() + 0.2 / len(weights)
        mixture = Mixture(
            weights, space.near(laplace.centres, centre), laplace.basis, most_degrees(space.dimensions)
        )
        if len(weights) > 1 or not laplace.peaked[0]:
            # Independent candidates would empty the mode that is fitted worst, before it could be refitted.
            return cls(move, oracle, mixture, centre, 1.0 if len(weights) > 1 else 0.5, _first_walk(mixture))
        # Masses leave out a factor of (2 pi)^(d / 2), and the mixture's density one of pi^(d / 2).
        high = laplace.mass[0] + space.dimensions / 2 * np.log(2) + np.log(importance.HIGH / 2)
        return cls(move, oracle, mixture, centre, _LEAST_WALKING, _first_walk(mixture), float(high))

    def settings(self) -> Arrays:
        mixture, room = self.mixture, self.move.capacity
        settings: MixtureSettings[Any] = MixtureSettings(
            components=len(mixture.weights),
            earlier_weights=padded(np.cumsum(mixture.weights) - mixture.weights, room),
            log_coefficients=padded(mixture.log_coefficients, room),
            centres=padded(mixture.centres, room),
            factors=padded(mixture.factors, room),
            inverses=padded(mixture.inverses, room),
            degrees=mixture.tails[0],
            tail_constants=mixture.tails[1],
            middle=self.middle,
            walking=self.walking,
            high_log_weight=self.high_log_weight,
            first_walk_step=self.walk_step,
        )
        return as_arrays(settings)

    def resume(self, lanes: Arrays) -> Arrays:
        zeros, free = np.zeros(len(lanes["free"])), self.move.space.near(lanes["free"], self.middle)
        own = {"walk step": zeros + self.walk_step, "log mixture": self.mixture.log_density(free)}
        return dict.fromkeys(self.move.begin(), zeros) | own

    def observe(self, window: Window) -> None:
        """Along an endless ridge, draws spread until rounding hides the ridge's own width."""
        self.walk_step = float(middle(window.state["walk step"]))
        inverse = self.mixture.inverses[self.mixture.weights.argmax()]
        if _acceptance(window) > 0.01 and not (np.abs(inverse) @ window.widths).max() < THINNEST_RIDGE:
            check_ridge(window.widths.max(), self.oracle)

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        mixture, rate = self._refitted(window, rng), _acceptance(window)
        if not window.total("independent proposed"):
            # Lanes that only walked say nothing of the weights.
            mixture, rate = replace(mixture, weights=self.mixture.weights), _WORKABLE_FIT
        most_walking = MOST_WALKING if window.windows > 1 else 0.5
        self.walking = float(np.clip(0.035 / max(rate, 1e-9), _LEAST_WALKING, most_walking))
        self.mixture, self.walk_step = mixture, _first_walk(mixture)
        self.weight_covered, self.high_log_weight = 0.0, np.inf
        if not window.space.held and rate >= _WORKABLE_FIT:
            self._cover(window, rng)

    def _cover(self, window: Window, rng: np.random.Generator) -> None:
        mixture, components = self.mixture, len(self.mixture.weights)
        found = importance.survey(mixture, self.middle, window, self.oracle, rng, optimise=components > 1)
        if window.windows:
            self.mixture = importance.covering(mixture, found, self.move.capacity - components)
        self.weight_covered = found.largest_weight(mixture)
        self.high_log_weight = float(found.log_weights(self.mixture)[1] + np.log(importance.HIGH / 2))

    def _refitted(self, window: Window, rng: np.random.Generator) -> Mixture:
        """With its heaviest components divided, if the fit is poor and the draws can tell halves apart."""
        mixture, size, effective = self.mixture, self.mixture.dimensions, max(window.ess, len(window.free))
        points = window.space.near(window.rows(window.free, max(4 * effective, 512, 8 * size)), self.middle)
        telling = (effective * mixture.weights > 20 + 6 * size).sum()
        divisible = min(telling, self.move.capacity - len(mixture.weights), 4)
        if divisible and window.windows and not window.drifting and _acceptance(window) < _GOOD_FIT:
            mixture = mixture.divided(points, effective, divisible, rng)
        components = len(mixture.weights)
        passes = 2 if components == 1 else 4
        self.oracle.spent += passes * (CALL_WORK + components * points.size * (6 * ELEMENT_WORK + 2 * size))
        return mixture.refitted(points, effective, passes)

    def is_content(self, window: Window) -> bool:
        return window.total("independent proposed") > 0

    def largest_weight(self, window: Window, rng: np.random.Generator) -> float:
        """Having just covered a high one, it takes a clean survey to show that no more lie beyond."""
        found = importance.survey(self.mixture, self.middle, window, self.oracle, rng, optimise=False)
        return max(found.largest_weight(self.mixture), self.weight_covered)

    def is_ideal(self, window: Window) -> bool:
        """The more dimensions, the more draws a better fit would take."""
        return _acceptance(window) >= _GOOD_FIT - min(self.mixture.dimensions / 200, 0.2)

    @property
    def work(self) -> float:
        size = self.mixture.dimensions
        return self.oracle.work + 400 + 60 * size + len(self.mixture.weights) * (200 + 3.0 * size**2)

    def describe(self) -> dict[str, Any]:
        return {
            "move": "an independence proposal from a fitted t mixture, mixed with a random walk",
            "components": len(self.mixture.weights),
            "degrees_of_freedom": rounded(self.mixture.tails[0][0]),
            "share_of_walks": rounded(self.walking),
        }
