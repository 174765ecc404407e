"""The findings: one rule for each, which gives a message that says what to change, or nothing."""

import math
from collections.abc import Callable

import numpy as np

from hastings_sampler.diagnostics.agreement import ENOUGH_ESS, RHAT_LIMIT
from hastings_sampler.diagnostics.records import Evidence, Finding, Flags, Floats, Statistics

INFORMATIVE = frozenset({"identical_starts", "several_modes", "heavy_tails", "nan_density"})
# More draws would not mend these. Each gives the code with which it ends a job under `until`.
FINAL = {
    "improper_target": "improper_target",
    **dict.fromkeys(("missed_mass", "numerical_wall", "ode_failed"), "checks_failed"),
}
# Estimates of ESS are noisy, so one column in twenty may fall short of `ENOUGH_ESS`, though not below this.
LEAST_ESS = 100
# A chain is stuck if it accepts a twentieth as often as the median chain, which has moved this many times.
STUCK_RATIO = 20
TELLING_MOVES = 50
# Past this shape, importance weights have no variance.
LIGHT_PROPOSAL_SHAPE = 0.5
DIVERGENT_SHARE = 0.002
TELLING_DIVERGENCES = 5
# Mass that is lost at a bound shifts a mean by about its share in sds. This many standard errors matter.
TELLING_LOSS = 0.25
USE_AUTO = 'leave out "proposal" to have one chosen and tuned'


def find(evidence: Evidence, statistics: Statistics) -> list[Finding]:
    messages = ((code, rule(evidence, statistics)) for code, rule in RULES.items())
    return [{"code": code, "message": message} for code, message in messages if message]


def _not_converged(evidence: Evidence, statistics: Statistics) -> str | None:
    if evidence.draws < 4:
        return f"R-hat needs 4 draws a chain, and this job has {evidence.draws}. Ask for more draws."
    escaped = ~np.isfinite(statistics.mean[: evidence.variables])
    if escaped.any():
        return (
            f"Draws of {_name(evidence, escaped)} are not finite. The density may not have a finite "
            "integral: give every variable a proper prior or bounds."
        )
    limit = evidence.until.rhat if evidence.until else RHAT_LIMIT
    high = statistics.rhat > limit if evidence.until else statistics.disagrees == 1
    if not high.any():
        return None
    worst = statistics.rhat[high].max()
    return (
        f"The chains, or their two halves, disagree about {_name(evidence, high, statistics.rhat)}: R-hat "
        f"is {f'{worst:.4g}' if math.isfinite(worst) else 'infinite'}, above {limit:g}. "
        f"{_step_advice(evidence) or 'Run longer, with more burn_in if the traces drift at first.'} "
        f"If chains sit in different modes, {crossing_advice(evidence)}. If they wander ever further, the "
        "density may not have a finite integral: give every variable a proper prior or bounds."
    )


def _low_ess(evidence: Evidence, statistics: Statistics) -> str | None:
    ess = np.fmin(statistics.ess_bulk, statistics.ess_tail)
    wanted = evidence.until.ess if evidence.until else ENOUGH_ESS
    if np.isnan(ess).all():
        return f"There are too few draws to estimate ESS, which should be {wanted:,.0f}. Ask for more draws."
    low = ess < wanted
    if not low.any():
        return None
    worst = ess[low].min()
    if not evidence.until and worst >= LEAST_ESS and 20 * low.sum() <= len(low):
        return None
    more = f"Run about {_round_up(evidence.draws * 1.2 * wanted / worst):,} draws a chain, or more."
    return (
        f"The effective sample size of {_name(evidence, low, -ess)} is as low as {math.floor(worst):,}, "
        f"where {wanted:,.0f} are needed. {_step_advice(evidence) or more}"
    )


