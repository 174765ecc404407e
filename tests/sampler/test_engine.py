"""Steps, slices, shards and starts: what the draws may and may not depend on."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from hastings_sampler import SamplingError, SpecError, engine, sample, saving
from hastings_sampler.limits import Limits
from hastings_sampler.plan import make_plan
from hastings_sampler.rounds import Round, StaleCheckpointError
from hastings_sampler.spec import parse_spec

GAMMA = {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}
WALK = {"target": GAMMA, "proposal": {"kind": "gaussian", "scale": 3}, "seed": 5}
PAIR = {
    "variables": [{"name": "a", "lower": 0}, {"name": "b", "shape": [2]}],
    "model": "a ~ exponential(rate=1); b ~ normal(a, 1)",
}


def in_slices(spec, rounds, **budget):
    """The draws and kept burn-in of a job whose every slice starts from a new plan, as on another worker."""
    draws, burn_in = [], []
    for shard in range(len(make_plan(parse_spec(spec)).shards)):
        checkpoint, slices = None, []
        for each in rounds:
            done = False
            while not done:
                # Other limits make it another model, so nothing that an earlier slice built is used.
                plan = make_plan(parse_spec(spec), limits=Limits(max_text=10_000 + len(slices)), verify=False)
                slices.append(engine.run_slice(plan, shard, checkpoint, each, **budget))
                checkpoint, done = slices[-1].checkpoint, slices[-1].done
        draws.append(np.concatenate([each.draws for each in slices], 1))
        burn_in.append(np.concatenate([each.burn_in_draws for each in slices], 1))
    return np.concatenate(draws), burn_in


@pytest.mark.parametrize("chains", [1, 3, 20])
def test_burn_in_and_thinning_are_slices_of_the_raw_chain(chains):
    raw = sample(WALK | {"chains": chains, "draws": 700, "burn_in": 0})
    cut = sample(WALK | {"chains": chains, "draws": 90, "burn_in": 70, "thin": 7, "keep_burn_in": True})
    np.testing.assert_array_equal(cut.samples, raw.samples[:, 76::7])
    np.testing.assert_array_equal(cut.burn_in_samples, raw.samples[:, :70])
    np.testing.assert_array_equal(cut.acceptance_rate, raw.acceptance_rate)


def test_acceptance_rates_count_the_moves():
    result = sample(WALK | {"draws": 300, "burn_in": 100, "keep_burn_in": True, "start": 1})
    path = np.concatenate([np.ones((8, 1, 1)), result.burn_in_samples, result.samples], 1)[..., 0]
    moved = np.diff(path) != 0
    np.testing.assert_allclose(result.acceptance_rate, moved.mean(1))
    np.testing.assert_allclose(result.acceptance_rate_after_burn_in, moved[:, 100:].mean(1))


@pytest.mark.parametrize("kind", [{"kind": "gaussian", "scale": 1}, {"kind": "t", "df": 3, "scale": 1}])
def test_a_chain_does_not_depend_on_how_many_others_there_are(kind):
    spec = {"target": PAIR, "proposal": kind, "draws": 200, "seed": 1}
    many = sample(spec | {"chains": 40}).samples
    for chains in (1, 2, 8):
        np.testing.assert_array_equal(sample(spec | {"chains": chains}).samples, many[:chains])


@pytest.mark.parametrize(
    "spec",
    [
        WALK | {"chains": 1},
        WALK | {"chains": 5, "keep_burn_in": True, "derived": {"noisy": "normal_rng(x, 1)"}},
        {"target": PAIR, "chains": 20, "seed": 2},
        {"target": PAIR, "proposal": {"kind": "dram"}, "chains": 3, "seed": 2, "burn_in": 300},
    ],
    ids=["one chain", "derived", "auto", "dram"],
)
def test_slicing_and_extending_leave_the_draws_as_they_are(spec):
    spec = spec | {"draws": 30, "thin": 3} | ({"burn_in": 40} if spec["target"] is GAMMA else {})
    whole = sample(spec)
    draws, burn_in = in_slices(
        spec, [Round("sample", 11, 3), Round("sample", 30, 3)], seconds=0, max_bytes=700
    )
    np.testing.assert_array_equal(draws[..., :-1], whole.samples)
    np.testing.assert_array_equal(draws[..., -1], whole.log_density)
    if spec.get("keep_burn_in"):
        np.testing.assert_array_equal(burn_in[0][..., :-1], whole.burn_in_samples)


def test_a_slice_can_end_between_two_draws():
    spec = WALK | {"draws": 2, "thin": 3_000_000, "burn_in": 0}
    first = engine.run_slice(
        make_plan(parse_spec(spec | {"burn_in": 0})), 0, None, Round("sample", 0, 1), seconds=9, max_bytes=9
    )
    plan, round = make_plan(parse_spec(spec)), Round("sample", 2, spec["thin"])
    second = engine.run_slice(plan, 0, first.checkpoint, round, seconds=0, max_bytes=999)
    assert 0 < second.report.steps < spec["thin"]
    rest = engine.run_slice(plan, 0, second.checkpoint, round, seconds=600, max_bytes=999)
    np.testing.assert_array_equal(rest.draws[..., :-1], sample(spec).samples)


@pytest.mark.parametrize("proposal", [WALK["proposal"], {"kind": "auto"}])
def test_another_release_goes_on_from_the_last_draws(monkeypatch, proposal):
    plan = make_plan(parse_spec(WALK | {"proposal": proposal, "draws": 4000}))
    budget = {"seconds": 600, "max_bytes": 1 << 30}
    old = engine.run_slice(plan, 0, None, Round("sample", 100, 1), **budget)
    monkeypatch.setattr(saving, "__version__", "another")
    with pytest.raises(StaleCheckpointError):
        engine.run_slice(plan, 0, old.checkpoint, Round("sample", 4000, 1), **budget)
    fresh = engine.restart(plan, 0, old.report, old.draws[:, -1])
    new = engine.run_slice(plan, 0, fresh, Round("sample", 4000, 1), **budget)
    assert (new.draws.shape[1], new.report.steps) == (3900, old.report.steps + 3900)
    assert new.draws[..., 0].mean() == pytest.approx(2.43, abs=0.15)


def test_memory_follows_the_draws_kept():
    sample(WALK | {"draws": 10})
    tracemalloc.start()
    sample(WALK | {"draws": 10, "thin": 200_000, "burn_in": 2_000_000})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (2, [[2, 2, 2]] * 8),
        ([1, 2, 3], [[1, 2, 3]] * 8),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2, 3], [4, 5, 6]]),
        ({"a": 1, "b": [2, 3]}, [[1, 2, 3]] * 8),
        ({"a": [1, 4], "b": 0}, [[1, 0, 0], [4, 0, 0]]),
    ],
)
def test_each_form_of_start(start, expected):
    assert make_plan(parse_spec({"target": PAIR, "start": start})).starts.tolist() == expected


def test_a_flat_list_starts_each_chain_of_a_one_dimensional_target():
    assert make_plan(parse_spec({"target": GAMMA, "start": [1, 2, 3]})).starts.tolist() == [[1], [2], [3]]


def test_what_a_start_leaves_out_is_found():
    starts = make_plan(parse_spec({"target": PAIR, "start": {"a": 3}})).starts
    assert (starts[:, 0] == 3).all()
    assert len(np.unique(starts[:, 1:])) == 16


@pytest.mark.parametrize(
    ("target", "inside"),
    [
        ({"model": "require x > 5000; require x < 6000"}, lambda x: (x > 5000) & (x < 6000)),
        ({"model": "require abs(x) < 1e-7"}, lambda x: abs(x) < 1e-7),
        ({"variables": [{"name": "x", "shape": [60]}], "model": "x ~ gamma(2, rate=1)"}, lambda x: x > 0),
    ],
)
def test_starts_are_found_inside_a_support_that_was_not_declared(target, inside):
    starts = make_plan(parse_spec({"target": target, "seed": 3})).starts
    assert inside(starts).all()
    assert len(np.unique(starts[:, 0])) > 3


@pytest.mark.parametrize(
    ("change", "loc", "words"),
    [
        ({"burnin": 5}, ("burnin",), "burn_in"),
        ({"proposal": {"kind": "gausian"}}, ("proposal", "kind"), "gaussian"),
        ({"proposal": {"kind": "uniform", "halfwidth": 1}}, ("proposal", "halfwidth"), "half_width"),
        ({"until": {}}, (), "not both"),
        ({"chains": 1.5}, ("chains",), "integer"),
        ({"chains": True}, ("chains",), "integer"),
        ({"chains": 10**7}, ("chains",), "limit"),
        ({"thin": 10**15}, ("thin",), "limit"),
        ({"start": -1}, ("start",), "x = -1"),
        ({"start": [1, 2], "chains": 3}, ("start",), "2 starts for 3 chains"),
        ({"start": [[1, 2]]}, ("start",), "shape"),
        (
            {"target": {"data": {"y": 1}, "log_density": "-(x - y)^2"}, "start": {"y": 1}},
            ("start", "y"),
            "no variable",
        ),
        ({"start": "1"}, ("start",), "number"),
        ({"start": {"X": 1}}, ("start", "X"), "'x'"),
        ({"target": {"log_density": "log(-1 - x^2)"}}, ("start",), "No start"),
        ({"labels": {"a:b": "c"}}, ("labels",), "':'"),
        ({"proposal": {"kind": "distribution", "name": "uniform"}, "start": 2}, ("start",), "never proposes"),
    ],
)
def test_a_bad_spec_names_the_field_and_the_cause(change, loc, words):
    with pytest.raises(SpecError) as caught:
        sample(WALK | {"draws": 10} | change)
    assert caught.value.problems[0].loc == loc
    assert words in caught.value.problems[0].msg


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"density": "exp(-x^2 / 2) * (3 - x)"}, "negative"),
        ({"log_density": "where(x > 3, inf, -x^2 / 2)"}, "inf"),
    ],
)
def test_an_impossible_density_fails_the_job_and_names_the_point(target, words):
    with pytest.raises(SamplingError, match=f"x = .*{words}") as caught:
        sample(WALK | {"target": target, "draws": 1000, "start": 0})
    assert caught.value.code == "invalid_density"


def test_until_stops_at_the_same_draw_and_meets_its_goal():
    spec = WALK | {"proposal": {"kind": "gaussian", "scale": 0.5}, "until": {"ess": 3e3}}
    result = sample(spec)
    assert result.summary["ess"] >= 3000
    assert result.summary["rhat"] <= 1.01
    assert result.settings["thin"] > 3
    fixed = sample(
        WALK
        | {"proposal": spec["proposal"], "draws": result.samples.shape[1], "thin": result.settings["thin"]}
    )
    np.testing.assert_array_equal(fixed.samples, result.samples)
    np.testing.assert_array_equal(sample(spec).samples, result.samples)


@pytest.mark.parametrize("slow", [0, 99], ids=["seen at a glance", "seen by a check alone"])
def test_a_wide_job_skips_only_checks_that_would_fail(monkeypatch, slow):
    checked, check = [], engine.check_slice

    def counting(plan, goal, round, *others, **named):
        checked.append(round.draws)
        return check(plan, goal, round, *others, **named)

    monkeypatch.setattr(engine, "check_slice", counting)
    target = {"variables": [{"name": "x", "shape": [100]}], "model": "x ~ normal(0, 1)"}
    proposal = {"kind": "gaussian", "scale": np.where(np.arange(100) == slow, 0.08, 0.24).tolist()}
    result = sample(
        {"target": target, "proposal": proposal, "thin": 1000, "until": {"rhat": 1.05, "ess": 500}, "seed": 1}
    )
    assert result.passed
    assert min(column["ess_bulk"] for column in result.summary["columns"].values()) >= 500
    assert checked[-1] == result.samples.shape[1] > 128
    assert (128 in checked) == (slow == 99)


def test_a_job_that_runs_out_of_time_fails_with_its_draws():
    apart = {"density": "normal_pdf(x, -50, 1) + normal_pdf(x, 50, 1)"}
    with pytest.raises(SamplingError) as caught:
        sample(WALK | {"target": apart, "start": [-50, 50], "until": {"max_seconds": 1}})
    assert caught.value.code == "precision_not_reached"
    assert caught.value.samples.shape[::2] == (2, 1)
    assert not caught.value.result.passed


def test_meeting_until_with_a_failed_check_is_not_success():
    truncating = {"kind": "distribution", "name": "uniform", "params": {"low": 0, "high": 4}}
    with pytest.raises(SamplingError, match="proposal_truncates_target") as caught:
        sample(WALK | {"proposal": truncating})
    assert caught.value.code == "checks_failed"


def test_only_arrays_that_a_kernel_stores_count_against_its_memory():
    data, limits = {"y": np.linspace(0, 1, 5000).tolist()}, Limits(max_kernel_bytes=100_000)
    make_plan(parse_spec({"target": {"data": data, "model": "y ~ cauchy(x, 1)"}}), limits=limits)
    stored = {"data": data, "model": "y ~ cauchy(cumsum(sin(x * y)), 1)"}
    with pytest.raises(SpecError, match="GiB"):
        make_plan(parse_spec({"target": stored}), limits=limits)


@pytest.mark.parametrize("proposal", [WALK["proposal"], {"kind": "auto"}, {"kind": "dram"}, {"kind": "hmc"}])
def test_a_job_is_not_affected_by_earlier_jobs_on_its_model(proposal):
    spec = {"target": PAIR, "proposal": proposal, "draws": 50, "seed": 9}
    with ThreadPoolExecutor(1) as fresh:
        alone = fresh.submit(sample, spec).result()
    for other in ({"seed": 1}, {"chains": 1}, {"chains": 20, "start": 1}):
        sample(spec | other)
    np.testing.assert_array_equal(sample(spec).samples, alone.samples)


def test_a_bounded_column_is_not_said_to_have_heavy_tails():
    spec = {"target": {"name": "normal", "params": {"mean": 12, "sd": 4}}, "draws": 2000, "seed": 1}
    assert [each["code"] for each in sample(spec | {"derived": {"odds": "exp(-x)"}}).findings] == [
        "heavy_tails"
    ]
    assert not sample(spec | {"derived": {"chance": "1 - inv_logit(x)"}}).findings


@pytest.mark.parametrize(
    "target",
    [
        GAMMA,
        {"variables": [{"name": "x", "type": "angle"}], "model": "x ~ von_mises(3, 1)"},
        {
            "data": {"y": [1, -2, 0.5]},
            "model": "v = 1; for i in range(3) { y[i] ~ normal(x, v); v = exp(x) + v }",
        },
        {
            "data": {"y": [0.9, 0.5]},
            "model": "x ~ normal(0, 1); ode u = 1 from t = 0 at [1, 2] { u' = x * u }; y ~ normal(u, 1)",
        },
    ],
    ids=["plain", "angle", "loop", "ode"],
)
def test_a_single_chain_that_looks_ahead_takes_the_same_steps_as_in_company(target):
    spec = WALK | {"target": target, "draws": 301, "burn_in": 7, "thin": 3, "start": 0.5}
    alone, together = sample(spec | {"chains": 1}), sample(spec | {"chains": 2})
    np.testing.assert_array_equal(alone.samples[0], together.samples[0])
    np.testing.assert_array_equal(alone.log_density[0], together.log_density[0])
    assert 0.05 < alone.acceptance_rate[0] == together.acceptance_rate[0]


def test_the_threads_that_blas_is_given_have_no_effect_on_the_draws():
    root = np.random.default_rng(0).normal(size=(800, 1000))
    covariance = root @ root.T
    target = {"name": "multivariate_normal", "params": {"mean": np.zeros(800), "covariance": covariance}}
    spec = WALK | {"target": target, "draws": 5, "burn_in": 0}
    with threadpool_limits(1):
        alone = sample(spec)
    with threadpool_limits(2):
        np.testing.assert_array_equal(sample(spec).samples, alone.samples)
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}
