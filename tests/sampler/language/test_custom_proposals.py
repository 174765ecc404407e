"""Custom proposals: the test at submission passes right ones and refuses wrong ones."""

import numpy as np
import pytest

from hastings_sampler import sample
from hastings_sampler.errors import SpecError
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec


def written(model, **variable):
    return {"variables": [{"name": "x", **variable}], "model": model}


LINE = written("x ~ normal(1, 2)")
POSITIVE = written("x ~ gamma(3, rate=2)", lower=0)
UNDECLARED = {"log_density": "2*log(x) - x"}
UNIT = written("x ~ beta(2, 3)", lower=0, upper=1)
PLANE = written("x ~ normal(0, 1)", shape=[2])
POSITIVES = written("x ~ gamma(3, rate=2)", lower=0, shape=[3])
MANY = written("x ~ gamma(3, rate=2)", lower=0, shape=[60])
VAST = written("x ~ normal(0, 1)", shape=[700])
COUNT = written("x ~ poisson(4)", type="integer", lower=0)
COUNTS = written("x ~ poisson(4)", type="integer", lower=0, shape=[2])
ANGLE = written("x ~ von_mises(3, 2)", type="angle")
SHARES = written("x ~ dirichlet([2, 3, 4])", type="simplex", shape=[3])
ORDER = written("target += x[0]", type="permutation", shape=[4])
TWO_SPEEDS = "where(current > 1, 0.001, 0.002)"
STEP = "current + 2*bernoulli_rng(0.7) - 1"
SCALED = "current + normal_rng(0, 0.2 + abs(current)/2)"

