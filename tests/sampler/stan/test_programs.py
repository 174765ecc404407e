"""What a program's spec and job do, and the forms that the reference can't run."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import sample
from hastings_sampler.errors import SamplingError
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import at, build, column

POINTS = np.random.default_rng(0).normal(size=(5, 3))
TUPLES = """
functions {
  tuple(real, vector) centred(vector x) { return (mean(x), x - mean(x)); }
  real total(tuple(real, vector) pair) { return pair.1 + sum(square(pair.2)); }
}
data { array[2] tuple(real, array[2] int) pairs; }
parameters { vector[3] b; }
model {
  real m, p = b[1], q = b[2];
  vector[3] rest;
  (m, rest) = centred(2 * b);
  (p, q) = (q, p + q);
  array[2] tuple(real, tuple(real, int)) nested = {(1, (p, 2)), (q, (m, 3))};
  nested[1].2.1 *= 2;
  for (each in nested) target += each.1 * each.2.1 / each.2.2;
  for (i in 1:size(append_array(rep_array(pairs[1], 1), tail(pairs, 1))))
    target += reverse(pairs)[3 - i].1 * b[pairs[i].2[2]];
  target += total(b[1] > 0 ? (m, rest) : (1, b)) + eigendecompose_sym(diag_matrix(b)).2[3];
}
"""
REMOVED = """
functions { real mine_log(real[] x, real s) { return -square(x[1] / s); } }  # a comment
data { int<lower=0> k[2]; }
parameters { real b[3]; }
model {
  real c;
  if (b[1]<-0.5) c <- -b[1]; else c <- b[2]<-1;
  b ~ mine(2);
  increment_log_prob(c + poisson_log(k, exp(b[3])) + normal_ccdf_log(b[2], 0, 1));
  increment_log_prob(get_lp());
}
"""


def test_tuples():
    target = build(stan=TUPLES, data={"pairs": [{"1": 0.5, "2": [1, 2]}, {"1": -2, "2": [2, 3]}]})
    a, b, c = POINTS.T
    m = 2 * POINTS.mean(1)
    last = np.where(a > 0, m + 12 * POINTS.var(1), 1 + (POINTS**2).sum(1)) + POINTS.max(1)
    np.testing.assert_allclose(log_density_at(target, POINTS), b + (a + b) * m / 3 + 0.5 * b - 2 * c + last)


def test_removed_syntax():
    a, b, c = POINTS.T
    counts = stats.poisson.logpmf([[1], [4]], np.exp(c)).sum(0)
    once = np.where(a < -0.5, -a, b < -1) - (a / 2) ** 2 + counts + stats.norm.logsf(b)
    np.testing.assert_allclose(log_density_at(build(stan=REMOVED, data={"k": [1, 4]}), POINTS), 2 * once)


def test_functions_that_leave_early_or_are_passed():
    program = """
    functions {
      void shrink_lp(real x, real scale) { if (scale == 0) return; x ~ normal(0, scale); }
      real checked(real x) { if (x > 0) return log(x); reject("not positive: ", x); }
      real partial_lpmf(array[] int k, int start, int end, vector eta) {
        return poisson_log_lupmf(k | eta[start:end]);
      }
    }
    parameters { real a; }
    model {
      shrink_lp(a, 0);
      shrink_lp(a, 2);
      target += checked(a) + reduce_sum(partial_lupmf, {1, 3}, 1, [a, 0]');
    }
    """
    target = build(stan=program)
    assert at(target, 2) == pytest.approx(-0.5 + np.log(2) + 2 - np.exp(2) - 1)
    assert at(target, -1) == -np.inf


def test_jacobian_increments_count():
    program = """
    functions { real positive_jacobian(real x) { jacobian += x; return exp(x); } }
    parameters { real a; }
    transformed parameters {
      real s = positive_jacobian(a), t = lower_bound_jacobian(2 * a, 1);
      jacobian += 1;
    }
    """
    assert at(build(stan=program), 0.5) == 2.5


def test_our_reserved_words_are_names():
    program = """
    data { int None; array[2] real and; } parameters { real pi, inf, ode, range; }
    model { for (not in 1:2) target += and[None] * pi + not * inf + ode * pi() + range; }
    """
    assert at(build(stan=program, data={"None": 2, "and": [0, 10]}), 1, 2, 3, 4) == pytest.approx(
        34 + 6 * np.pi
    )


def test_no_column_hides_the_log_density():
    assert build(stan="parameters { real log_density; }").columns == ("log_density__",)


def test_a_long_sum_is_not_deep():
    assert (
        at(build(stan=f"parameters {{ real a; }} model {{ target += {' + '.join(['a'] * 1500)}; }}"), 2)
        == 3000
    )


def test_cmdstans_data():
    program = """
    data { vector[3] x; matrix[0, 2] empty; array[0] int absent; real<lower=0> top; vector[2] y; }
    parameters { real a; vector[0] none; }
    model {
      target += is_nan(x[1]) + 2 * (x[2] < -1e308) + x[3] + 8 * is_inf(top) + cols(empty) * 16 + a * y[2];
    }
    """
    data = {"x": ["NaN", "-Inf", 4], "empty": [], "top": "Inf", "a note": {"by": [None, "me"]}, "for": "x"}
    target = build(stan=program, data=data, table={"y": column("y", [0, 100])})
    assert target.columns == ("a",)
    assert at(target, 1) == 147


def test_rejections_name_their_lines():
    program = """parameters { real a; real<upper=a> b; }
    transformed parameters { real<lower=0> c = a + 1; }
    model { if (a > 2) reject("too large: ", a); }"""
    target = build(stan=program)
    assert [at(target, *point) for point in ([-1, -2], [-2, -3], [3, 0], [0, 1])] == [
        0,
        -np.inf,
        -np.inf,
        -np.inf,
    ]
    assert "line 2 of stan, `c`, this must be >= 0" in target.explain(np.array([-2, -3]))
    assert 'line 3 of stan, `reject("too large: ", a)`' in target.explain(np.array([3, 0]))


def test_a_hierarchy_is_noticed_in_either_spelling():
    for statement in ("theta ~ normal(0, tau);", "target += normal_lpdf(theta | 0, tau);"):
        target = build(stan=f"parameters {{ real<lower=0> tau; vector[3] theta; }} model {{ {statement} }}")
        assert [latent.value.shape for latent in target.latents] == [(3,)]


def test_a_job_has_stans_columns_and_draws():
    program = """
    transformed data { real shift = uniform_rng(10, 11); }
    parameters { simplex[2] p; cholesky_factor_corr[2] L; }
    transformed parameters { real odds = p[1] / p[2]; }
    model { p ~ dirichlet([6, 4]'); L ~ lkj_corr_cholesky(3); }
    generated quantities {
      real kept = shift;
      int tries = 1;
      while (!bernoulli_rng(p[1])) tries += 1;
      array[2] real z = normal_rng({0, 0}, 1);
    }
    """
    spec = {"target": {"stan": program}, "seed": 1, "draws": 2000, "derived": {"first": "p[0] + 0 * tries"}}
    result = sample(spec | {"start": {"p": [0.5, 0.5], "odds": 1}})
    assert " ".join(result.columns) == "p[1] p[2] L[1,1] L[1,2] L[2,1] L[2,2] odds kept tries z[1] z[2] first"
    draws = dict(zip(result.columns, result.samples.reshape(-1, 12).T, strict=True))
    assert np.array_equal(draws["first"], draws["p[1]"])
    assert 10 < draws["kept"].min() == draws["kept"].max() < 11
    assert draws["tries"].mean() == pytest.approx(9 / 5, abs=0.08)
    assert draws["L[2,1]"].var() == pytest.approx(1 / 7, abs=0.02)
    assert abs(np.corrcoef(draws["z[1]"], draws["z[2]"])[0, 1]) < 0.04


def test_generated_quantities_that_fail_a_check_are_nan():
    program = """parameters { real a; } model { a ~ std_normal(); }
    generated quantities { real b = 1; real<lower=0> c = a; }"""
    a, b, c = sample({"target": {"stan": program}, "seed": 1, "draws": 50}).samples.reshape(-1, 3).T
    np.testing.assert_array_equal([b, c], np.where(a < 0, np.nan, [np.ones_like(a), a]))


def test_a_fatal_error_fails_the_job():
    program = 'parameters { real a; } model { a ~ std_normal(); if (a > 1) fatal_error("too far"); }'
    with pytest.raises(SamplingError, match="too far"):
        sample({"target": {"stan": program}, "seed": 1, "start": 0})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(end):
    stan = build(stan=f"parameters {{ real x; }} // a comment{end}model {{ target += -x^2; }}")
    ours = build(model=f"target += 0 * x # a comment{end}target += -x^2")
    assert [log_density_at(target, np.array([[3.0]]))[0] for target in (stan, ours)] == [-9, -9]
