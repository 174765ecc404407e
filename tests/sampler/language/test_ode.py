"""The `ode` statement, against exact solutions and SciPy's solvers."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

from hastings_sampler import graph, sample
from hastings_sampler.codegen import Kernel
from hastings_sampler.density.target import variable_input
from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import build, in_kernel

TIMES = np.array([0, 0.01, 1, 1, 2.5, 12])
LATER = TIMES[1:]


def solution(block, times=TIMES, x=1.5, **data):
    """The state u, from a solve that must succeed."""
    target = build(model=block, data={"times": times} | data)
    found = Kernel({"u": target.names["u"], "density": target.formula}, 1)(
        {variable_input(target.variables[0]).attr[0]: [x]}
    )
    assert found["density"] == 0
    return found["u"][0]


def reference(rates, start, times, method="LSODA"):
    return solve_ivp(rates, (0, times[-1]), start, method, dense_output=True, rtol=1e-10, atol=1e-22).sol(
        times
    )


@pytest.mark.parametrize(
    ("block", "exact"),
    [
        ("ode u = 1e-20 from t = 0 at times { u' = -x*u }", 1e-20 * np.exp(-1.5 * TIMES)),
        ("ode u = 1e20 from t = -1 at times { u' = x*u }", 1e20 * np.exp(1.5 * (TIMES + 1))),
        ("ode u = 1e-9, n = 1e9 from t = 0 at times { u' = -x*u; n' = n/1000 }", 1e-9 * np.exp(-1.5 * TIMES)),
        ("ode u = 1 from t = 0 at times { u' = -4*x*u }", np.exp(-6 * TIMES)),
        ("ode u = 0 from t = 0 at times { u' = x * t^6 }", 1.5 * TIMES**7 / 7),
        ("ode u = 0 from t = 0 at times { u' = x * sqrt(t) }", TIMES**1.5),
        ("ode u = 0 from t = 0 at times { u' = x / sqrt(t) }", 3 * TIMES**0.5),
        ("ode u = 0, v = 1 from t = 0 at times { k = x^2; u' = v; v' = -k*u }", np.sin(1.5 * TIMES) / 1.5),
        (
            "ode u = [1, 2] from s = 0 at times * x { u' = -u * [1, 0] }",
            np.exp(np.outer(TIMES, [-1.5, 0])) * [1, 2],
        ),
        ("ode u = 1, v = 0 from t = 0 at times { u' = x; v' = u/3 - u*(1/3) }", 1 + 1.5 * TIMES),
    ],
)
def test_each_element_is_accurate_in_any_units(block, exact):
    assert solution(block) == pytest.approx(exact, rel=1e-5, abs=0)


def test_a_state_that_comes_to_rest_at_zero_by_cancellation_does_not_hold_the_solve_back():
    block = "ode u = 0, v = 0 from t = 0 at times { u' = v; v' = 9.81 - 2*x*u - 2*v }"
    assert solution(block, [1e5]) == pytest.approx(9.81 / 3, rel=1e-6)


PULSES = {
    "abs(z) < 1": 2,
    "-1 < z < 1": 2,
    "z^6 < 1": 2,
    "floor(z / 1e4) == 0 and z < 1": 1,
    "min([1 + z, 1 - z]) > 0": 2,
    "maximum(0, 1 - z^2)": 4 / 3,
    "[0, 1, 3, 0][sum(z > [1, 2, 3])]": 4,
    "exp(-z^2)": np.pi**0.5,
    "1 / (1 + z^2)^3": 3 * np.pi / 8,
    "1 - tanh(z)^2": 2,
    "1 / (exp(z) + exp(-z))": np.pi / 2,
    "where(z > 0, z^3 * exp(-z), 0)": 6,
}


@pytest.mark.parametrize(
    ("pulse", "area", "clock"),
    [(*each, "t") for each in PULSES.items()] + [("abs(z) < 1", 2, "v"), ("exp(-z^2)", np.pi**0.5, "v")],
)
def test_no_step_passes_a_pulse_by_wherever_it_is(pulse, area, clock):
    rates = f"z = ({clock} - p[0]) / p[1]; v' = 1; u' = ({pulse}) / p[1]"
    model = f"ode u = p[2], v = 0 from t = 0 at [100] {{ {rates} }}; target += u - p[2]"
    rng = np.random.default_rng(0)
    points = np.c_[rng.uniform(20, 80, 40), 10 ** rng.uniform(-4, -1, 40), np.arange(40) % 2]
    target = build(model=model, variables=[{"name": "p", "shape": [3]}])
    assert in_kernel(target, points) == pytest.approx(np.full(40, area), rel=1e-4)


@pytest.mark.parametrize(
    ("rate", "total"),
    [
        ("sum((t >= [1, 2.5, 6]) * (t - [1, 2.5, 6] < 0.001)) * 1000", 3),
        ("(t - 0.1 * floor(t / 0.1) < 1e-4) * 1e4", 120),
        ("(fmod(t + 1, 3) < 0.001) * 1000", 4),
        ("sin(pi * t / 2) > 0.999999", 3 * 4 / np.pi * np.arccos(0.999999)),
        ("sin(pi * t / 3)^10000", 12 * stats.binom.pmf(5000, 10000, 0.5)),
        ("gamma_pdf(t, 5, scale=1e-6)", 1),
        ("lognormal_pdf(t, x, 1e-4)", 1),
        ("t + 1e6 > 1e6 + x", 10.5),
        ("0; for i in range(3) { r = maximum(r, (abs(t - 4*i - x) < 0.005) * 100) }", 3),
    ],
)
def test_no_forcing_is_stepped_over(rate, total):
    block = f"ode u = 1 from t = 0 at times {{ r = {rate}; u' = r }}"
    assert solution(block, [12]) - 1 == pytest.approx(total, rel=2e-5)


@pytest.mark.parametrize(
    ("states", "rates", "exact"),
    [
        ("v = 3", "v' = -x * (v > 0); u' = x * (v > 0)", np.minimum(1.5 * TIMES, 3)),
        ("v = 1000", "v' = x / 100; u' = v > 1000.003", np.maximum(TIMES - 0.2, 0)),
        (
            "v = 4",
            "u' = sqrt(maximum(v, 0)); v' = -sqrt(maximum(v, 0))",
            4 - np.maximum(2 - TIMES / 2, 0) ** 2,
        ),
        ("v = 0, w = 1", "v' = w; w' = -v; u' = v > 0.99", np.ceil(TIMES / 7 - 0.2) * 2 * np.arccos(0.99)),
    ],
)
def test_a_rate_may_switch_on_a_state(states, rates, exact):
    assert solution(f"ode u = 0, {states} from t = 0 at times {{ {rates} }}") == pytest.approx(
        exact, rel=1e-4
    )


def test_a_clock_may_start_far_from_zero():
    block = "ode u = 1 from t = 1.7e9 at times { u' = x * (t > 1.7e9 + 4) + cos(t - 1.7e9) }"
    assert solution(block, [1.7e9 + 10]) == pytest.approx(10 + np.sin(10), rel=2e-6)


@pytest.mark.parametrize("speed", [1e2, 1e6, 1e14])
def test_a_fast_step_ahead_of_a_slow_one(speed):
    block = "ode g = 1, u = 0 from t = 0 at times { g' = -x*g; u' = x*g - u/10 }"
    exact = (np.exp(-LATER / 10) - np.exp(-speed * LATER)) / (1 - 0.1 / speed)
    assert solution(block, LATER, speed) == pytest.approx(exact, rel=2e-6)


def test_robertsons_kinetics_over_twelve_decades():
    def rates(t, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return -slow, slow - fast, fast

    block = """ode u = [1, 0, 0] from t = 0 at times {
        a = x*u[0] - 1e4*u[1]*u[2]; b = 3e7*u[1]^2; u' = [-a, a - b, b]
    }"""
    times = 4 * 10.0 ** np.arange(-1, 11)
    assert solution(block, times, 0.04) == pytest.approx(
        reference(rates, [1, 0, 0], times).T, rel=1e-5, abs=0
    )


def test_a_stiff_state_follows_its_forcing():
    block = "ode u = 1 from t = 0 at times { u' = -x * (u - cos(t)) - sin(t) }"
    assert solution(block, x=1e6) == pytest.approx(np.cos(TIMES), rel=2e-6)


def test_many_small_stiff_systems_side_by_side():
    block = "ode g = ones(400), u = zeros(400) from t = 0 at times { g' = -x*k*g; u' = x*k*g - u/10 }"
    speeds = np.geomspace(1e4, 1e7, 400)
    exact = np.exp(-LATER[:, None] / 10) / (1 - 0.1 / speeds)
    assert solution(block, LATER, 1, k=speeds) == pytest.approx(exact, rel=2e-6)


def test_lanes_take_their_own_steps_with_their_own_methods():
    block = "ode u = 2, v = 0 from t = 0 at times * (1 + x) { u' = v; v' = x*(1 - u^2)*v - u }; target += u"
    times, strengths = np.array([0.5, 1, 3]), [[0.0], [3.0], [1000.0], [20.0], [1.0]]
    target = build(model=block, data={"times": times})

    def expected(mu):
        return reference(lambda t, y: (y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]), [2, 0], times * (1 + mu))[0]

    together = in_kernel(target, strengths)
    assert together == pytest.approx([expected(mu).sum() for (mu,) in strengths], abs=2e-5)
    assert together[1:3].tolist() == [in_kernel(target, [each])[0] for each in strengths[1:3]]


def test_the_evaluator_agrees_with_a_kernel_on_a_stiff_switched_solve():
    target = build(model="ode u = 1 from t = 0 at [3] { u' = -x * (u - 1 - t * (t > 2)) }; target += u")
    assert log_density_at(target, [[1e4]]) == pytest.approx(in_kernel(target, [[1e4]]), rel=1e-6)
    assert in_kernel(target, [[1e4]]) == pytest.approx(4 - 1e-4, rel=1e-6)


def test_a_solve_in_each_of_many_passes_of_a_loop():
    model = """k = exp(x + w)
    for i in range(744) { ode u = i from t = 0 at [1, 2] { u' = -k[i]*u }; target += u[1] }"""
    w = np.linspace(-1, 0, 744)
    expected = np.arange(744) @ np.exp(-2 * np.exp(0.5 + w))
    assert in_kernel(build(model=model, data={"w": w}), [[0.5]]) == pytest.approx(expected, rel=2e-6)


def test_too_many_solves_are_refused():
    with pytest.raises(SpecError, match="limit on work"):
        build(model="for i in range(1000000) { ode u = i from t = 0 at [1] { u' = -x*u }; target += u }")


@pytest.mark.parametrize("rate", ["x * u^2", "sqrt(1 - x*t)", "0.3 - (u > 2.5 - x)"])
def test_a_solve_that_fails_rejects_even_if_nothing_reads_it(rate):
    target = build(model=f"ode u = 1 from t = 0 at [0.5, 2, 3] {{ u' = {rate} }}")
    assert np.isnan(in_kernel(target, [[1], [0.1]])).tolist() == [True, False]
    assert "could not be solved" in target.explain(np.array([1.0]))


@pytest.mark.parametrize("rate", ["x / (t - 3.3)", "x * tan(t / 2)", "x / abs(t - 3.3)", "x / (t^2 - 11)"])
def test_a_pole_that_has_no_integral_fails_the_solve(rate):
    target = build(model=f"ode u = 1 from t = 0 at [5] {{ u' = {rate} }}")
    assert np.isnan(in_kernel(target, [[1], [0.3], [-2]])).all()


def test_a_pole_that_has_an_integral_is_passed():
    block = "ode u = 0 from t = 0 at times { u' = x / sqrt(abs(t - 3.3)) }"
    assert solution(block, [5], 1) == pytest.approx([2 * (3.3**0.5 + 1.7**0.5)], rel=1e-4)


def test_a_step_does_not_leap_the_pole_of_a_saturating_rate():
    block = "ode u = 10 from t = 0 at times { u' = 0.2 - x*u / (1e-6 + u) }"
    assert solution(block, [8, 24], 1) == pytest.approx([3.6, 0.25e-6], rel=2e-6)


@pytest.mark.parametrize(
    ("block", "exact"),
    [
        (
            "u = x from t = x/2 at [3*x] { u' = t - x*u }",
            lambda x: 3 - x**-2 + (x - 0.5 + x**-2) * np.exp(-2.5 * x**2),
        ),
        ("u = 0 from t = 0 at [9] { u' = (x < t < x^2 + 1) * t }", lambda x: ((x**2 + 1) ** 2 - x**2) / 2),
        (
            "u = 0 from t = 0 at [9] { s = t - x; u' = (s - 5*floor(s/5) < x) * t }",
            lambda x: 3 * x**2 + 5 * x,
        ),
        ("u = 0, v = 1 from t = 0 at [9] { v' = -x*v; u' = v < x/4 }", lambda x: 9 + np.log(x / 4) / x),
        (
            "u = 0 from t = 0 at [9] { r = 0; for i in range(2) { r = maximum(r, abs(t - 4*i - 2) < x) }"
            "; u' = r * t }",
            lambda x: 16 * x,
        ),
        (
            "u = 0, g = 1 from t = 0 at [9] { g' = -1e5*x*g; u' = 1e5*g - x*u/9 }",
            lambda x: np.exp(-x) / x / (1 - 1 / 9e5),
        ),
        (
            "u = 0, g = 0 from t = 0 at linspace(0, 9, 60) { g' = (t > 8) - 1e8*x*g; u' = 1e8*g }",
            lambda x: 1 / x,
        ),
    ],
    ids=["times", "window", "repeated", "state", "loop", "stiff", "at rest"],
)
def test_a_gradient_follows_the_variables_into_times_and_jumps(block, exact):
    target, points = build(model=f"ode {block}; target += u[-1]"), np.array([0.8, 1.3])
    value, slope = graph.value_and_gradient(target.log_density, graph.placeholder("x", (1,)))
    found = Kernel({"value": value, "slope": slope}, 2)({"x": points[:, None]})
    assert found["value"] == pytest.approx(exact(points), rel=1e-5)
    assert found["slope"][:, 0] == pytest.approx(exact(points + 1e-20j).imag * 1e20, rel=1e-4)


@pytest.mark.parametrize("rows", ["first[i]:first[i + 1]", "subject == i"])
def test_each_pass_of_a_loop_may_have_its_own_number_of_times(rows):
    times, subject = np.array([1, 2, 3, 0.5, 2, 4]), np.array([0, 0, 0, 1, 3, 3])
    model = f"for i in range(4) {{ ode u = i + 1 from t = 0 at times[{rows}] {{ u' = -x*u }}; target += u }}"
    target = build(model=model, data={"times": times, "subject": subject, "first": [0, 3, 4, 4, 6]})
    assert in_kernel(target, [[0.5]]) == pytest.approx((subject + 1) @ np.exp(-times / 2), rel=1e-6)


def test_a_block_may_not_add_to_the_density():
    with pytest.raises(SpecError, match="holds only rates"):
        build(model="ode u = 1 from t = 0 at [1] { if t > 0.5 { target += u }; u' = -x*u }")


def test_a_job_fails_only_if_failed_solves_cut_its_posterior():
    model = "x ~ normal(0, 1); ode u = 1 from t = 0 at [1] { u' = x * u^2 }"
    assert sample({"target": {"model": f"{model}; 2 ~ normal(u, 0.1)"}, "seed": 1}).passed
    with pytest.raises(SamplingError, match=r"wall near x = 1.*ODE could not be solved"):
        sample({"target": {"model": model}, "seed": 1})
