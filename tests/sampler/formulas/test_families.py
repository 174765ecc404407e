"""Each family and link against statsmodels, whose answers `benchmarks.formula_answers` saves."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.formula_cases import FORMULAS, ROWS, target
from hastings_sampler import sample
from hastings_sampler.formulas.families import FAMILIES
from tests.sampler.formulas.helpers import KEY, value_at
from tests.sampler.language.building import build

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())


def test_every_family_has_a_case():
    assert FAMILIES.keys() <= FORMULAS.keys() == ANSWERS.keys()


@pytest.mark.parametrize("case", FORMULAS)
def test_the_likelihood_is_statsmodels_and_draws_have_the_predicted_mean(case):
    built, (estimates, log_likelihood) = build(**target(case)), ANSWERS[case]
    assert value_at(built, built.log_likelihood(), estimates).sum() == pytest.approx(log_likelihood, abs=1e-3)
    prediction = built.predict(None, KEY)
    mean, draws = (value_at(built, node, estimates, times=20) for node in prediction[:2])
    if mean.ndim == 3:
        draws = draws[..., None] == np.arange(mean.shape[-1])
    errors = (draws - mean).reshape(20 * ROWS, -1)
    assert np.all(abs(errors.mean(axis=0)) < 4.5 * errors.std(axis=0) / np.sqrt(len(errors)))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_default_job_agrees_with_statsmodels(family):
    result = sample({"target": target(family), "seed": 1}, cores=1)
    draws = result.samples.reshape(-1, len(result.columns))
    assert result.passed
    # Skew puts a scale's median some 0.2 sd above its maximum likelihood, and that of `nu` 0.3.
    assert np.all(abs(np.median(draws, axis=0) - ANSWERS[family][0]) < 0.45 * draws.std(axis=0))
