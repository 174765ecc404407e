"""Log densities, and the datasets that targets use."""

import numpy as np
import pytest
from scipy import stats

from tests.service.api.calls import WALK, fetch, problem, refusal, run


def log_density(client, target, points):
    return client.post("/v1/log-density", json={"target": target, "points": points})


def test_log_densities_agree_with_scipy_and_zero_density_is_null(client):
    reply = log_density(client, WALK["target"], [[0.5], [4], [-1]]).json()
    assert reply["columns"] == ["x"]
    assert reply["log_density"][:2] == pytest.approx(stats.gamma(2.43).logpdf([0.5, 4]))
    assert reply["log_density"][2] is None


@pytest.mark.parametrize(
    ("points", "loc"),
    [([[1], [1, 2]], ["points", 1]), ([1], ["points", 0]), ([["1"]], ["points", 0, 0])],
)
def test_a_bad_point_is_named(client, points, loc):
    assert refusal(log_density(client, WALK["target"], points))[0] == loc


def test_a_stan_program_gives_its_columns_and_its_density_without_jacobians(client):
    target = {"stan": "parameters { vector<lower=0>[2] x; } model { x ~ exponential(2); }"}
    assert log_density(client, target, []).json() == {"columns": ["x[1]", "x[2]"], "log_density": []}
    low, high = log_density(client, target, [[1, 3], [1, 1]]).json()["log_density"]
    assert high - low == pytest.approx(4)


def test_a_bad_target_is_named(client):
    assert refusal(log_density(client, {"name": "gama"}, [[1]]))[0][0] == "target"
    missing = {"dataset": "none", "model": "y ~ normal(x, 1)"}
    assert refusal(log_density(client, missing, [[1]]))[0] == ["target", "dataset"]


def test_a_dataset_is_used_by_a_target_and_kept_while_a_job_needs_it(client):
    reply = client.post("/v1/datasets?name=heights.csv", content="y;group\r\n1,5;a\r\n2,25;b\r\n")
    dataset, path = reply.json(), reply.headers["location"]
    assert (reply.status_code, dataset["name"], dataset["rows"]) == (201, "heights.csv", 2)
    assert [column["name"] for column in dataset["columns"]] == ["y", "group"]
    assert fetch(client, path) == dataset
    assert dataset in fetch(client, "/v1/datasets")["datasets"]

    target = {"dataset": dataset["id"], "model": "y ~ normal(x, 1)"}
    values = log_density(client, target, [[0], [1]]).json()["log_density"]
    assert values == pytest.approx(stats.norm.logpdf(np.array([[1.5], [2.25]]), [0, 1]).sum(axis=0))

    job = run(client, WALK | {"target": target})
    problem(client.delete(path), 409)
    client.delete(f"/v1/jobs/{job['id']}")
    assert client.delete(path).status_code == 204
    problem(client.get(path), 404)


@pytest.mark.parametrize("body", [b"", b"PAR1 cut short", bytes(range(256))])
def test_a_file_that_is_not_a_table_is_refused(client, body):
    problem(client.post("/v1/datasets", content=body), 422, "invalid_table")
