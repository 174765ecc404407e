"""Hidden Markov models, by the forward and backward recursions of Rabiner (1989).

`emissions[t, k]` is the log density of observation t in state k, `transitions[j, k]` the probability of
state k after state j, and `initial[k]` that of state k at the first observation.
"""

from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Random, Shape, Values
from hastings_sampler.language.functions.base import Function, valid

# While no probability is below this, what underflows in plain arithmetic could never have mattered.
_SMALL = 1e-140


def _log(p: Node) -> Node:
    """A zero adds nothing to the gradient."""
    return graph.where(p > 0, graph.log(p), -np.inf)


def _forward(emissions: Node, transitions: Node, initial: Node) -> Node:
    """For each t and k, the log of the joint density of state k at t and the observations up to t."""

    def advance(t: Node, carried: Values) -> tuple[Values, Values]:
        joint = carried["before"] + emissions[t]
        return {"before": graph.logsumexp(joint[:, None] + _log(transitions), 0)}, {"joint": joint}

    return graph.scan(emissions.shape[0], {"before": _log(initial)}, advance)[1]["joint"]


def _rescaled_marginal(emissions: Node, transitions: Node, initial: Node) -> Node:
    """With an `exp` for each state, where logs take one for each pair of states."""
    peaks = graph.max(emissions, 1)
    densities = graph.exp(emissions - peaks[:, None])

    def advance(t: Node, carried: Values) -> tuple[Values, Values]:
        joint = carried["before"] * densities[t]
        return {"before": (joint @ transitions) * (1 / graph.sum(joint))}, {"total": graph.sum(joint)}

    totals = graph.scan(emissions.shape[0], {"before": initial}, advance)[1]["total"]
    return graph.sum(graph.log(totals) + peaks)


def _marginal(emissions: Node, transitions: Node, initial: Node) -> Node:
    def in_logs(values: Values) -> Values:
        return {
            **values,
            "marginal": graph.logsumexp(_forward(emissions, transitions, values["initial"])[-1]),
        }

    if not emissions.size:
        return graph.constant(0.0)
    quick = _rescaled_marginal(emissions, transitions, initial)
    doubtful = graph.any_true(transitions < _SMALL) | graph.any_true(initial < _SMALL) | graph.is_nan(quick)
    return graph.when(doubtful, {"marginal": quick, "initial": initial}, in_logs, typical=0.2)["marginal"]


def _state_probabilities(emissions: Node, transitions: Node, initial: Node) -> Node:
    def retreat(t: Node, carried: Values) -> tuple[Values, Values]:
        return {
            "after": graph.logsumexp(_log(transitions) + (emissions[::-1][t] + carried["after"]), 1)
        }, carried

    if not emissions.size:
        return emissions
    later = graph.scan(emissions.shape[0], {"after": graph.zeros(initial.shape)}, retreat)[1]["after"]
    return graph.softmax(_forward(emissions, transitions, initial) + later[::-1])


def _draw_states(emissions: Node, transitions: Node, initial: Node, random: Random) -> Node:
    """From the last state back, each as the largest of its log weights plus Gumbel noise."""
    if not emissions.size:
        return graph.zeros((0,))
    forward = _forward(emissions, transitions, initial)
    noisy = (forward - graph.log(-random.log_uniform(emissions.shape)))[::-1]

    def retreat(t: Node, carried: Values) -> tuple[Values, Values]:
        scores = noisy[t] + carried["onward"]
        state = graph.min(graph.where(scores < graph.max(scores), np.inf, graph.arange(initial.size)))
        return {"onward": _log(transitions).T[state]}, {"state": state}

    states = graph.scan(emissions.shape[0], {"onward": graph.zeros(initial.shape)}, retreat)[1]["state"]
    return graph.where(graph.is_finite(graph.max(forward[-1])), states[::-1], np.nan)


def _fitting(emissions: Node, transitions: Node, initial: Node) -> Shape:
    states = initial.shape
    if (
        len(states) != 1
        or transitions.shape != states * 2
        or emissions.shape[1:] != states
        or not initial.size
    ):
        raise ValueError(
            f"For {initial.size} initial probabilities, each observation needs as many log densities, and "
            f"the transitions must be a square matrix of that size. Their shape is {list(transitions.shape)}."
        )
    return emissions.shape


def _checked(
    build: Callable[..., Node], emissions: Node, transitions: Node, initial: Node, *rest: Random
) -> Node:
    rows = graph.concatenate([transitions, initial[None]])
    holds = (rows >= 0) & (abs(graph.sum(rows, 1) - 1) <= 1e-8)[:, None]
    rule = "The initial probabilities, and each row of the transitions, must sum to 1, and none be negative."
    return valid(holds, build(emissions, transitions, initial, *rest), rule)


def _function(build: Callable[..., Node], *, draws: bool = False) -> Function:
    return Function(
        build,
        "emissions, transitions, initial",
        _fitting,
        lambda emissions, transitions, initial: 30.0 * emissions.size * initial.size,
        draws=draws,
    )


MARKOV_FUNCTIONS: dict[str, Function] = {
    "hmm_marginal": _function(lambda *model: _checked(_marginal, *model)),
    "hmm_state_probabilities": _function(lambda *model: _checked(_state_probabilities, *model)),
    "hmm_states_rng": _function(lambda random, *model: _checked(_draw_states, *model, random), draws=True),
}
