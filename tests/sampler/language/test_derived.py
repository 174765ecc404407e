"""Derived columns that are made by statements, and the choice of those to keep."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hastings_sampler.density.target import Quantity, variable_input
from hastings_sampler.errors import SpecError
from hastings_sampler.language import build_derived
from hastings_sampler.language.derivation import Derivation
from hastings_sampler.limits import Limits
from tests.sampler.language.building import build

DRAWS = 4000
MODEL = """
def noise() { return normal_rng(0, 1) }
def positive(m) { while 1 { z = normal_rng(m, 1); if z > 0 { return z } } }
def broken(m) { return m[3] }
level = 2 * x; x ~ normal(0, 1)
"""


def draws_of(text):
    derived = build_derived(build(model=MODEL, data={"n": [1, 3, 2]}), {"d": text}, Limits())
    draws = np.tile([0.5, 0], (1, DRAWS, 1))
    return Derivation(derived).extend(draws, 1, range(1), range(DRAWS))[0, :, 1:-1]


@pytest.mark.parametrize(
    "text",
    [
        "[noise(), noise(), noise()]",
        "z = zeros([2, 2]); for i in range(2) { for j in range(2) { z[i, j] = noise() } }; return z",
        "z = n; for i in range(2) { z[i] = noise() }; for i in range(2, 3) { z[i] = noise() }; return z",
        "z = zeros(3); i = 0; while i < 3 { z[i] = noise(); i += 1 }; return z",
        "z = zeros(3); i = 0; while i < 6 * x { z[i] = noise(); i += 1 }; return z",
        "z = zeros(6); for i in range(3) { z[sum(n[:i]):][:n[i]] = normal_rng(size=n[i]) }; return z",
    ],
)
def test_each_iteration_and_call_draws_afresh(text):
    draws = draws_of(text)
    assert abs(np.cov(draws.T) - np.eye(draws.shape[1])).max() < 5 * (2 / DRAWS) ** 0.5
    assert stats.kstest(draws.ravel(), "norm").pvalue > 1e-4


def test_columns_may_all_be_constant():
    assert (draws_of("n") == [1, 3, 2]).all()


def test_a_forecast_feeds_on_its_own_draws():
    path = "f = level * ones(4); for t in range(1, 4) { f[t] = normal_rng(x * f[t - 1], 1) }; return f"
    draws = draws_of(path)
    shocks = draws[:, 1:] - 0.5 * draws[:, :-1]
    assert (draws[:, 0] == 1).all()
    assert abs(np.cov(shocks.T) - np.eye(3)).max() < 5 * (2 / DRAWS) ** 0.5


def test_a_loop_may_run_until_a_draw_ends_it():
    assert stats.kstest(draws_of("positive(-x)")[:, 0], stats.truncnorm(0.5, np.inf, -0.5).cdf).pvalue > 1e-4
    compound = draws_of("s = 0; for i in range(poisson_rng(3)) { s += bernoulli_rng(x) }; return s")
    assert abs(np.mean(compound == 0) - np.exp(-1.5)) < 5 * (0.18 / DRAWS) ** 0.5


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("z = 1; z ~ normal(0, 1); return z", "can't add"),
        ("z = 1", "one expression"),
        ("return n[:poisson_rng(1)]", "shape that data decide"),
        ("broken(n)", "target.model: line 4"),
    ],
)
def test_a_fault_is_reported_in_the_text_that_holds_it(text, advice):
    with pytest.raises(SpecError, match=advice):
        draws_of(text)


def test_only_the_quantities_to_keep_become_columns():
    target = build(model=MODEL)
    x = variable_input(target.variables[0])
    own = [Quantity("count", x + np.arange(2.0), whole=True)]
    target, derived = (
        replace(target, quantities=lambda random: own, origin=1),
        {"wide": "x * ones(9)", "last": "wide[8] + count[1]"},
    )
    assert build_derived(target, derived, Limits()).columns[:3] == ("count[1]", "count[2]", "wide[0]")
    kept = build_derived(target, derived, Limits(max_columns=5), ["last", "count", "x"])
    assert (kept.columns, kept.discrete) == (("count[1]", "count[2]", "last"), (True, True, False))
    assert Derivation(kept).extend(np.array([[[2.0, 0]]]), 1, range(1), range(1)).tolist() == [
        [[2, 2, 3, 5, 0]]
    ]
    with pytest.raises(SpecError, match="'wide'"):
        build_derived(target, derived, Limits(), ["wider"])
    with pytest.raises(SpecError, match='"keep"'):
        build_derived(target, derived, Limits(max_columns=5))
