"""Every kind of proposal under the statistical harness, which must also catch samplers that are wrong."""

import itertools

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import compiled, graph, sample
from hastings_sampler.chains import fixed, transition
from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.moves import walks
from hastings_sampler.plan import make_plan
from hastings_sampler.proposals import conditional
from hastings_sampler.spec import KINDS, parse_spec
from tests.sampler.harness import (
    ACROSS_THE_CUT,
    BADLY_SCALED,
    BOUNDED,
    CORRELATED,
    COUNTS,
    NEARLY_FLAT_CIRCLE,
    SIMPLEX,
    SKEWED,
    Case,
    assert_chains_independent,
    check,
    named,
    weighted,
)


def drawn(name, **params):
    return {"kind": "distribution", **named(name, **params)}


_ORDERS = np.array(list(itertools.permutations(range(4))))
_FIRST_IN_ORDER = weighted(np.bincount(_ORDERS[:, 0], np.exp(0.3 * _ORDERS @ np.arange(4))))
EVERY_TYPE = Case(
    {
        "variables": [
            {"name": "flag", "type": "integer", "lower": 0, "upper": 1},
            {"name": "order", "type": "permutation", "shape": [4]},
            {"name": "pair", "type": "ordered", "shape": [2], "lower": 0, "upper": 1},
            {"name": "x"},
        ],
        "model": "flag ~ bernoulli(0.3); x ~ normal(flag, 1); target += 0.3 * order * arange(4)",
    },
    [
        (0, stats.bernoulli(0.3)),
        (1, _FIRST_IN_ORDER),
        (5, stats.beta(1, 2)),
        (lambda x: x[..., 7] - x[..., 0], stats.norm()),
    ],
)
SOUND = {
    "walk": (SKEWED, {"kind": "gaussian", "scale": 1.5}),
    "walk with covariance": (CORRELATED, {"kind": "gaussian", "covariance": [[8, 3], [3, 2]]}),
    "walk on a circle": (ACROSS_THE_CUT, {"kind": "gaussian", "scale": 1}),
    "gaussian center": (CORRELATED, {"kind": "gaussian", "covariance": [[8, 3], [3, 2]], "center": [2, -1]}),
    "gaussian center on a circle": (ACROSS_THE_CUT, {"kind": "gaussian", "scale": 1.5, "center": 2.5}),
    "t walk": (BOUNDED, {"kind": "t", "df": 2.5, "scale": [0.2, 0.15]}),
    "t center": (CORRELATED, {"kind": "t", "df": 4, "scale": [2, 1], "center": [2, 0]}),
    "box": (BOUNDED, {"kind": "uniform", "half_width": 0.4}),
    "independent": (SKEWED, drawn("exponential", rate=0.5)),
    "independent counts": (COUNTS, drawn("negative_binomial", mean=[4, 22], size=5)),
    "independent vectors": (
        CORRELATED,
        drawn("multivariate_t", df=3, loc=[2, 0], scale_matrix=[[4, 1], [1, 1]]),
    ),
    "independent on a circle": (ACROSS_THE_CUT, drawn("uniform", low=0, high=2 * np.pi)),
    "dependent": (SKEWED, drawn("lognormal", meanlog="log(current)")),
    "dependent counts": (COUNTS, drawn("poisson", rate="current + 0.5")),
    "dependent simplex": (SIMPLEX, drawn("dirichlet", alpha="1 + 8 * current")),
    "dependent on a circle": (ACROSS_THE_CUT, drawn("normal", mean="current + 0.4", sd="1.5 + cos(current)")),
    "custom": (
        SKEWED,
        {
            "kind": "custom",
            "draw": "current * exp(normal_rng(0, 1))",
            "log_density": "lognormal_logpdf(proposed, log(current), 1)",
        },
    ),
    "adapted walk": (BADLY_SCALED, {"kind": "gaussian", "adapt": True}),
    "adapted t walk": (BOUNDED, {"kind": "t", "df": 3, "adapt": True, "covariance": [[9, 1], [1, 9]]}),
    "adapted center": (BADLY_SCALED, {"kind": "t", "df": 5, "adapt": True, "center": 0, "scale": 1}),
    "adapted center on a circle": (ACROSS_THE_CUT, {"kind": "gaussian", "adapt": True, "center": 0}),
    "componentwise counts": (COUNTS, {"kind": "componentwise"}),
    "componentwise on every type": (EVERY_TYPE, {"kind": "componentwise"}),
    "dram simplex": (SIMPLEX, {"kind": "dram"}),
    **{
        f"{kind} badly scaled": (BADLY_SCALED, {"kind": kind})
        for kind in ("dram", "differential_evolution", "mala")
    },
    **{
        kind: (BOUNDED, {"kind": kind})
        for kind in ("auto", "dram", "componentwise", "differential_evolution", "mala", "hmc", "nuts")
    },
}


@pytest.fixture
def monkeypatch(monkeypatch):
    """A model that was traced under a patch must not be kept for another test, nor the reverse."""
    monkeypatch.setattr(compiled.this_thread, "models", compiled.Models())
    return monkeypatch


