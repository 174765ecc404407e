"""The no-U-turn sampler (Hoffman and Gelman, 2014), with multinomial draws (Betancourt, 2017).

All lanes double their trajectories together, so the tree's bookkeeping is the same in each. A lane whose
trajectory has ended takes steps of length zero. A chain that takes care refines its steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import acceptance_chance, accepts
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.moves.base import CEILING, counted, setting
from hastings_sampler.moves.dynamics import Phase, Trajectories
from hastings_sampler.moves.records import choose, loop
from hastings_sampler.moves.refinement import Integrator

# Stan's limit on the doublings of a trajectory.
MAX_DEPTH = 10
# An even leaf begins subtrees, and is kept on a stack. An odd one ends as many as it has trailing ones.
_STACK_TOP = np.array([(leaf >> 1).bit_count() for leaf in range(1 << MAX_DEPTH)])
_SUBTREES_ENDED = np.array([(leaf ^ (leaf + 1)).bit_count() - 1 for leaf in range(1 << MAX_DEPTH)])


class _Counts(NamedTuple):
    steps: Node
    # The sum of the steps' chances of acceptance. One that was refined has none, as it was too long.
    chances: Node
    diverged: Node
    walled: Node


class _Branch(NamedTuple):
    """A stretch of a trajectory, which is `going` until a part of it turns or diverges."""

    tip: Phase
    sample: Phase
    log_weight: Node
    going: Node
    counts: _Counts
    # The first points of the subtrees that are still open.
    stacked_free: Node
    stacked_momenta: Node


class _Tree(NamedTuple):
    branch: _Branch
    # The other end. The momentum of each end points outwards.
    root: Phase
    depth: Node
    moved: Node


def _turns(free: Node, momentum: Node, last: Phase) -> Node:
    """Whether either end of a stretch, with its momentum from first to last, is drawing the ends together."""
    span = last.free - free
    return ~((graph.sum(span * momentum) > 0) & (graph.sum(span * last.momentum) > 0))


@dataclass(frozen=True)
class _Trajectory:
    integrator: Integrator
    first_energy: Node
    refines: Node

    def leaf(self, number: Node, branch: _Branch, length: Node, random: Random) -> _Branch:
        going, top, counts = branch.going, graph.data(_STACK_TOP)[number], branch.counts
        tip, refined, reversible = self.integrator.step(
            branch.tip, graph.where(going, length, 0.0), self.refines & going
        )
        log_weight, walled = self.first_energy - tip.energy, graph.equal(tip.log_density, -np.inf)
        total = graph.logaddexp(branch.log_weight, log_weight)
        taken = going & ~(random.fork(number).log_uniform() > log_weight - total)
        stable = log_weight > -self.integrator.move.settings.divergent

        def compare(below: Node, carried: Values) -> Values:
            first = branch.stacked_free[top - below], branch.stacked_momenta[top - below]
            return {"turned": carried["turned"] | _turns(*first, tip)}

        turned = graph.repeat(graph.data(_SUBTREES_ENDED)[number], {"turned": False}, compare, typical=1)
        # An odd leaf is written past the top of the stack, where nothing reads it.
        place, counts_too = top + (number & 1), going & (length > 0)
        return _Branch(
            tip=tip,
            sample=choose(taken, tip.at_rest(), branch.sample),
            log_weight=total,
            going=going & stable & reversible & (tip.log_density <= setting(CEILING)) & ~turned["turned"],
            counts=_Counts(
                steps=counted(counts.steps, counts_too),
                chances=counts.chances
                + graph.where(counts_too & ~refined, acceptance_chance(log_weight), 0.0),
                diverged=counts.diverged | (counts_too & ~stable & ~walled),
                walled=counts.walled | (counts_too & walled),
            ),
            stacked_free=graph.scatter(branch.stacked_free, [place], tip.free),
            stacked_momenta=graph.scatter(branch.stacked_momenta, [place], tip.momentum),
        )

    def doubled(self, index: Node, tree: _Tree, length: Node, random: Random) -> _Tree:
        """Index 0 is a step of no length, which works out the gradient in the lanes that are going."""
        old, real, flips = tree.branch, index > 0, random.uniform() < 0.5
        tip, root = choose(flips, tree.root, old.tip), choose(flips, old.tip, tree.root)
        leaves, own = graph.maximum((graph.constant(1) << index) >> 1, 1), random.fork()
        new = loop(
            leaves,
            old._replace(tip=tip, log_weight=graph.constant(-np.inf)),
            lambda _, now: now.going,
            lambda number, now: self.leaf(number, now, graph.where(real, length, 0.0), own),
            typical=4,
        )
        joins = real & new.going
        taken = joins & accepts(new.log_weight - old.log_weight, random)
        sample, root = (
            end._replace(gradient=graph.where(real, end.gradient, new.tip.gradient))
            for end in (choose(taken, new.sample, old.sample), root)
        )
        whole = new._replace(
            sample=sample,
            log_weight=graph.where(joins, graph.logaddexp(old.log_weight, new.log_weight), old.log_weight),
            going=~real | (joins & ~_turns(root.free, -root.momentum, new.tip)),
        )
        return _Tree(whole, root, counted(tree.depth, joins), tree.moved | taken)


@dataclass(frozen=True, eq=False)
class Nuts(Trajectories):
    # The least acceptance rate that adaptation aims at.
    target_acceptance: float = 0.8
    shortening = 0.7
    statistics = ("diverging", "energy", "n_steps", "step_size", "acceptance_rate", "tree_depth")

    def cache(self, state: Values) -> Values:
        """The next trajectory works the gradient out, so that the kernel has its code only once."""
        return {"gradient": graph.zeros(state["free"].shape), "stale": graph.constant(1.0)}

    def _seedling(self, state: Values, random: Random) -> _Tree:
        noise, zero, no = random.normal(state["free"].shape), graph.constant(0.0), graph.constant(False)
        momentum = self.stretched(noise, 1 / self.settings.widths) * (1 / self.settings.scales)
        energy = 0.5 * graph.sum(noise * noise) - state["log_density"]
        point = Phase(state["free"], momentum, state["gradient"], state["log_density"], energy)
        stack, counts = graph.zeros((MAX_DEPTH + 1, noise.size)), _Counts(zero, zero, no, no)
        branch = _Branch(point, point.at_rest(), zero, state["stale"] > 0, counts, stack, stack)
        return _Tree(branch, point.reversed(), zero, no)

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        start, length = self._seedling(state, random), self.step_size(state, random)
        trajectory = _Trajectory(Integrator(self, state["position"]), start.root.energy, state["care"] > 0)
        tree = loop(
            MAX_DEPTH + 1,
            start,
            lambda index, now: (
                (now.branch.going | (index < 1)) & ((graph.constant(1) << index) <= self.settings.most_steps)
            ),
            lambda index, now: trajectory.doubled(index, now, length, random.fork(index)),
            typical=3,
        )
        sample, (steps, chances, diverged, walled) = tree.branch.sample, tree.branch.counts
        chance = chances / graph.maximum(steps, 1.0)
        moved = self.space.known_point(sample.free, state["position"], sample.log_density)
        return state | {
            **{name: graph.where(tree.moved, value, state[name]) for name, value in moved.items()},
            **self.reviewed(state, chance=chance, steps=steps, diverged=diverged, walled=walled),
            "free": sample.free,
            "gradient": sample.gradient,
            "stale": graph.constant(0.0),
            "accepted": state["accepted"] + weight * chance,
            "energy": sample.energy,
            "step_size": length,
            "tree_depth": tree.depth,
        }
