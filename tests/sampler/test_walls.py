"""Walls that only numerics make fail the job, and those that the user wrote don't."""

import numpy as np
import pytest

from hastings_sampler import SamplingError, sample

WALK = {"proposal": {"kind": "gaussian", "scale": 2}, "draws": 4000, "chains": 8, "burn_in": 500}


def findings(model, variables=({"name": "x"},), data=None, **fields):
    target = {"variables": list(variables), "model": model, "data": data or {}}
    try:
        result = sample({"target": target, "seed": 1, **fields})
    except SamplingError as error:
        result = error.result
    return {finding["code"]: finding["message"] for finding in result.findings}, result.passed


@pytest.mark.parametrize("fields", [{}, WALK], ids=["auto", "walk"])
@pytest.mark.parametrize(
    ("term", "centre", "cause"),
    [
        ("0.01 * log(atan(exp(-x)))", 744, "underflow"),
        ("0 * sin(exp(x))", 709, "overflow"),
        ("-0.01 * atanh(tanh(x))", 18.5, "rounding"),
        ("0.01 * log(1 - cos(exp(-x)))", 17.5, "rounding"),
    ],
)
def test_a_wall_of_floating_point_fails_the_job_and_names_its_line(term, centre, cause, fields):
    found, passed = findings(f"x ~ normal({centre}, 1)\ntarget += {term}", start=centre - 1, **fields)
    assert not passed
    assert "line 2" in found["numerical_wall"]
    assert cause in found["numerical_wall"]


def test_a_wall_inside_a_loop_is_traced():
    model = "x ~ normal(88, 1); v = exp(x); for i in range(3) { v = v * v }; target += 0 * sin(v)"
    assert "overflow" in findings(model, start=87)[0]["numerical_wall"]


def test_a_wall_in_a_slow_tail_is_found():
    model = "s ~ gamma(0.01, rate=0.01); x ~ normal(0, 1); target += -(s * x)^2 / (2 * s^2)"
    assert "numerical_wall" in findings(model, [{"name": "s", "lower": 0}, {"name": "x"}])[0]


def test_a_wall_across_many_coordinates_is_found():
    model = "x ~ normal(14, 1); target += 0 * sin(exp(sum(x)))"
    assert "numerical_wall" in findings(model, [{"name": "x", "shape": [50]}], start=13.9)[0]


@pytest.mark.parametrize("fields", [{}, WALK], ids=["auto", "walk"])
@pytest.mark.parametrize(
    "statement",
    [
        "require exp(x) < 2",
        "require (x + 1e9) - 1e9 < 0.5 + 0 * exp(x)",
        "require x * 1e-250 < 0 * exp(x)",
        "target += 0 * sqrt(1 - exp(x))",
        "target += log(exp(x) < 1)",
        "target += 0.01 * log(1 - exp(x))",
        "[0.5] ~ uniform(0, exp(x))",
        "target += 0.01 * atanh(exp(x))",
        "target += 0 * sin(exp(x + 703))",
    ],
)
def test_a_wall_that_was_written_or_that_cuts_no_mass_passes(statement, fields):
    assert findings(f"x ~ normal(0, 1); {statement}", **fields)[1]


BLOWS_UP = "r ~ normal({}, 0.1)\node y = 1 from t = 0 at [1] {{ y' = r * y^2 }}\ntarget += 0 * y[0]"


def test_failed_solves_fail_the_job_only_where_they_cut_the_posterior():
    found, passed = findings(BLOWS_UP.format(0.95), [{"name": "r"}])
    assert not passed
    assert "line 2" in found["ode_failed"]
    assert findings(BLOWS_UP.format(0.2), [{"name": "r"}])[1]


def test_noise_in_vast_lgammas_traps_no_chain():
    k = np.random.default_rng(1).binomial(20, np.random.default_rng(2).beta(2, 12, 70))
    model = """target += -2.5 * log(a + b)
    target += lgamma(a + b) - lgamma(a) - lgamma(b) + (
        lgamma(a + k) + lgamma(b + 20 - k) - lgamma(a + b + 20))"""
    assert findings(model, [{"name": name, "lower": 0} for name in "ab"], {"k": k})[1]
