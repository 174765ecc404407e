"""Hamiltonian Monte Carlo (Neal, 2011), with one trajectory length for all chains, so that no lane waits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Arrays, acceptance_chance
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.metric import Metric, fit_metric, widest
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.graph.elementwise import finite_or_zero
from hastings_sampler.moves.base import LONGEST_STEP, Move, adapted, decide, rounded, setting

# The acceptance rates aimed at. Each window that diverges moves on to the next, with shorter steps.
_ACCEPTANCE = (0.84, 0.92, 0.96, 0.99)
# A trajectory has diverged if its energy grows by this much. Shorter steps would otherwise hide a neck that
# they still can't enter, so the limit falls with them.
_DIVERGENT = (1000.0, 300.0, 30.0, 4.0)
# After a divergence, it takes this many trajectories without one to show that it has been mended.
_CLEAN_RUN = 1500
# The longest trajectory, in units of the widest direction's width. Each step takes a share of it, from this
# least one up, by a sequence that covers them evenly (Hoffman, Radul and Sountsov, 2021).
_LENGTH, _LEAST_SHARE, _GOLDEN = 2.8, 0.3, 0.6180339887498949
_FIRST_STEPS = 6.0
# For each coordinate of each direction. They run as two fused operations.
_STRETCH_WORK = 4.0


def _metric_of(settings: Arrays) -> Metric:
    used = slice(int(settings["rank"]))
    return Metric(settings["scales"], settings["directions"][used], settings["widths"][used])


@dataclass(frozen=True, eq=False)
class Hamiltonian(Move):
    most_steps: int = 1024
    step_sizes = ("step size",)
    follows_gradients = True

    @property
    def capacity(self) -> int:
        """The directions that the kernel has room for."""
        size = self.space.dimensions
        return size if size <= 256 else 32

    def _stretched(self, vector: Node, factors: Node) -> Node:
        """The vector with its part along each of the metric's directions multiplied by a factor."""
        directions = setting("directions", (self.capacity, vector.size))

        def stretch(row: Node, carried: Values) -> Values:
            along = (factors[row] - 1) * graph.sum(directions[row] * vector)
            return {"vector": carried["vector"] + along * directions[row]}

        return graph.repeat(setting("rank", kind="integer"), {"vector": vector}, stretch)["vector"]

    def _at(self, free: Node, position: Node) -> Values:
        log_density, gradient = graph.value_and_gradient(
            lambda x: self.space.point(x, position)["log_density"], free
        )
        # Any function of the position keeps the leapfrog reversible, so zero may stand in for NaN.
        return {"free": free, "log_density": log_density, "gradient": finite_or_zero(gradient)}

    def begin(self) -> Values:
        return {"step size": setting("step size")}

    def cache(self, state: Values) -> Values:
        return {"gradient": self._at(state["free"], state["position"])["gradient"]}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        """Momentum is held times the metric's scales, which leaves only its directions to apply."""
        widths, noise = setting("widths", (self.capacity,)), random.normal(state["free"].shape)
        # An occasional much shorter step lets a chain out of a place that is too narrow for the usual one.
        step_size = (
            state["step size"]
            * graph.exp(setting("step jitter") * random.log_uniform())
            * setting("scales", noise.shape)
        )
        energy = 0.5 * graph.sum(noise * noise) - state["log_density"]

        def leapfrog(_: Node, now: Values) -> Values:
            momentum = now["momentum"] + 0.5 * step_size * now["gradient"]
            there = self._at(
                now["free"] + step_size * self._stretched(momentum, widths * widths), state["position"]
            )
            # Leaving the support is a plain rejection.
            fallen = (-there["log_density"] - energy > setting("divergent")) & (
                there["log_density"] > -np.inf
            )
            return there | {
                "momentum": momentum + 0.5 * step_size * there["gradient"],
                "diverged": now["diverged"] | fallen,
            }

        start = {name: state[name] for name in ("free", "log_density", "gradient")}
        start |= {"momentum": self._stretched(noise, 1 / widths), "diverged": graph.constant(False)}
        end = graph.repeat(self._leapfrog_steps(number), start, leapfrog, typical=8)
        kinetic = 0.5 * graph.sum(end["momentum"] * self._stretched(end["momentum"], widths * widths))
        candidate = self.space.known_point(end["free"], state["position"], end["log_density"])
        log_hastings = energy + state["log_density"] - kinetic
        candidate |= {"free": end["free"], "gradient": end["gradient"]}
        # A trajectory that diverged may have ended anywhere, so a pole there says nothing about the model.
        stray = end["diverged"] & graph.equal(end["log_density"], np.inf)
        after, _ = decide(state, candidate, graph.where(stray, -np.inf, log_hastings), random, weight=weight)
        log_ratio = end["log_density"] + energy - kinetic
        diverged = end["diverged"] | ((-log_ratio > setting("divergent")) & (end["log_density"] > -np.inf))
        chance = acceptance_chance(log_ratio)
        return after | {
            "step size": graph.minimum(
                adapted(state["step size"], chance, setting("target acceptance")), LONGEST_STEP
            ),
            "divergences": state["divergences"] + graph.where(diverged, 1.0, 0.0),
            # A trajectory that blew up is tallied as a divergence, whatever its last density.
            "nan_densities": graph.where(diverged, state["nan_densities"], after["nan_densities"]),
        }

    def _leapfrog_steps(self, number: Node) -> Node:
        turns = _GOLDEN * graph.convert(number, "real")
        share = _LEAST_SHARE + (1 - _LEAST_SHARE) * (turns - graph.floor(turns))
        return graph.maximum(graph.floor(share * setting("leapfrog steps") + 0.5), 1.0)

    def _settings(self, metric: Metric, step_size: float, steps: float, level: int) -> Arrays:
        spare = self.capacity - len(metric.widths)
        return {
            "scales": metric.scales,
            "directions": np.pad(metric.directions, ((0, spare), (0, 0))),
            "widths": np.pad(metric.widths, (0, spare), constant_values=1),
            "rank": np.array(len(metric.widths)),
            "step size": np.array(step_size),
            "leapfrog steps": np.array(np.clip(steps, 1, self.most_steps)),
            "acceptance level": np.array(level),
            "target acceptance": np.array(_ACCEPTANCE[level] if self.most_steps > 1 else 0.57),
            "divergent": np.array(_DIVERGENT[level]),
            "step jitter": np.array(0.1 + 0.1 * level),
        }

    @property
    def _usual_step_size(self) -> float:
        return float(self.space.dimensions**-0.25)

    def guess(self, laplace: Laplace, oracle: Oracle) -> Arrays:
        gradients = np.nan_to_num(oracle.gradient(laplace.centres, laplace.position), posinf=0, neginf=0)
        fallback = np.clip(np.abs(gradients).mean(axis=0), 1e-40, 1e40) ** -0.5
        fallback[~gradients.any(axis=0)] = 1
        centres = self.space.near(laplace.centres, self.space.middle(laplace.centres))
        metric = fit_metric(centres - centres[::-1], gradients - gradients[::-1], fallback, 0)
        return self._settings(metric, self._usual_step_size / 2, _FIRST_STEPS, 0)

    def resume(self, state: Arrays, settings: Arrays, oracle: Oracle) -> Arrays:
        gradient = np.nan_to_num(oracle.gradient(state["free"], state["position"]), posinf=0, neginf=0)
        return {"gradient": gradient, "step size": np.full(len(gradient), settings["step size"])}

    def _centred(self, window: Window, oracle: Oracle) -> tuple[Array, Array]:
        """Draws and their gradients, as rows. Lanes in different modes are each centred on their own."""
        lanes, size = len(window.free), self.space.dimensions
        most = min(max(256, 8 * size), 1024)
        free, position = (
            window.rows(a, most).reshape(lanes, -1, a.shape[2])
            for a in (window.series[..., :size], window.draws)
        )
        gradients = np.nan_to_num(oracle.gradient(free, position[..., :-1]), posinf=0, neginf=0)
        axes = 1 if window.modes > 1 else (0, 1)
        free, gradients = (
            (a - a.mean(axis=axes, keepdims=True)).reshape(-1, size) for a in (free, gradients)
        )
        return free, gradients

    def learn(self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator) -> Arrays:
        (draws, gradients), earlier = self._centred(window, oracle), _metric_of(settings)
        price = _STRETCH_WORK / 2 * draws.shape[1] / self._leapfrog_work(oracle)
        metric = fit_metric(draws, gradients, earlier.scales, self.capacity if window.windows else 0, price)
        rank = min(draws.shape[1], 256)
        oracle.spent += 2 * CALL_WORK + ELEMENT_WORK * (4 * rank**3 + draws.size * (20 + rank))
        change = np.log(np.std(metric.whitened(draws)) / np.std(earlier.whitened(draws)))
        metric_changed = np.abs(np.log(metric.scales / earlier.scales)).max() > 1.5 or abs(change) > 0.5
        step_size = max(float(settings["step size"]), self._usual_step_size / 2 if metric_changed else 0)
        # Long trajectories are wasted on lanes that haven't yet reached the target's bulk.
        growth = 1.2 if window.rising else 2.5
        steps = min(
            _LENGTH * widest(metric.whitened(draws)) / step_size,
            growth * max(float(settings["leapfrog steps"]), 4),
        )
        diverged = (
            window.windows > 1
            and not metric_changed
            and not window.drifting
            and window.total("divergences") > 0
        )
        return self._settings(
            metric, step_size, steps, min(int(settings["acceptance level"]) + diverged, len(_ACCEPTANCE) - 1)
        )

    def is_content(self, settings: Arrays, window: Window) -> bool:
        if settings["acceptance level"] == len(_ACCEPTANCE) - 1:
            return True
        return not window.total("divergences") and (
            not settings["acceptance level"] or window.steps >= _CLEAN_RUN
        )

    def is_ideal(self, settings: Arrays, window: Window) -> bool:
        return window.windows > 2 and window.ess > 0.35 * window.steps

    def _mean_steps(self, settings: Arrays) -> float:
        return max(float(settings["leapfrog steps"]) * (1 + _LEAST_SHARE) / 2, 1)

    def _leapfrog_work(self, oracle: Oracle) -> float:
        return oracle.gradient_work + 12 * self.space.dimensions

    def work(self, settings: Arrays, oracle: Oracle) -> float:
        size = self.space.dimensions
        stretch = _STRETCH_WORK * int(settings["rank"]) * size
        return (
            self._mean_steps(settings) * (self._leapfrog_work(oracle) + stretch)
            + 2 * stretch
            + 70 * size
            + 200
        )

    def describe(self, settings: Arrays) -> dict[str, Any]:
        return {
            "move": "Hamiltonian Monte Carlo" if self.most_steps > 1 else "Langevin steps",
            "step_size": rounded(settings["step size"]),
            "mean_leapfrog_steps": rounded(self._mean_steps(settings)),
            "correlated_directions": int(settings["rank"]),
        }
