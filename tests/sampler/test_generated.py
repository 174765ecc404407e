"""A short run of the generated models, and checks of their references and of the judge."""

import mpmath
import numpy as np
import pytest

from benchmarks.generated import families
from benchmarks.generated.quadrature import Axis, expectations
from benchmarks.generated.trials import (
    GIVEN_PROPOSAL,
    errors,
    generate,
    is_explained_by_chance,
    is_wrong,
    trial,
)
from hastings_sampler import sample

COUNT = len(families.FAMILIES)


def test_generated_models_pass_and_are_right():
    outcomes = [trial(seed) for seed in range(1000, 1000 + 2 * COUNT)]
    faults = [outcome for outcome in outcomes if outcome.verdict != "right"]
    assert is_explained_by_chance(outcomes), faults
    assert sum(not outcome.name.endswith(GIVEN_PROPOSAL) for outcome in faults) <= 1, faults


def test_draws_that_are_off_by_a_fifth_of_an_sd_are_called_wrong():
    case = generate(2)
    draws = sample(case.spec).samples[..., 0]
    assert not is_wrong(errors(case, {"b": draws}))
    assert is_wrong(errors(case, {"b": draws + draws.std() / 5}))


def test_quadrature_agrees_with_mpmath_on_a_narrow_mode_in_a_heavy_tail():
    def density(x, exp=mpmath.exp):
        return 1 / (1 + x * x) + 100 * exp(-(((x - 300) / 0.01) ** 2))

    ends = [-1e6, -1e3, -30, -1, 0, 1, 30, 299.9, 299.98, 300, 300.02, 300.1, 1e3, 1e6]
    found = expectations(lambda x: np.log(density(x, np.exp)), [Axis(-1e6, 1e6, ends, closed=True)])
    for step, mean in found.items():
        places = sorted([*ends, *(step.centre + step.width * np.array([-20, -4, 0, 4, 20]))])
        weighted = mpmath.quad(lambda x, step=step: density(x) * float(step(float(x))), places, maxdegree=5)
        assert mean == pytest.approx(float(weighted / mpmath.quad(density, places, maxdegree=5)), abs=3e-4)


@pytest.mark.parametrize(("low", "high"), [(-60, -59), (-1, 2), (44, 45), (50, np.inf)])
def test_the_references_keep_their_digits_in_the_tails(low, high):
    with mpmath.workdps(700):
        exact = mpmath.log(mpmath.ncdf(high) - mpmath.ncdf(low))
    with np.errstate(all="ignore"):
        found = families.log_between(families.log_ndtr, np.array(low, float), np.array(high, float))
    assert found == pytest.approx(float(exact), rel=1e-13)