RIGHT = [
    (LINE, "current + normal_rng(0, 1e-6)", None),
    (LINE, "current + cauchy_rng(0, 1e4)", None),
    (LINE, "current + where(uniform_rng() < 0.5, 0, laplace_rng())", None),
    (LINE, "-current + normal_rng(0, 1)", None),
    (LINE, "current + (2*bernoulli_rng(0.5) - 1) * uniform_rng(1, 2)", "0"),
    (LINE, "current + uniform_rng(-1, 1)", "0"),
    (LINE, SCALED, "normal_logpdf(proposed, current, 0.2 + abs(current)/2)"),
    (LINE, "0.5*current + student_t_rng(3)", "-2*log1p((proposed - 0.5*current)^2/3) + 17"),
    (UNDECLARED, "current * exp(normal_rng())", "lognormal_logpdf(proposed, log(current), 1)"),
    (POSITIVE, "abs(current + normal_rng(0, 2))", None),
    (POSITIVE, "uniform_rng(0, 100)", None),
    (POSITIVE, "uniform_rng(1, 2)", "0"),
    (POSITIVE, "exponential_rng(rate=1)", "-proposed"),
    (POSITIVE, "abs(normal_rng(0, 3))", "normal_logpdf(proposed, 0, 3)"),
    (POSITIVE, "gamma_rng(0.05, scale=current)", "gamma_logpdf(proposed, 0.05, scale=current)"),
    (POSITIVE, "current * exp(normal_rng(0, 30))", "lognormal_logpdf(proposed, log(current), 30)"),
    (UNDECLARED, "abs(current + normal_rng(0, 2))", None),
    (UNDECLARED, "maximum(current + normal_rng(0, 2), -1)", None),
    (UNIT, "beta_rng(5*current, 5 - 5*current)", "beta_logpdf(proposed, 5*current, 5 - 5*current)"),
    (POSITIVE, "current * exp(normal_rng(0, 0.002))", "lognormal_logpdf(proposed, log(current), 0.002)"),
    (POSITIVE, "abs(current + normal_rng(0, 0.003))", None),
    (POSITIVE, "gamma_rng(1e4, scale=current/1e4)", "gamma_logpdf(proposed, 1e4, scale=current/1e4)"),
    (UNDECLARED, "abs(current + uniform_rng(-0.01, 0.01))", None),
    (UNIT, "1 - abs(1 - abs(current + normal_rng(0, 0.001)))", None),
    (LINE, f"current + normal_rng(0, {TWO_SPEEDS})", f"normal_logpdf(proposed, current, {TWO_SPEEDS})"),
    (PLANE, "current + multivariate_normal_rng([0, 0], [[1, 0.9999], [0.9999, 1]])", None),
    (PLANE, "current + [1e-8, 1e8] * normal_rng(size=2)", None),
    (PLANE, "current + normal_rng() * (arange(2) == bernoulli_rng(0.02))", None),
    (POSITIVES, "current * lognormal_rng(0, 0.3, size=3)", "lognormal_logpdf(proposed, log(current), 0.3)"),
    (MANY, "lognormal_rng(log(current), 0.1)", "lognormal_logpdf(proposed, log(current), 0.1)"),
    (VAST, "current + normal_rng() * (arange(700) == discrete_uniform_rng(0, 699))", None),
    (COUNT, "current + discrete_uniform_rng(-2, 2)", None),
    (COUNT, STEP, "log(where(proposed > current, 0.7, 0.3))"),
    (COUNT, "poisson_rng(current + 0.5)", "poisson_logpdf(proposed, current + 0.5)"),
    (ANGLE, "current + normal_rng(0, 3)", None),
    (ANGLE, "current + normal_rng(0.5, 3)", "normal_logpdf(proposed, current + 0.5, 3)"),
    (ANGLE, "uniform_rng(0, 2*pi)", "uniform_logpdf(proposed, 0, 2*pi)"),
    (SHARES, "dirichlet_rng(20*current + 1)", "dirichlet_logpdf(proposed, 20*current + 1)"),
    (ORDER, "discrete_uniform_rng(0, 3, size=4)", None),
]
WRONG = [
    (LINE, "current + normal_rng(0.1, 1)", None, "not symmetric"),
    (LINE, "current + exponential_rng(rate=1) - 1", None, "not symmetric"),
    (LINE, "0.9*current + normal_rng()", None, "not symmetric"),
    (LINE, SCALED, None, "not symmetric"),
    (LINE, "normal_rng(0, 3)", None, "not symmetric"),
    (LINE, SCALED, "-0.5*((proposed - current)/(0.2 + abs(current)/2))^2", "doesn't match"),
    (LINE, "current + normal_rng(0, 1)", "normal_logpdf(proposed, current, 2)", "doesn't match"),
    (LINE, "current + uniform_rng(-3, 3)", "normal_logpdf(proposed, current, 1)", "doesn't match"),
    (LINE, "normal_rng(0, 2)", "normal_logpdf(proposed, 0, 4)", "doesn't match"),
    (LINE, "current + 1", None, "Nothing here is random"),
    (LINE, STEP, None, "only discrete noise"),
    (POSITIVE, "current * exp(normal_rng(0, 0.1))", None, "not symmetric"),
    (POSITIVE, "current * exp(normal_rng(0, 0.002))", None, "not symmetric"),
    (POSITIVE, "current * uniform_rng(0.99, 1.01)", None, "not symmetric"),
    (POSITIVE, "gamma_rng(1e4, scale=current/1e4)", None, "not symmetric"),
    (UNDECLARED, "current + normal_rng(0, 0.005 * current)", None, "not symmetric"),
    (UNIT, "inv_logit(logit(current) + normal_rng(0, 0.01))", None, "not symmetric"),
    (POSITIVES, "current * lognormal_rng(0, 0.005, size=3)", None, "not symmetric"),
    (POSITIVE, "current * uniform_rng(0.5, 2)", None, "not symmetric"),
    (
        POSITIVE,
        "current * exp(normal_rng(0, 0.5))",
        "normal_logpdf(log(proposed), log(current), 0.5)",
        "match",
    ),
    (POSITIVE, "exponential_rng(scale=current)", "exponential_logpdf(current, scale=proposed)", "match"),
    (POSITIVE, "exponential_rng(scale=current)", "-proposed/current", "match"),
    (POSITIVE, "gamma_rng(2, rate=2)", "gamma_logpdf(proposed, 2, scale=2)", "match"),
    (UNDECLARED, "current * exp(normal_rng())", None, "not symmetric"),
    (UNIT, "inv_logit(logit(current) + normal_rng())", None, "not symmetric"),
    (PLANE, "current + normal_rng()", None, "size=2"),
    (PLANE, "normal_rng()", None, "size=2"),
    (PLANE, "current + [normal_rng(), 0]", None, "every direction"),
    (POSITIVES, "current * lognormal_rng(0, 1)", "-sum(log(proposed))", "every direction"),
    (MANY, "lognormal_rng(log(current), 0.1)", None, "not symmetric"),
    (VAST, "current + normal_rng()", None, "size=700"),
    (COUNT, STEP, None, "not symmetric"),
    (COUNT, "poisson_rng(current + 0.5)", None, "not symmetric"),
    (COUNT, "abs(current + 2*bernoulli_rng(0.5) - 1)", None, "not symmetric"),
    (COUNT, "current + normal_rng()", None, "discrete"),
    (COUNTS, "current + discrete_uniform_rng(-1, 1)", None, "every direction"),
    (ANGLE, "current + normal_rng(0.5, 1)", None, "not symmetric"),
    (SHARES, "dirichlet_rng(20*current)", None, "not symmetric"),
    (SHARES, "current + normal_rng(size=3)", None, "simplex"),
    (LINE, "x + normal_rng()", None, "`current`"),
]