@pytest.mark.parametrize("name", SOUND)
def test_the_draws_follow_the_target(name):
    check(*SOUND[name], thin=2)


@pytest.mark.parametrize(
    "kind", ["auto", "dram", "componentwise", "differential_evolution", "mala", "hmc", "nuts"]
)
def test_a_step_that_is_always_accepted_does_not_grow_until_an_angle_loses_its_digits(kind):
    angles = check(NEARLY_FLAT_CIRCLE, {"kind": kind}).samples
    assert np.mean(angles % 2.0**-30 == 0) < 0.01


def test_every_kind_is_judged():
    assert {proposal["kind"] for _, proposal in SOUND.values()} == set(KINDS)


@pytest.mark.parametrize("name", ["t center", "dependent", "adapted walk", "dram", "differential_evolution"])
def test_one_chain_is_enough(name):
    check(*SOUND[name], chains=1, draws=128_000, thin=2)


@pytest.mark.parametrize("factor", [-1, 0], ids=["inverted", "left out"])
@pytest.mark.parametrize(
    ("name", "module"), [("independent", fixed), ("t center", fixed), ("dependent", conditional)]
)
def test_the_harness_catches_a_wrong_hastings_ratio(name, module, factor, monkeypatch):
    def accept(state, candidate, log_hastings, random):
        return transition.accept(state, candidate, factor * log_hastings, random)

    monkeypatch.setattr(module, "accept", accept)
    with pytest.raises(AssertionError, match="biased"):
        check(*SOUND[name])


def test_the_harness_catches_a_second_try_without_its_correction(monkeypatch):
    def accept(state, candidate, log_hastings, random, weight):
        return transition.accept(state, candidate, 0.0, random, weight=weight)

    monkeypatch.setattr(walks, "decide", accept)
    monkeypatch.setattr(walks, "_SECOND_TRY", 0.7)
    with pytest.raises(AssertionError, match="biased"):
        check(SKEWED, {"kind": "dram"}, draws=20_000)


def test_a_second_try_is_exact_to_the_same_precision(monkeypatch):
    monkeypatch.setattr(walks, "_SECOND_TRY", 0.7)
    check(SKEWED, {"kind": "dram"}, draws=20_000)


def test_the_harness_catches_chains_that_share_their_noise(monkeypatch):
    def step(self, state, random, number):
        shared = graph.Random(graph.constant(1)).fork(number)
        candidate = fixed.candidate_at(self.target, state["position"] + self.noise(shared))
        return transition.accept(state, candidate, 0.0, random)[0]

    monkeypatch.setattr(fixed.Walk, "step", step)
    case, proposal = SOUND["walk"]
    result = check(Case(case.target, []), proposal)
    with pytest.raises(AssertionError, match="move together"):
        assert_chains_independent(result.samples[..., 0])


def test_a_scale_is_a_standard_deviation():
    """A normal walk of sd s on a standard normal is accepted at the rate 2 atan(2 / s) / pi."""
    result = check(Case(named("normal"), [(0, stats.norm())]), {"kind": "gaussian", "scale": 4})
    assert np.mean(result.acceptance_rate) == pytest.approx(2 * np.arctan(0.5) / np.pi, abs=0.005)


def test_what_adapt_reports_is_a_proposal_shaped_like_the_target():
    spec = {"target": CORRELATED.target, "draws": 4000, "seed": 1}
    adapted = sample(spec | {"proposal": {"kind": "gaussian", "adapt": True}})
    tuned = adapted.settings["proposal"]["tuned"]
    ratios = np.linalg.eigvals(
        np.linalg.solve(CORRELATED.target["params"]["covariance"], tuned["covariance"])
    )
    assert 1 < ratios.min() <= ratios.max() < 7
    again = sample(spec | {"proposal": {"kind": "gaussian", **tuned}})
    assert np.mean(again.acceptance_rate) == pytest.approx(
        np.mean(adapted.acceptance_rate_after_burn_in), abs=0.02
    )


@pytest.mark.parametrize("size", [30, 200], ids=["correlations", "scales alone"])
def test_a_walk_learns_every_direction_of_many(size):
    places, widths = np.arange(size), np.geomspace(1e-3, 1e3, size)
    correlation = 0.9 ** np.abs(places - places[:, None]) if size < 50 else np.eye(size)
    target = named(
        "multivariate_normal", mean=0, covariance=(correlation * np.outer(widths, widths)).tolist()
    )
    result = sample(
        {"target": target, "proposal": {"kind": "gaussian", "adapt": True}, "draws": 1, "seed": 1}
    )
    tuned = result.settings["proposal"]["tuned"]
    step = tuned["covariance"] if size < 50 else np.diag(tuned["scale"]) ** 2
    ratios = np.linalg.eigvals(np.linalg.solve(correlation, step / np.outer(widths, widths))).real
    assert 0.25 < ratios.min() * size / 2.38**2 <= ratios.max() * size / 2.38**2 < 4


