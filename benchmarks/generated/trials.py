"""Runs one generated model, and judges its draws."""

import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats

import hastings_sampler
from benchmarks.generated.families import FAMILIES
from benchmarks.generated.priors import pick
from benchmarks.generated.quadrature import Array, Step, UnresolvedError, expectations
from benchmarks.generated.writing import Model

# The most that a sound job's chance of being called wrong is meant to be.
LEVEL = 1e-3
# So many standard errors are never chance.
GROSS = 8
GIVEN_PROPOSAL = ", with a given proposal"
_BATCHES, _SECONDS = 32, 10


class Case(NamedTuple):
    name: str
    model: Model
    spec: dict[str, Any]
    means: dict[Step, float]


class Outcome(NamedTuple):
    seed: int
    name: str
    verdict: Literal["right", "wrong", "loud"]
    # Each test's error, in standard errors.
    errors: list[float]
    note: str
    seconds: float


def generate(seed: int) -> Case:
    """A model whose reference doesn't settle gives way to another of its family."""
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    while True:
        with np.errstate(all="ignore"):
            model = family(rng)
        try:
            means = expectations(model.log_density, [variable.axis for variable in model.variables])
        except UnresolvedError:
            continue
        style = pick(rng, *model.styles)
        spec = {"target": model.target(style, rng), "seed": seed, "until": {"max_seconds": _SECONDS}}
        if rng.random() < 0.1 and not any(variable.axis.whole for variable in model.variables):
            # These may well fail on a funnel or on several modes, but they must not pass while wrong.
            spec |= {
                "proposal": {"kind": pick(rng, "hmc", "dram", "componentwise")},
                "until": {"max_seconds": 2},
            }
            style += GIVEN_PROPOSAL
        return Case(f"{family.__name__}, {style}", model, spec, means)


def errors(case: Case, draws: Mapping[str, Array]) -> list[float]:
    """By batch means, so that they owe nothing to the job's own diagnostics. Draws are (chain, draw)."""
    found = []
    for step, mean in case.means.items():
        variable = case.model.variables[step.axis]
        with np.errstate(all="ignore"):
            values = step(variable.coordinate(draws[variable.name])).ravel()
        batches = values[: len(values) // _BATCHES * _BATCHES].reshape(_BATCHES, -1).mean(axis=1)
        found.append((values.mean() - mean) / np.hypot(batches.std(ddof=1) / _BATCHES**0.5, 3e-4))
    return found


def is_wrong(found: list[float]) -> bool:
    return not max(map(abs, found)) < stats.t.isf(LEVEL / 2 / len(found), _BATCHES - 1)


def trial(seed: int) -> Outcome:
    case, began = generate(seed), time.process_time()
    found, note = [], ""
    try:
        result = hastings_sampler.sample(case.spec)
        note = "" if result.passed else result.findings[0]["message"]
        draws = dict(zip(result.columns, np.moveaxis(result.samples, -1, 0), strict=True))
        found = errors(case, draws) if result.passed else []
    except (hastings_sampler.SamplingError, hastings_sampler.SpecError) as error:
        note = str(error)
    verdict = "loud" if note else "wrong" if is_wrong(found) else "right"
    return Outcome(seed, case.name, verdict, found, note, time.process_time() - began)


def is_explained_by_chance(outcomes: list[Outcome]) -> bool:
    passed = [outcome for outcome in outcomes if outcome.verdict != "loud"]
    wrong = sum(outcome.verdict == "wrong" for outcome in passed)
    gross = any(not abs(error) < GROSS for outcome in passed for error in outcome.errors)
    return not gross and stats.binom.sf(wrong - 1, len(passed), LEVEL) > 0.01
