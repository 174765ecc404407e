"""The benchmark of Stan programs can tell a wrong answer, and outlives a run that doesn't end."""

import numpy as np
from scipy import stats

from benchmarks.stan_cases import GIVEN_SHARES, MOST_GAP, in_child, judge, limit_cpu, references


def test_only_draws_that_miss_their_reference_are_wrong():
    generator = np.random.default_rng(1)
    draws = np.stack([generator.normal(size=(8, 500)), generator.poisson(3, (8, 500))], axis=-1)
    laws = {"x": stats.norm(), "count": stats.poisson(3)}
    given = {name: {"quantiles": law.ppf(GIVEN_SHARES), "ess": 10_000} for name, law in laws.items()}
    known = references({"reference": given})
    assert judge(list(laws), draws, known)["gap"] < 3
    for wrong in (draws + np.array([0.2, 0]), draws * np.array([1.3, 1]), draws + np.array([0, 1])):
        assert judge(list(laws), wrong, known)["gap"] > MOST_GAP


def test_a_child_gives_its_result_or_why_it_has_none():
    def endless():
        limit_cpu(0.05)
        while True:
            pass

    assert in_child(dict, {"seconds": 1}) == {"seconds": 1}
    assert in_child(int, "x")["failure"].startswith("ValueError")
    assert in_child(endless) == {"failure": "over the limit"}
