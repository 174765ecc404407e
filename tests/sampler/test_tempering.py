"""Parallel tempering finds modes that its proposal can't reach, and leaves the cold chains exact."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import sample
from hastings_sampler.moves import ladder
from hastings_sampler.rounds import Round
from tests.sampler.harness import ACROSS_THE_CUT, SIMPLEX, Case, Tabulated, check, named, weighted
from tests.sampler.test_engine import PAIR, in_slices

WALK = {"kind": "gaussian", "scale": 1}
APART = Case(
    {"density": "0.25 * normal_pdf(x, -30, 0.5) + 0.75 * normal_pdf(x, 30, 2)"},
    [(0, Tabulated(lambda x: stats.norm.pdf(x, -30, 0.5) + 3 * stats.norm.pdf(x, 30, 2), -40, 50))],
)
COUNTS_APART = Case(
    {
        "variables": [{"name": "k", "type": "integer", "lower": 0}],
        "density": "poisson_pdf(k, 1.5) + 2 * poisson_pdf(k, 150)",
    },
    [(0, weighted(stats.poisson.pmf(np.arange(400), 1.5) + 2 * stats.poisson.pmf(np.arange(400), 150)))],
)
FLAGS = Case(
    {
        "variables": [{"name": "s", "type": "integer", "lower": 0, "upper": 1, "shape": [6]}],
        "log_density": "3 * (sum(s) - 3)^2 + s[0]",
    },
    [(0, stats.bernoulli(np.e / (1 + np.e)))],
)


def ladder_of(count):
    return {"temperatures": count}


def test_the_walk_alone_stays_in_one_mode():
    with pytest.raises(AssertionError, match="biased"):
        check(APART, WALK, start=-30)


@pytest.mark.parametrize(
    ("case", "proposal", "start"),
    [
        (APART, WALK, -30),
        (APART, {"kind": "mala"}, 30),
        (APART, {"kind": "t", "df": 3, "center": 0, "scale": 30}, 30),
        (COUNTS_APART, {"kind": "componentwise"}, 1),
        (FLAGS, {"kind": "componentwise"}, 0),
        (ACROSS_THE_CUT, WALK, None),
        (SIMPLEX, {"kind": "auto"}, None),
    ],
    ids=["walk", "mala", "independent", "counts", "flags", "angle", "auto"],
)
def test_the_cold_chains_follow_the_target(case, proposal, start):
    check(case, proposal, tempering=ladder_of(6), start=start, thin=3)


def test_one_chain_and_two_temperatures_are_enough():
    case = Case(named("normal"), [(0, stats.norm())])
    check(case, WALK, tempering=ladder_of(2), chains=1, draws=128_000)


def test_a_target_whose_powers_are_improper_keeps_its_ladder_swapping():
    result = check(Case(named("cauchy"), [(0, stats.cauchy())]), WALK, tempering=ladder_of(5), thin=3)
    tuned = result.settings["proposal"]["tuned"]
    assert tuned["temperatures"][0] == 1
    assert tuned["temperatures"][-1] > 2
    assert min(tuned["swap_rates"]) > 0.2


def test_the_harness_catches_swaps_by_an_inverted_ratio(monkeypatch):
    accepts = ladder.accepts
    monkeypatch.setattr(ladder, "accepts", lambda log_ratio, random: accepts(-log_ratio, random))
    with pytest.raises(AssertionError, match="biased"):
        check(APART, WALK, tempering=ladder_of(6), start=-30)


def test_the_stored_density_is_the_targets_own():
    result = sample(
        {"target": named("normal"), "proposal": WALK, "tempering": ladder_of(3), "draws": 200, "seed": 1}
    )
    np.testing.assert_allclose(result.log_density, stats.norm.logpdf(result.samples[..., 0]))


@pytest.mark.parametrize("proposal", [WALK, {"kind": "t", "df": 4, "adapt": True}], ids=["fixed", "adapted"])
def test_the_ladder_is_tuned_alike_however_it_is_sliced(proposal):
    spec = {
        "target": PAIR,
        "proposal": proposal,
        "tempering": ladder_of(3),
        "chains": 3,
        "draws": 20,
        "seed": 1,
    }
    sliced, _ = in_slices(spec, [Round("sample", 20, 1)], seconds=0, max_bytes=1000)
    np.testing.assert_array_equal(sliced[..., :-1], sample(spec).samples)
