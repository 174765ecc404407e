"""Stan's ODE functions, against exact solutions."""

import numpy as np
import pytest

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.errors import SpecError
from tests.sampler.language.building import at, build, in_kernel

TIMES = np.array([0.5, 2, 9])
FUNCTIONS = """functions {
  vector decay(real t, vector y, real k, array[] int powers) { return -k^powers[1] * y; }
  array[] real old(real t, array[] real y, array[] real theta, array[] real r, array[] int i) {
    return {-theta[1]^i[1] * y[1] * r[1]};
  }
  real infusion(real t, real lag, array[] real starts) {
    for (start in starts) if (t > start + lag && t < start + lag + 0.001) return 1000;
    return 0;
  }
  vector dosed(real t, vector y, real lag, array[] real starts) { return infusion(t, lag, starts) - y; }
  vector fussy(real t, vector y, real k) { if (k * t > 9) reject("late"); return -y; }
  vector twice(real t, vector y) { return append_row(y, y); }
}"""
ADJOINT = "1e-6, [1e-6]', 1e-6, [1e-6]', 1e-6, 1e-6, 1000, 100, 1, 2, 2"


def program(model, before=""):
    text = f"{FUNCTIONS} data {{ array[3] real ts; }} {before} parameters {{ real k; }} model {{ {model} }}"
    return build(stan=text, data={"ts": TIMES})


@pytest.mark.parametrize(
    "call",
    [
        *(f"ode_{name}(decay, [3]', 0, ts, k, {{2}})" for name in ("rk45", "bdf", "adams", "ckrk")),
        *(
            f"ode_{name}_tol(decay, [3]', 0, ts, 0.1, 0.1, 5, k, {{2}})"
            for name in ("rk45", "bdf", "adams", "ckrk")
        ),
        f"ode_adjoint_tol_ctl(decay, [3]', 0, ts, {ADJOINT}, k, {{2}})",
        *(
            f"integrate_ode{name}(old, {{3}}, 0, ts, {{k}}, {{1.0}}, {{2}})"
            for name in ("", "_rk45", "_adams")
        ),
        "integrate_ode_bdf(old, {3}, 0, ts, {k}, {1.0}, {2}, 1e-3, 1e-3, 5e2)",
    ],
)
def test_every_interface_gives_the_solution(call):
    target = program(f"target += log({call}[:, 1]);")
    assert in_kernel(target, [[0.7]]) == pytest.approx(np.sum(np.log(3) - 0.49 * TIMES), abs=3e-6)


def test_a_tighter_tolerance_is_kept_to():
    target = program("target += log(ode_rk45_tol(decay, [1]', 0, ts, 1e-12, 1e-3, 100, k, {1})[3, 1]);")
    assert in_kernel(target, [[2]]) == pytest.approx(-18, abs=2e-11)


@pytest.mark.parametrize(
    ("model", "exact"),
    [
        (
            "target += ode_rk45(dosed, [0]', 0, {12.0}, k, ts)[1, 1];",
            lambda k: np.exp(k - 12 + TIMES).sum() * 1000 * np.expm1(0.001),
        ),
        (
            "vector[1] y = [1]'; for (i in 2:3)"
            " y = ode_bdf(decay, y, ts[i - 1], {ts[i]}, k, {1})[1] + k; target += y;",
            lambda k: np.exp(-8.5 * k) + k * np.exp(-7 * k) + k,
        ),
        (
            "for (i in 1:3) target += ode_rk45(decay, [i]', 0, ts[i:], k, {1})[:, 1];",
            lambda k: np.exp(-k * TIMES) @ [1, 3, 6],
        ),
    ],
    ids=["doses found by a loop", "a solve between doses", "ragged times"],
)
def test_solves_and_loops_nest_with_their_gradients(model, exact):
    value, slope = graph.value_and_gradient(program(model).log_density, graph.placeholder("k", (1,)))
    found = Kernel({"value": value, "slope": slope}, 2)({"k": [[0.4]]})
    assert found["value"] == pytest.approx(exact(0.4), rel=1e-5)
    assert found["slope"][0] == pytest.approx(exact(0.4 + 1e-20j).imag * 1e20, rel=1e-5)


def test_a_solve_may_make_data():
    before = "transformed data { real u = ode_rk45(decay, [3]', 0, ts, 1.0, {1})[2, 1]; int n = u > 0.4; }"
    assert at(program("target += rep_vector(k * u, n + 1);", before), 1) == pytest.approx(
        6 * np.exp(-2), rel=1e-6
    )


def test_a_solve_fails_if_its_function_rejects_but_not_in_a_branch_that_is_not_taken():
    target = program("if (k < 5) target += ode_rk45(fussy, [1]', 0, ts, k)[1];")
    assert in_kernel(target, [[0.5], [2], [6]]) == pytest.approx([np.exp(-0.5), np.nan, 0], nan_ok=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ode_rk45(twice, [k]', 0, ts)", "1 states, but its function gives 2"),
        ("ode_rk45(decay, [1]', 1, ts, k, {1})", "none before the first time"),
        ("ode_rk45(decay, [1]', 0, ts, k)", "`decay` must take"),
        ("ode_rk45_tol(decay, [1]', 0, ts, k, 1, 1, k, {1})", "relative tolerance must be known"),
        ("ode_rk45_tol(decay, [1]', 0, ts, 0, 1, 1, k, {1})", "must be positive"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(SpecError, match=message):
        program(f"target += {call}[1];")