def _stuck_chain(evidence: Evidence, statistics: Statistics) -> str | None:
    rates = _rates(evidence)
    if len(rates):
        typical = _median(rates)
        if typical == 0 and evidence.steps >= TELLING_MOVES:
            return (
                f"{np.count_nonzero(rates == 0):,} of {len(rates):,} chains accepted no candidate after "
                f"burn-in. {_step_advice(evidence) or 'Look at the density around the starts.'}"
            )
        stuck = (rates < typical / STUCK_RATIO).nonzero()[0]
        if len(stuck) and typical * evidence.steps >= TELLING_MOVES:
            others = f" (like {len(stuck) - 1:,} more)" if len(stuck) > 1 else ""
            return (
                f"Chain {stuck[0]}{others} accepted {rates[stuck[0]]:.2%} of its candidates, where a typical "
                f"chain accepted {typical:.2%}. Start it nearer the others, or use a proposal that suits the "
                f"place where it sits{'' if evidence.proposal == 'auto' else ': ' + USE_AUTO}."
            )
    return _frozen_variable(evidence, statistics)


def _frozen_variable(evidence: Evidence, statistics: Statistics) -> str | None:
    """A step too small to change a float counts as accepted, so acceptance rates don't show it."""
    frozen = ((statistics.sd == 0) | (statistics.rhat == np.inf))[: evidence.variables]
    if evidence.draws < 4 or not frozen.any():
        return None
    frozen &= ~np.logical_or(evidence.discrete[: evidence.variables], evidence.fixed)
    if not frozen.any():
        return None
    return (
        f"No chain moved in {_name(evidence, frozen)}. Give the proposal a scale that suits each variable, "
        "or rescale the variable so that its spread is not lost in rounding."
    )


def _identical_starts(evidence: Evidence, _: Statistics) -> str | None:
    if not evidence.identical_starts or evidence.chains == 1:
        return None
    return (
        "Every chain started at the same point, so R-hat can't see a mode that they all missed. "
        'Give each chain its own start, or leave out "start".'
    )


def _several_modes(evidence: Evidence, _: Statistics) -> str | None:
    if evidence.modes < 2:
        return None
    return (
        f"Tuning found {evidence.modes} modes, so a mean may lie between them: look at the histograms. "
        'If they are one solution with its labels swapped, declare the variable "ordered".'
    )


def _heavy_tails(evidence: Evidence, statistics: Statistics) -> str | None:
    heavy = statistics.tail_shape > 0
    if not heavy.any() or not (heavy := heavy & ~np.asarray(evidence.bounded())).any():
        return None
    shape = statistics.tail_shape[heavy].max()
    return (
        f"The draws of {_name(evidence, heavy, statistics.tail_shape)} have a heavy tail (Pareto shape "
        f"{shape:.2f}), so the {'mean and sd' if shape > 0.8 else 'sd'} may not exist, and mcse_mean "
        "can't be trusted. Report quantiles instead."
    )


def _light_tailed_proposal(evidence: Evidence, _: Statistics) -> str | None:
    if evidence.weight_shape is None or evidence.weight_shape <= LIGHT_PROPOSAL_SHAPE:
        return None
    return (
        f"The proposal's tail is lighter than the target's (its weights have Pareto shape "
        f"{evidence.weight_shape:.2f}), so chains rarely reach that tail, and stick when they do. "
        f'Use a wider proposal or one with heavier tails, such as "t" with a small df, or {USE_AUTO}.'
    )


def _proposal_truncates_target(evidence: Evidence, _: Statistics) -> str | None:
    if evidence.truncation is None:
        return None
    return (
        f"The proposal doesn't cover the target: {evidence.truncation}. The draws come from the target cut "
        "down to what it covers. Use a proposal that covers it all, or declare bounds if you mean the cut."
    )


def _nan_density(evidence: Evidence, _: Statistics) -> str | None:
    if evidence.nan_densities == 0:
        return None
    return (
        f"The log density was NaN at {evidence.nan_densities:,} candidates, which were rejected. "
        'If the density is meant to be zero there, declare "lower" and "upper" or add a require statement. '
        "If not, look for the log or root of a negative number, 0/0 or inf - inf."
    )


def _divergences(evidence: Evidence, _: Statistics) -> str | None:
    share = evidence.divergences / max(1, evidence.chains * evidence.steps)
    if evidence.divergences < TELLING_DIVERGENCES or share <= DIVERGENT_SHARE:
        return None
    return (
        f"{evidence.divergences:,} trajectories ({share:.2%}) diverged after burn-in, so the chains may be "
        f"missing a narrow part of the target. {_neck_advice(evidence)}"
    )


