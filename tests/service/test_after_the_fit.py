"""Derived jobs, predictions, checks, LOO and comparisons, by HTTP, the client and the command line."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy import stats

from hastings_sampler import sample
from hastings_service.app import create_app
from hastings_service.client import ApiError, Client
from hastings_service.dependencies import ServiceState
from hastings_worker.runner import Runner
from hastings_worker.settings import Settings
from tests.service.api.calls import ENDLESS, WALK, fetch, problem, refusal, run, submit
from tests.service.test_cli import hastings, remote  # noqa: F401
from tests.worker import stored_format

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")

LAMBS = Path(__file__).parents[2] / "examples" / "lambs.csv"
SLOPES = "Weight ~ Week + (1 + Week | Lamb)"
COUNTS = {
    "target": {
        "variables": [{"name": "a"}, {"name": "u", "shape": ["pond"]}],
        "data": {"pond": ["Mill, upper", "Farm"] * 40, "n": np.random.default_rng(1).poisson(4, 80).tolist()},
        "model": "a ~ normal(1, 1); u ~ normal(0, 0.2); n ~ poisson(exp(a + u[pond]))",
    },
    "proposal": {"kind": "gaussian", "scale": 0.1},
    "draws": 300,
    "thin": 100,
    "seed": 2,
}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def counts(client):
    return client.run(COUNTS, progress=False)


@pytest.fixture(scope="module")
def here():
    return sample(COUNTS, cores=1)


def test_three_commands_go_from_a_table_to_estimates_a_new_group_and_a_comparison(remote):  # noqa: F811
    shutil.copy(LAMBS, "lambs.csv")
    Path("new.csv").write_text("Tag,Lamb,Week\n=1+1,Fern,12\nB,Poppy,12\n")
    Path("seed.json").write_text('{"seed": 1, "until": {"ess": 400}}')
    fitting = ("--data", "lambs.csv", "--settings", "seed.json")
    fit = remote("run", SLOPES, *fitting, "--interval", "0.95")
    job = fit.err.split()[-1]
    new = remote("derive", job, "--predict", "new.csv", "--predictions", "out.csv")
    ranking = remote("compare", "Weight ~ Week + (1 | Lamb)", job, *fitting, "--json")

    assert (fit.status, new.status, ranking.status) == (0, 0, 0)
    assert all(word in fit.out for word in ("97.5%", "cor_Lamb[intercept,Week]", "r_Lamb[Fern,Week]"))
    assert "cor_Lamb[Week,Week]" not in fit.out
    assert "'Poppy'" in new.out
    rows, lambs = pd.read_csv("out.csv"), pd.read_csv(LAMBS)
    for row, own in ((0, lambs[lambs.Lamb == "Fern"]), (1, lambs)):
        assert rows.prediction[row] == pytest.approx(
            np.polyval(np.polyfit(own.Week, own.Weight, 1), 12), abs=0.6
        )
    widths = rows.prediction_upper - rows.prediction_lower
    assert widths[1] > 5 * widths[0]
    assert rows.Tag.tolist() == ["'=1+1", "B"]
    best, worse = json.loads(ranking.out)["models"]
    assert best["name"] == job
    assert worse["difference"] < -3 * worse["difference_se"]


def test_the_commands_need_no_server(hastings, here):  # noqa: F811
    Path("spec.json").write_text(json.dumps(COUNTS))
    Path("new.json").write_text('{"pond": ["Farm", "Moat"]}')
    saved = ("--out", "all.nc", "--include", "log_likelihood")
    found = json.loads(hastings("run", "spec.json", "--predict", "new.json", *saved, "--json").out)
    assert found["predictions"] == here.derive(predict={"pond": ["Farm", "Moat"]}).predictions()
    assert f"elpd {az.loo(az.from_netcdf('all.nc')).elpd_loo:.1f}," in hastings("loo", "spec.json").out
    assert "1,000 replicates from the posterior" in hastings("ppc", "spec.json").out


def test_workers_give_what_sample_gives(counts, here):
    request = {"derived": {"more": "observation[1] > observation[0]"}, "predict": {"pond": ["Farm", "Moat"]}}
    job, result = counts.derive(**request), here.derive(**request)
    np.testing.assert_array_equal(job.samples(), result.samples)
    np.testing.assert_array_equal(job.sample_stats()["lp"], here.log_density)
    assert (job.columns, job.state["notes"], job.state["parent"]) == (result.columns, result.notes, counts.id)
    assert job.state["passed"]
    assert job.predictions(0.5) == result.predictions(0.5)
    assert counts.summary(0.95) == here.summarise(0.95)
    assert counts.ppc() == here.ppc()
    assert counts.ppc(prior=True) == here.ppc(prior=True)
    assert counts.loo()["pareto_k"] == pytest.approx(here.loo()["pareto_k"])
    again = job.derive({"twice": "2 * observation[1] + 0 * a"})
    np.testing.assert_array_equal(again.samples(), 2 * job.samples(columns=["observation[1]"]))


def test_arviz_works_on_the_export(counts):
    assert counts.to_arviz().groups() == ["posterior", "sample_stats", "observed_data"]
    data, ours = counts.to_arviz(include=["log_likelihood,posterior_predictive"]), counts.loo()
    theirs = az.loo(data, pointwise=True)
    assert [ours["elpd"], ours["se"], ours["p"]] == pytest.approx([theirs.elpd_loo, theirs.se, theirs.p_loo])
    np.testing.assert_allclose(ours["pareto_k"], theirs.pareto_k, atol=1e-7)
    assert data.posterior.u.u_dim_0.values.tolist() == ["Farm", "Mill, upper"]
    assert data.observed_data.n.values.tolist() == COUNTS["target"]["data"]["n"]
    assert az.plot_ppc(data, num_pp_samples=3, backend_kwargs={"dpi": 20}).lines
    part = counts.to_arviz(
        include=["posterior_predictive"], chains=[5], offset=7, limit=2, columns=["u[Farm]"]
    )
    assert part.posterior_predictive.n.equals(data.posterior_predictive.n.sel(chain=[5], draw=[7, 8]))


def test_one_number_is_exported_as_an_array_of_one(client):
    job = client.run(
        WALK | {"target": {"model": "k ~ binomial(10, inv_logit(x))", "data": {"k": 7}}}, progress=False
    )
    data = job.to_arviz(include=["log_likelihood"])
    assert (data.observed_data.k.values.tolist(), data.log_likelihood.k.shape) == ([7], (3, 200, 1))


def test_helpers_are_unseen_follow_an_extension_and_go_with_their_parent(client, server):
    job = client.run(COUNTS | {"draws": 50}, progress=False)
    before, child = job.loo()["draws"], job.derive({"rate": "exp(a)"})
    assert (before, job.extend(25).loo()["draws"], child.refresh().state["draws_available"]) == (400, 600, 50)
    assert [each.id for each in client.jobs(parent=job.id)] == [child.id]
    problem(server.client.post(f"/v1/jobs/{child.id}/extend", json={"draws": 1}), 409)
    job.delete()
    assert child.to_arviz().posterior.rate.shape == (8, 50)
    problem(
        server.client.post(f"/v1/jobs/{child.id}/derive", json={"derived": {"b": "rate"}}),
        409,
        "parent_deleted",
    )


def test_what_cannot_be_computed_is_refused_with_the_cause(client, server, counts):
    http, gamma = server.client, run(server.client)
    running = submit(http, ENDLESS)["id"]
    problem(http.post(f"/v1/jobs/{running}/derive", json={"derived": {"b": "x"}}), 409, "not_ended")
    problem(http.get(f"/v1/jobs/{running}/loo"), 409, "not_ended")
    http.delete(f"/v1/jobs/{running}")
    assert gamma["offers"] == ["derive"]
    assert "no pointwise log likelihood" in refusal(http.get(f"/v1/jobs/{gamma['id']}/loo"))[1]
    derive = f"/v1/jobs/{counts.id}/derive"
    assert refusal(http.post(derive, json={"derived": {"b": "exp(c)"}}))[0] == ["derived", "b"]
    assert refusal(http.post(derive, json={"predict": {"dataset": "none"}}))[0] == ["predict", "dataset"]
    assert "or both" in refusal(http.post(derive, json={}))[1]
    assert refusal(http.get(f"/v1/jobs/{counts.id}/samples?include=log_likelihood"))[0] == [
        "query",
        "include",
    ]
    data = COUNTS["target"]["data"]
    other = COUNTS | {"target": COUNTS["target"] | {"data": data | {"n": data["n"][::-1]}}}
    with pytest.raises(ApiError, match="not fitted to the same observations") as caught:
        client.compare([counts, client.submit(other)])
    assert caught.value.code == "different_observations"


@pytest.fixture
def unmanned(redis_url):
    """Gives an API with no workers, in this process."""
    with ExitStack() as stack:

        def start(**settings):
            app = create_app(ServiceState(Settings(redis_url=redis_url, **settings)))
            return stack.enter_context(TestClient(app, "http://localhost"))

        yield start


def work(store):
    """In very short slices."""
    runner = Runner(store, store.tasks("here"), Settings(slice_seconds=1e-3))
    while store.health().queued_slices:
        runner.take_turn()


def test_a_job_of_format_1_serves_its_own_key_alone(unmanned, store):
    seen, http = stored_format.load(stored_format.SAMPLES / "1.jsonl", store.redis), unmanned()
    path, request = f"/v1/jobs/{seen['ended']}", {"derived": {"log_lik": "normal_logpdf([1, 2, 3], x, 5)"}}
    stranger = unmanned(api_keys="k" * 32)
    stranger.headers["Authorization"] = f"Bearer {'k' * 32}"
    for reply in (stranger.post(f"{path}/derive", json=request), stranger.get(f"{path}/loo")):
        problem(reply, 404)
    child = http.post(f"{path}/derive", json=request).headers["Location"]
    work(store)
    exact = stats.norm.logpdf([1, 2, 3], seen["samples"], 5)
    np.testing.assert_allclose(fetch(http, f"{child}/samples")["samples"], exact)
    assert http.get(f"{child}/loo").status_code == 202
    work(store)
    assert fetch(http, f"{child}/loo")["observations"] == 3


def test_a_failure_is_told_and_leaves_nothing_behind(unmanned, store):
    http = unmanned()
    path = f"/v1/jobs/{submit(http, WALK | {'derived': {'log_lik': 'log([9, 2] - x)'}})['id']}"
    work(store)
    used = fetch(http, "/v1/usage")["storage"]["own_bytes"]
    assert http.get(f"{path}/loo").status_code == 202
    work(store)
    problem(http.get(f"{path}/loo"), 409, "invalid_log_likelihood")
    assert fetch(http, "/v1/usage")["storage"]["own_bytes"] == used
    orphan = http.post(f"{path}/derive", json={"derived": {"y": "x"}}).headers["Location"]
    http.delete(path)
    work(store)
    assert fetch(http, orphan)["error"]["code"] == "parent_deleted"


def test_new_rows_with_dates_come_as_records_or_as_a_file_with_options_of_its_own(client, remote):  # noqa: F811
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=8), "y": [1, 3, 2, 5, 4, 7, 6, 9]})
    target = {"formula": "y ~ day", "dataset": client.upload(frame)["id"]}
    job = client.run(
        {"target": target, "seed": 1, "proposal": COUNTS["proposal"], "draws": 20}, progress=False
    )
    first = job.derive(predict=[{"day": pd.Timestamp("2024-02-01")}])
    table = first.predictions()
    assert (table["columns"][0], table["rows"][0][0]) == ("day", "2024-02-01")
    Path("new.csv").write_text("day\n01/02/2024\n")
    remote("derive", job.id, "--predict", "new.csv", "--dates", "dmy", "--predictions", "out.csv")
    assert pd.read_csv("out.csv")["prediction"][0] == pytest.approx(table["rows"][0][1])
