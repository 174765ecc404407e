"""Parallel tempering: hot copies of a chain roam a flattened target, and swaps hand what they find down.

Rung k samples f^b g^(1 - b), with b falling from 1. The reference g is a wide Cauchy about the target. It
makes every rung proper, by Hölder's inequality, where f^b alone may not be. Even and odd pairs of rungs take
turns to swap, which carries a point along the ladder in one direction (Syed and others, 2022).

Only the cold rung takes the job's own proposal, which therefore needs to know nothing of temperatures. The
hot ones take single-site moves, which suit every type of variable and need only a step size each.
"""

from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains.transition import TALLIES, Transition, acceptance_chance, accepts
from hastings_sampler.density.target import variable_input
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.moves.base import BELOW_POLES, CEILING, LEARNING_RATE, Cycle, setting
from hastings_sampler.moves.discrete import FIRST_LATTICE_REACH, LATTICE_REACH, Integers, single_site_moves
from hastings_sampler.structure.space import Space

# Stands for one rung's b while its moves are traced.
_BETA = setting("beta")


def _within_cells(space: Space, free: Node, random: Random) -> Node:
    """A relaxed integer lies anywhere in its cell. Always entering at the middle would bias its next move."""
    relaxed = np.arange(space.dimensions) >= space.dimensions - sum(v.size for v in space.relaxed)
    return free + graph.where(relaxed, random.uniform(free.shape) - 0.5, 0.0)


def _swapped(rows: Node, taken: Node) -> Node:
    """With rows k and k + 1 exchanged wherever `taken[k]`."""
    never, column = graph.broadcast(False, (1,)), rows.shape[:1] + (1,) * (rows.ndim - 1)
    rises, falls = (graph.reshape(graph.concatenate(p), column) for p in ([taken, never], [never, taken]))
    above, below = graph.concatenate([rows[1:], rows[-1:]]), graph.concatenate([rows[:1], rows[:-1]])
    return graph.where(rises, above, graph.where(falls, below, rows))


@dataclass(frozen=True, eq=False)
class Ladder(Transition):
    """The state is the cold rung's, with a row for each hot rung under the names that begin "hot"."""

    cold: Transition
    rungs: int

    @cached_property
    def unbounded(self) -> Array:
        """Whether each coordinate can run off without limit. The reference is flat in the others."""
        variables = self.target.variables
        return np.repeat([not v.bounded for v in variables], [v.size for v in variables])

    def _log_reference(self, positions: Node) -> Node:
        middle, width = (
            setting(f"reference {name}", (self.target.dimensions,)) for name in ("middle", "width")
        )
        z = (positions - middle) * (1 / width)
        return -graph.sum(graph.where(self.unbounded, graph.log(1 + z * z), graph.zeros(z.shape)), -1)

    def _tempered(self, log_density: Node, position: Node) -> Node:
        return _BETA * log_density + (1 - _BETA) * self._log_reference(position)

    @cached_property
    def hot(self) -> Cycle:
        target = self.target
        position = target.join({variable.name: variable_input(variable) for variable in target.variables})
        space = Space(replace(target, formula=self._tempered(target.formula, position)))
        return Cycle(space.target, space, tuple(single_site_moves(space, _BETA)))

    def begin(self, position: Node) -> Values:
        state, count = self.cold.begin(position), self.rungs - 1
        return state | {
            "hot position": graph.broadcast(position, (count, position.size)),
            "hot density": graph.broadcast(self.cold.record(state)["log_density"], (count,)),
            "hot strides": setting("hot strides", (count, self.hot.space.dimensions)),
            "swap chances": graph.zeros((count,)),
        }

    def step(self, state: Values, random: Random, number: Node) -> Values:
        def move(rung: Node, _: Values) -> tuple[Values, Values]:
            return {}, self._move_rung(state, rung, random.fork(rung), number)

        state = state | self.cold.step(state, random, number) | graph.scan(self.rungs - 1, {}, move)[1]
        return self._swap(state, random, number)

    def record(self, state: Values) -> Values:
        return self.cold.record(state)

    def _move_rung(self, state: Values, rung: Node, random: Random, number: Node) -> Values:
        space, position = self.hot.space, state["hot position"][rung]
        free = _within_cells(space, space.free(position), random)
        declared = self._tempered(state["hot density"][rung], position)
        log_jacobian = -space.known_point(free, position, graph.constant(0.0))["declared_density"]
        point = {"free": free, "position": position, "declared_density": declared}
        point |= {"log_density": declared + log_jacobian, "strides": state["hot strides"][rung]}
        after = self.hot.step(point | dict.fromkeys(TALLIES, graph.constant(0.0)), random, number)
        position, strides = graph.substitute([after["position"], after["strides"]], self._own_settings(rung))
        return {
            "hot position": position,
            "hot density": self.target.log_density(position),
            "hot strides": strides,
        }

    def _own_settings(self, rung: Node) -> dict[Node, Node]:
        """The cold rung may take the same kinds of move, whose settings have the same names."""
        own = {_BETA: setting("betas", (self.rungs,))[rung + 1], setting(LEARNING_RATE): setting("hot rate")}
        own[setting(CEILING)] = graph.constant(BELOW_POLES)
        own[setting(LATTICE_REACH)] = graph.constant(FIRST_LATTICE_REACH)
        for move in self.hot.moves:
            if isinstance(move, Integers):
                own[move.reach] = setting(f"hot {move.reach_name}", move.reach.shape)
        return own

    def _swap(self, state: Values, random: Random, number: Node) -> Values:
        cold, betas = self.cold.record(state), setting("betas", (self.rungs,))
        positions = graph.concatenate([cold["position"][None], state["hot position"]])
        densities = graph.concatenate([cold["log_density"][None], state["hot density"]])
        log_densities = densities - self._log_reference(positions)
        log_ratio = (betas[:-1] - betas[1:]) * (log_densities[1:] - log_densities[:-1])
        taken = accepts(log_ratio, random) & graph.equal((graph.arange(self.rungs - 1) + number) & 1, 0)
        positions = _swapped(positions, taken)
        chances = acceptance_chance(log_ratio)
        return self._received(state, positions[0], taken[0], random) | {
            "hot position": positions[1:],
            "hot density": _swapped(densities, taken)[1:],
            "swap chances": state["swap chances"] + chances,
        }

    def _received(self, state: Values, position: Node, arrived: Node, random: Random) -> Values:
        """The cold rung begun afresh at the position, where one has `arrived` from above."""

        def enter(given: Values) -> Values:
            entered = self.cold.begin(given["position"])
            if isinstance(self.cold, Cycle) and self.cold.space.relaxed:
                entered["free"] = _within_cells(self.cold.space, entered["free"], Random(given["key"]))
                for move in self.cold.moves:
                    entered |= move.cache(entered)
            return given | entered

        own = {name: state[name] for name in self.cold.begin(position)}
        after = graph.when(arrived, own | {"position": position, "key": random.fork().key}, enter)
        return state | {name: after[name] for name in own}
