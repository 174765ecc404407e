"""How a single chain fills the lanes: with the noise of its coming steps, and the places they may lead to.

Both give exactly the draws of plain stepping.
"""

from collections.abc import Callable

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Walk
from hastings_sampler.chains.transition import Transition, accepts, settle
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.graph.random import RandomAhead

# From the carried values and a step's number, the carried values after it.
Step = Callable[[Values, Node], Values]

MOST_DIMENSIONS = 32
# The steps whose noise is drawn together, and those whose every possible candidate is evaluated together.
_BLOCK, _DEPTH = 64, 4
# A density with arrays longer than this, and no loop, fills the lanes better by itself.
_SHORT_ARRAY = 12


def count_input(name: str) -> Node:
    """An integer input that is the same for all chains."""
    return graph.placeholder(name, kind="integer", varying=False)


_BLOCK_START, _ROW, _FRESH = count_input("block start"), count_input("row"), count_input("fresh")
_BRANCHING = {
    "densities": graph.placeholder("densities", (1 << _DEPTH,)),
    "branch": graph.placeholder("branch", kind="integer"),
}
_LOG_RATIO = graph.placeholder("log ratio")


def _renewed(period: int, kept: Values, make: Callable[[Node], Values]) -> Values:
    """What `make` gives, on a call's first step and at each multiple of the period, and else what was kept.

    `make` gets a zero that only the loop knows, so that whatever depends on it is skipped with the loop.
    """
    due = graph.equal(_ROW & (period - 1), 0) | graph.convert(_FRESH, "boolean")
    return graph.repeat(due, kept, lambda zero, _: make(zero), typical=1 / period)


def _suits_branches(walk: Walk) -> bool:
    nodes = graph.ordered([walk.target.formula])
    short = all(node.size <= _SHORT_ARRAY for node in nodes if node.varying)
    return not walk.target.calls_out and (short or any(node.op == "loop" for node in nodes))


def _branching_step(walk: Walk, state: Values, random: Random) -> Values:
    """Pre-fetching (Brockwell, 2006). Bit k of a branch's number says whether it includes the k-th move."""
    target, noise, level = walk.target, walk.move(random), _ROW & (_DEPTH - 1)
    taken = accepts(_LOG_RATIO, random)

    def look_ahead(zero: Node) -> Values:
        rows = [_ROW - level + (zero + k) for k in range(_DEPTH)]
        moves = [graph.substitute([noise], {_ROW: row})[0] for row in rows]

        def branch(number: Node, _: Values) -> tuple[Values, Values]:
            position = state["position"]
            for k, move in enumerate(moves):
                position = graph.where(number & (1 << k), target.wrap(position + move), position)
            return {}, {"densities": target.log_density(position)}

        densities = graph.scan(1 << _DEPTH, {}, branch)[1]["densities"]

        def end(k: int, here: int) -> Node:
            """The branch that the chain ends on, if it is on this one before move k."""
            if k == _DEPTH:
                return graph.constant(here)
            onward = here | 1 << k
            log_ratio = densities[onward] - (densities[here] if here else state["log_density"])
            moving = graph.substitute([taken], {_ROW: rows[k], _LOG_RATIO: log_ratio})[0]
            # A call may begin after the first of the moves.
            return graph.where(
                moving if here else moving & (level <= k), end(k + 1, onward), end(k + 1, here)
            )

        return {"densities": densities, "branch": end(0, 0)}

    ahead = _renewed(_DEPTH, {name: state[name] for name in _BRANCHING}, look_ahead)
    move = graph.constant(1) << level
    candidate = {
        "position": target.wrap(state["position"] + noise),
        "log_density": ahead["densities"][ahead["branch"] & (move - 1) | move],
    }
    return settle(state | ahead, candidate, graph.convert(ahead["branch"] & move, "boolean"))


def step_ahead(transition: Transition, state: Values, key: Node, first_step: Node) -> tuple[Step, Values]:
    """A step for one chain, given placeholders for its state, and what more must be carried for it."""
    random, more = RandomAhead(key, _BLOCK_START, _BLOCK, _ROW), {}
    if isinstance(transition, Walk) and _suits_branches(transition):
        more = dict(_BRANCHING)
        after = _branching_step(transition, state | more, random)
    else:
        after = transition.step(state, random, _BLOCK_START + _ROW)
    blocks = {f"noise {number}": block for number, block in enumerate(random.blocks)}
    kept = {name: graph.placeholder(name, block.shape) for name, block in blocks.items()}
    noise = _renewed(
        _BLOCK, kept, lambda zero: graph.substitute_named(blocks, {_BLOCK_START: _BLOCK_START + zero})
    )
    after = graph.substitute_named(after, {block: noise[name] for name, block in blocks.items()}) | noise
    more |= kept

    def step(carried: Values, number: Node) -> Values:
        given = {node: carried[name] for name, node in (state | more).items()}
        fresh = graph.convert(graph.equal(number, first_step), "integer")
        return graph.substitute_named(
            after, given | {_BLOCK_START: number & -_BLOCK, _ROW: number & (_BLOCK - 1), _FRESH: fresh}
        )

    return step, {name: graph.broadcast(graph.convert(0, x.kind), x.shape) for name, x in more.items()}