def _mass_at_bound(evidence: Evidence, statistics: Statistics) -> str | None:
    """The columns' losses add up, as each cuts the joint target."""
    joint = evidence.at_constraints()
    shares = statistics.at_bounds + np.pad(joint, (0, len(statistics.at_bounds) - len(joint)))
    crowded = shares > 0
    if not crowded.any():
        return None
    share = shares[crowded].sum()
    if not share * np.sqrt(statistics.ess_bulk[crowded].min()) > TELLING_LOSS:
        return None
    return (
        f"Draws of {_name(evidence, crowded, shares)} come within rounding error of a bound "
        f"({shares[crowded].max():.2%} of them). The mass that is closer still can't be held "
        "in floats, so the draws leave it out. Sample the log of the distance from the bound, or the log "
        "odds, and write the density in terms of that; or use a prior that piles less mass at the bound."
    )


RULES: dict[str, Callable[[Evidence, Statistics], str | None]] = {
    "not_converged": _not_converged,
    "low_ess": _low_ess,
    "stuck_chain": _stuck_chain,
    "light_tailed_proposal": _light_tailed_proposal,
    "proposal_truncates_target": _proposal_truncates_target,
    "divergences": _divergences,
    "mass_at_bound": _mass_at_bound,
    "heavy_tails": _heavy_tails,
    "several_modes": _several_modes,
    "identical_starts": _identical_starts,
    "nan_density": _nan_density,
}


def crossing_advice(evidence: Evidence) -> str:
    """How this job might cross between modes."""
    if evidence.tempered:
        return 'give "tempering" more temperatures, or rule out the modes that you don\'t mean'
    return 'add "tempering"' + ("" if evidence.proposal == "auto" else f", or {USE_AUTO}")


def _neck_advice(evidence: Evidence) -> str:
    if evidence.non_centred:
        return (
            f"Though {', '.join(evidence.non_centred[:3])} is sampled in non-centred form, a neck or a cliff "
            "remains. Tighten the priors, above all on scales."
        )
    if evidence.proposal != "auto":
        return f"To have hierarchical terms sampled in non-centred form, {USE_AUTO}."
    return (
        "Tighten the priors, above all on scales. If a term is drawn with a scale that is a variable, and is "
        "not yet written as theta = mu + tau * eta with eta ~ normal(0, 1), write it so."
    )


def _step_advice(evidence: Evidence) -> str | None:
    """What the acceptance rate says is wrong with a proposal that runs as written, if anything."""
    rates = _rates(evidence)
    if evidence.tuned or len(rates) == 0:
        return None
    rate = _median(rates)
    if evidence.random_walk and rate > 0.8:
        change = "its steps are too small: make them larger"
    elif evidence.random_walk and rate < 0.1:
        change = "its steps are too large: make them smaller"
    elif rate < 0.1:
        change = "it fits the target poorly: bring its centre and spread nearer the target's"
    else:
        return None
    return f"The {evidence.proposal} proposal is accepted {rate:.1%} of the time, so {change}, or {USE_AUTO}."


def _rates(evidence: Evidence) -> Floats:
    """Empty until every chain has a rate."""
    return np.array(() if None in evidence.acceptance_rates else evidence.acceptance_rates, dtype=float)


def _median(values: Floats) -> float:
    """The upper median, so that one moving chain of two is the typical one."""
    return float(np.sort(values)[len(values) // 2])


def _name(evidence: Evidence, flagged: Flags, badness: Floats | None = None) -> str:
    """The flagged columns in words, the worst first."""
    indices = flagged.nonzero()[0]
    if badness is not None:
        indices = indices[np.argsort(-badness[indices], kind="stable")]
    names = ", ".join(evidence.columns[index] for index in indices[:3])
    return f"{names} and {len(indices) - 3:,} more" if len(indices) > 3 else names


def _round_up(count: float) -> int:
    """Up to two significant digits."""
    unit: int = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / unit) * unit