def job(target, draw, log_density, **fields):
    claim = {"symmetric": True} if log_density is None else {"log_density": log_density}
    return {"target": target, "proposal": {"kind": "custom", "draw": draw, **claim}, "draws": 10, **fields}


@pytest.mark.parametrize(("target", "draw", "log_density"), RIGHT, ids=[case[1] for case in RIGHT])
def test_a_right_pair_is_accepted(target, draw, log_density):
    assert make_plan(parse_spec(job(target, draw, log_density, seed=1))).chains == 8


@pytest.mark.parametrize(("target", "draw", "log_density", "why"), WRONG, ids=[case[1] for case in WRONG])
def test_a_wrong_pair_is_refused(target, draw, log_density, why):
    with pytest.raises(SpecError, match=why) as refusal:
        make_plan(parse_spec(job(target, draw, log_density, seed=1)))
    assert refusal.value.problems[0].loc[0] == "proposal"


def test_the_seed_has_no_say_in_a_verdict_that_is_close():
    def verdicts(drift):
        for seed in range(3):
            try:
                make_plan(parse_spec(job(LINE, f"current + normal_rng({drift}, 1)", None, seed=seed)))
                yield "accepted"
            except SpecError:
                yield "refused"

    found = [set(verdicts(drift)) for drift in (0.001, 0.01, 0.015, 0.08)]
    assert all(len(each) == 1 for each in found)
    assert (found[0], found[-1]) == ({"accepted"}, {"refused"})


@pytest.mark.parametrize(
    ("target", "draw", "log_density", "statistic", "truth"),
    [
        (POSITIVE, "exponential_rng(scale=current)", "-log(current) - proposed/current", "x", 1.5),
        (COUNT, STEP, "log(where(proposed > current, 0.7, 0.3))", "x", 4),
        (SHARES, "dirichlet_rng(9*current + 1)", "dirichlet_logpdf(proposed, 9*current + 1)", "x[0]", 2 / 9),
        # E sin(x) = sin(3) I1(2) / I0(2).
        (ANGLE, "uniform_rng(0, 2*pi)", "uniform_logpdf(proposed, 0, 2*pi)", "sin(x)", 0.098470),
        (
            ANGLE,
            "normal_rng(current/2 + 1, 3)",
            "normal_logpdf(proposed, current/2 + 1, 3)",
            "sin(x)",
            0.098470,
        ),
    ],
)
def test_the_draws_have_the_target_as_their_distribution(target, draw, log_density, statistic, truth):
    spec = job(target, draw, log_density, seed=5, chains=32, derived={"statistic": statistic})
    means = sample(spec | {"draws": 8000}).samples[:, :, -1].mean(axis=1)
    assert abs(means.mean() - truth) < 5 * means.std(ddof=1) / np.sqrt(len(means)) < 0.25 * truth


def test_a_uniform_draw_that_misses_part_of_the_target_gets_the_finding():
    result = sample(job(POSITIVE, "uniform_rng(0, 2)", None, seed=2) | {"draws": 2000})
    assert "proposal_truncates_target" in [finding["code"] for finding in result.findings]
