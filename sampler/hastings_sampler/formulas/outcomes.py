"""A formula's left side: the outcome, with its trials or its censoring, checked against the family."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler.errors import refuse
from hastings_sampler.formulas.design import spreads
from hastings_sampler.formulas.families import FAMILIES, Kind
from hastings_sampler.formulas.frame import Frame, operand
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.formulas.predictors import Factor, Regressor, factor, is_factor, label_for
from hastings_sampler.graph import Array

_MOST_CATEGORIES = 100
_SIDES = {"left": -1, "none": 0, "right": 1}


def _is_count(y: Array) -> Array:
    return np.asarray((y >= 0) & (y == np.floor(y)) & (y < 2**53))


_RULES: dict[Kind, tuple[Callable[[Array], Array], str]] = {
    "real": (np.isfinite, "a number"),
    "positive": (lambda y: y > 0, "above 0"),
    "unit": (lambda y: (y > 0) & (y < 1), "above 0 and below 1"),
    "count": (_is_count, "a count"),
    "trials": (_is_count, "a count"),
    "binary": (lambda y: (y == 0) | (y == 1), '0 or 1, unless "success" says which value counts as 1'),
}


@dataclass(frozen=True)
class Outcome:
    name: str
    text: str
    values: Array
    discrete: bool
    # Where it has them, `values` are positions among these. Of two, the second counts as 1.
    levels: tuple[str, ...] = ()
    # Those that have a linear predictor of their own: all but the first of levels without an order.
    categories: tuple[str, ...] = ()
    trials: Regressor | None = None
    # The columns that new rows need for their trials.
    needs: tuple[Tree, ...] = ()
    # For each row -1 if the outcome is below its value, 1 if above it, and otherwise 0.
    censored: Array | None = None
    censoring: str = ""


def read_outcome(left: Tree, family: str, success: str | None, frame: Frame) -> Outcome:
    kind = FAMILIES[family].outcome
    tree, *additions = left.parts if left.joins("|") else [left]
    if success is not None and kind != "binary":
        raise refuse(("target", "success"), "Only the family bernoulli has a level that counts as 1.")
    if tree.calls("Surv"):
        raise tree.fault("Write `time | cens(1 - event)`, where `event` is 1 if it was seen and 0 if not.")
    if len(additions) > 1 or not all(each.calls("trials", "cens") for each in additions):
        raise additions[-1].fault("After the outcome's bar comes one of `trials(n)` and `cens(c)`.")
    if (kind == "trials") != any(each.calls("cbind", "trials") for each in (tree, *additions)):
        forms = "`successes | trials(n)` or `cbind(successes, failures)`"
        raise left.fault(
            f"The family binomial takes {forms}. An outcome of 0 or 1 is bernoulli."
            if kind == "trials"
            else f'An outcome with trials needs "family": "binomial", not {family}.'
        )
    if additions and (tree.calls("cbind") or (additions[0].calls("cens") and not FAMILIES[family].censoring)):
        raise additions[0].fault("Only a continuous outcome can be censored, and `cbind` needs no trials.")
    if kind == "trials":
        return _binomial(tree, additions, frame)
    if kind in ("ordered", "factor"):
        return _categories(tree, frame, ordered=kind == "ordered")
    if kind == "binary" and (success is not None or is_factor(tree, frame)):
        return _binary(tree, success, frame)
    outcome = _numbers(tree, family, frame)
    return _censored(outcome, additions[0].arguments("c")["c"], frame) if additions else outcome


def _numbers(tree: Tree, family: str, frame: Frame) -> Outcome:
    if tree.kind == "name" and frame.column(tree).type == "text":
        advice = "Text takes the family bernoulli, ordinal or categorical"
        raise tree.fault(f"This holds text, and the family {family} needs numbers. {advice}.")
    (text, values), kind = frame.numbers(tree), FAMILIES[family].outcome
    holds, rule = _RULES[kind]
    frame.require(holds(values), tree, values, f"In the family {family} this must be {rule}")
    if FAMILIES[family].censoring and np.isnan(spreads([values], centred=True)[0]):
        raise tree.fault("The outcome is constant, or too extreme in size, so nothing can be learnt from it.")
    return Outcome(label_for(tree), text, values, discrete=not FAMILIES[family].censoring)


def _binomial(tree: Tree, additions: list[Tree], frame: Frame) -> Outcome:
    if not additions:
        pair = tuple(tree.arguments("successes", "failures", required=2).values())
        outcome, failures = (_numbers(each, "binomial", frame) for each in pair)
        trials = Regressor(
            "", f"{operand(outcome.text)} + {operand(failures.text)}", outcome.values + failures.values
        )
        return replace(outcome, trials=trials, needs=pair)
    outcome, given = _numbers(tree, "binomial", frame), additions[0].arguments("n")["n"]
    if given.kind == "number" and not float(given.word) % 1:
        trials = Regressor("", given.word, np.full(frame.rows, float(given.word)))
    else:
        counted = _numbers(given, "binomial", frame)
        trials = Regressor("", counted.text, counted.values)
    frame.require(outcome.values <= trials.values, tree, outcome.values, "This can't be more than the trials")
    return replace(outcome, trials=trials, needs=(given,))


def _listed(found: Factor) -> str:
    return f"{len(found.levels):,} ({', '.join(map(repr, list(found.levels)[:5]))[:200]})"


def _binary(tree: Tree, success: str | None, frame: Frame) -> Outcome:
    found = factor(tree, frame)
    if found.logical:
        found = replace(found, levels={"false": (0, "0"), "true": (1, "1")})
    if len(found.levels) != 2:
        raise tree.fault(
            f"The family bernoulli needs two levels of text or numbers, and this has {_listed(found)}. "
            'Use the family categorical or ordinal, or write `I(y == "level")`.'
        )
    try:
        chosen = list(found.levels)[1] if success is None else found.level(success)
    except ValueError as error:
        raise refuse(("target", "success"), str(error)) from None
    _, text, values = found.indicator(chosen)
    return Outcome(found.label, text, 1.0 * values, True, tuple(sorted(found.levels, key=chosen.__eq__)))


def _categories(tree: Tree, frame: Frame, *, ordered: bool) -> Outcome:
    found = factor(tree, frame)
    if not 2 <= len(found.levels) <= _MOST_CATEGORIES:
        raise tree.fault(f"This needs from 2 to {_MOST_CATEGORIES} categories, and it has {_listed(found)}.")
    if ordered and not found.ordered:
        levels = ", ".join(written for _, written in list(found.levels.values())[:12])
        raise tree.fault(
            "The order of these levels isn't known. List them from the lowest to the highest in "
            f"`factor({found.text}, levels = c({levels}))`."
        )
    regressors = list(enumerate(map(found.indicator, found.levels)))[1:]
    text = " + ".join(f"{number} * ({regressor.text})" for number, regressor in regressors)
    values = np.sum([float(number) * regressor.values for number, regressor in regressors], axis=0)
    names = tuple(found.levels)
    return Outcome(found.label, text, values, True, names, () if ordered else names[1:])


def _censored(outcome: Outcome, tree: Tree, frame: Frame) -> Outcome:
    rule = "Censoring is 0 or 'none' where the value was seen, 1 or 'right' above it, -1 or 'left' below it"
    if tree.kind == "name" and frame.column(tree).type == "text":
        found = factor(tree, frame)
        if not found.levels.keys() <= _SIDES.keys():
            raise tree.fault(f'{rule}. For other words write a comparison, as in `cens(status == "alive")`.')
        pairs = [(_SIDES[level], found.indicator(level)) for level in found.levels]
        text = " + ".join(f"{side} * ({regressor.text})" for side, regressor in pairs)
        sides = np.sum([float(side) * regressor.values for side, regressor in pairs], axis=0)
    else:
        text, sides = frame.numbers(tree)
        frame.require(np.isin(sides, (-1, 0, 1)), tree, sides, rule)
    return replace(outcome, censored=sides, censoring=text)
