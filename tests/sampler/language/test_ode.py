"""The `ode` statement, against exact solutions and SciPy's solver."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hastings_sampler import graph
from hastings_sampler.density.target import variable_input
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import at, build, in_kernel

TIMES = np.array([0, 0.01, 1, 1, 2.5, 12])


def solution(block, x):
    target = build(model=block, data={"times": TIMES})
    inputs = {variable_input(target.variables[0]).attr[0]: [x]}
    assert at(target, x) == 0
    return graph.evaluate({"u": target.names["u"]}, inputs)["u"][0]


@pytest.mark.parametrize(
    ("block", "exact"),
    [
        ("ode u = 1e-20 from t = 0 at times { u' = -x*u }", 1e-20 * np.exp(-1.5 * TIMES)),
        ("ode u = 1e20 from t = -1 at times { u' = x*u }", 1e20 * np.exp(1.5 * (TIMES + 1))),
        ("ode u = 0 from t = 0 at times { u' = x * t^6 }", 1.5 * TIMES**7 / 7),
        ("ode u = 0 from t = 0 at times { u' = x * (t > 2) }", 1.5 * np.maximum(TIMES - 2, 0)),
        ("ode u = 0, v = 1 from t = 0 at times { k = x^2; u' = v; v' = -k*u }", np.sin(1.5 * TIMES) / 1.5),
        (
            "ode u = [1, 2] from s = 0 at times * x { u' = -u * [1, 0] }",
            np.exp(np.outer(TIMES, [-1.5, 0])) * [1, 2],
        ),
        ("ode u = 1, v = 0 from t = 0 at times { u' = x; v' = u/3 - u*(1/3) }", 1 + 1.5 * TIMES),
    ],
)
def test_a_solution_is_accurate_in_any_units(block, exact):
    assert solution(block, 1.5) == pytest.approx(exact, rel=5e-6, abs=1e-13 * abs(exact).max())


@pytest.mark.parametrize(
    ("rate", "doses"),
    [
        ("(3.3 < t < 3.301) * 1000", 1),
        ("where(abs(t - 2 * x) < 5e-4, 1000, 0)", 1),
        ("normal_pdf(t, 7.7, 1e-4)", 1),
        ("sum((t >= [1, 2.5, 6]) * (t - [1, 2.5, 6] < 0.001)) * 1000", 3),
        ("(t - 0.1 * floor(t / 0.1) < 1e-4) * 1e4", 120),
        ("(t / 3 - floor(t / 3) > 0.999) / 0.003", 4),
    ],
)
def test_no_step_passes_a_short_pulse_by(rate, doses):
    model = f"ode u = 1 from t = 0 at [1, 12] {{ u' = {rate} }}; target += u[1] - 1"
    assert in_kernel(build(model=model), [[1.5]]) == pytest.approx(doses, rel=1e-4)


def test_a_jump_is_crossed_on_a_clock_that_starts_far_from_zero():
    model = "ode u = 0 from t = 1.7e9 at [1.7e9 + 10] { u' = x * (t > 1.7e9 + 4) }; target += u"
    assert in_kernel(build(model=model), [[1.5]]) == pytest.approx(9, rel=1e-4)


def test_lanes_take_their_own_steps_in_a_kernel():
    block = "ode u = 2, v = 0 from t = 0 at times { u' = v; v' = x*(1 - u^2)*v - u }\ntarget += u * times"
    target, strengths = build(model=block, data={"times": TIMES}), [[0.0], [0.5], [3.0], [20.0], [1.0]]

    def reference(mu):
        def rates(t, y):
            return y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]

        return solve_ivp(rates, (0, 12), [2, 0], "DOP853", dense_output=True, rtol=1e-11, atol=1e-12).sol(
            TIMES
        )

    together = in_kernel(target, strengths)
    assert together == pytest.approx([reference(mu)[0] @ TIMES for (mu,) in strengths], rel=1e-5)
    assert together[1] == in_kernel(target, strengths[1:2])[0]


def test_a_solve_in_each_pass_of_a_loop():
    model = "for i in range(3) { ode u = i from t = 0 at [1, 2] { u' = -x*u }; target += u[1] }"
    assert in_kernel(build(model=model), [[0.5]]) == pytest.approx(3 / np.e, rel=1e-6)


@pytest.mark.parametrize(("rate", "x"), [("x * u^2", 1), ("sqrt(1 - x*t)", 1), ("0.3 - (u > 2.5 - x)", 1)])
def test_a_solve_that_fails_rejects_even_if_nothing_reads_it(rate, x):
    target = build(model=f"ode u = 1 from t = 0 at [0.5, 2, 3] {{ u' = {rate} }}")
    assert np.isnan(in_kernel(target, [[x], [0.1]])).tolist() == [True, False]
    if x == 1:
        assert np.isnan(log_density_at(target, [[x]]))
        assert "could not be solved" in target.explain(np.array([x]))