@pytest.mark.parametrize("more", [{}, {"tempering": {"temperatures": 3}}], ids=["alone", "tempered"])
def test_a_negative_density_met_while_tuning_fails_the_job(more):
    spec = {
        "target": {"density": "1 - x^2 / 100"},
        "proposal": {"kind": "gaussian", "adapt": True},
        "start": 0,
    }
    with pytest.raises(SamplingError, match="negative"):
        sample(spec | more | {"draws": 10, "seed": 1})


PERMUTATION = {"variables": [{"name": "x", "type": "permutation", "shape": [30]}], "log_density": "0"}


@pytest.mark.parametrize(
    ("target", "proposal", "field", "message"),
    [
        (SKEWED, {"kind": "gaussian"}, None, "Give 'scale' or 'covariance'"),
        (SKEWED, {"kind": "gaussian", "scale": 1, "covariance": 1}, None, "not both"),
        (SKEWED, {"kind": "gaussian", "scale": 0}, "scale", "greater than 0"),
        (SKEWED, {"kind": "t", "df": 0, "scale": 1}, "df", "greater than 0"),
        (BOUNDED, {"kind": "gaussian", "scale": [1, 2, 3]}, "scale", "2 coordinates"),
        (BOUNDED, {"kind": "gaussian", "scale": [[1, 0], [0, 1]]}, "scale", "goes in 'covariance'"),
        (BOUNDED, {"kind": "gaussian", "scale": 1, "center": []}, "center", "shape"),
        (BOUNDED, {"kind": "gaussian", "covariance": [1, 2]}, "covariance", r"needs \[2, 2\]"),
        (BOUNDED, {"kind": "gaussian", "covariance": [[1, 1], [1, 1]]}, "covariance", "positive definite"),
        (BOUNDED, {"kind": "gaussian", "covariance": [[1, 0], [0.5, 1]]}, "covariance", "symmetric"),
        (BOUNDED, {"kind": "uniform", "half_width": [1, -1]}, "half_width", "greater than 0"),
        (COUNTS, {"kind": "uniform", "half_width": 1}, None, "'x' is discrete"),
        (COUNTS, {"kind": "dram"}, None, "'x' is discrete"),
        (COUNTS, drawn("normal"), None, "'x' is discrete"),
        (SIMPLEX, {"kind": "gaussian", "scale": 1}, None, "simplex"),
        (SIMPLEX, drawn("dirichlet", alpha=[1, 1]), "params", "length 2, but the target needs 3"),
        (BOUNDED, drawn("dirichlet", alpha=[1, 1]), "name", "not a simplex"),
        (SKEWED, drawn("poisson", rate=2), "name", "only whole numbers"),
        (SKEWED, drawn("von_mises", loc=0, kappa=1), "name", "gives angles"),
        (SKEWED, drawn("gama"), "name", "'gamma'"),
        (SKEWED, drawn("gamma", shape=2, rate=-1), "rate", "greater than 0"),
        (SKEWED, drawn("normal", mean=[0, 1]), "mean", "1 coordinate"),
        (SKEWED, drawn("normal", mean=None), "mean", "null"),
        (Case(PERMUTATION, []), drawn("discrete_uniform", low=0, high=29), "name", "permutation"),
        (SKEWED, drawn("uniform", low="current", high="current + 1"), "params", "step back"),
        (SKEWED, drawn("normal", mean="current", sd="current - 1"), "params", "not valid there"),
        (
            Case(named("poisson", rate=3), []),
            drawn("poisson", rate="current"),
            "params",
            "proposes nothing else",
        ),
        (
            Case(named("normal", mean=1), []),
            drawn("exponential", scale="1 + current^2"),
            "params",
            "never gives",
        ),
    ],
)
def test_a_proposal_that_cannot_work_is_refused(target, proposal, field, message):
    with pytest.raises(SpecError, match=message) as refusal:
        make_plan(parse_spec({"target": target.target, "proposal": proposal, "seed": 1}))
    assert refusal.value.problems[0].loc[-1] == (field or "proposal")


def test_a_start_that_the_proposal_could_not_return_to_is_refused():
    with pytest.raises(SpecError, match="could never leave"):
        sample({"target": SKEWED.target, "proposal": drawn("uniform", high=5), "start": 7, "draws": 1})


@pytest.mark.parametrize(
    ("target", "field", "message"),
    [
        (named("gamma", shape=-1, rate=1), "shape", "greater than 0"),
        (named("normal", mean="1"), "mean", "Expected a number"),
        (named("normal", mean=[]), "mean", "at least one"),
        (named("normal", mean=[[0]] * 20_000, sd=[1] * 20_000), "params", "400,000,000 values"),
        (named("normal", mean=np.zeros((1,) * 40).tolist()), "mean", "nested 40 deep"),
        (named("geometric", p=1e-17), "params", "2\\^53"),
    ],
)
def test_a_named_target_names_the_parameter_at_fault(target, field, message):
    with pytest.raises(SpecError, match=message) as refusal:
        sample({"target": target})
    assert refusal.value.problems[0].loc[-1] == field
