"""The OpenAPI document is true: its examples run, and generated requests find no fault."""

import re

import pytest

from benchmarks.http_fuzz import faults_from_mutations, fuzz
from tests.service.api.calls import fetch, run


@pytest.fixture(scope="module")
def document(server):
    return fetch(server.client, "/openapi.json")


def examples(document, path):
    content = document["paths"][path]["post"]["requestBody"]["content"]
    values = [example["value"] for example in content["application/json"]["examples"].values()]
    assert values
    return values


def test_every_example_runs(client, document):
    job, *_ = (run(client, spec) for spec in examples(document, "/v1/jobs"))
    for body in examples(document, "/v1/jobs/{job_id}/extend"):
        assert client.post(f"/v1/jobs/{job['id']}/extend?wait=60", json=body).json()["status"] == "succeeded"
    for body in examples(document, "/v1/batches"):
        batch = fetch(client, client.post("/v1/batches", json=body).headers["location"], wait=60)
        assert batch["counts"]["succeeded"] == len(body["variants"])
    for body in examples(document, "/v1/describe"):
        described, job = (client.post(path, json=body).json() for path in ("/v1/describe", "/v1/jobs"))
        assert described == {"columns": job["columns"], "settings": job["settings"]["target"]}
    for body in examples(document, "/v1/log-density"):
        assert len(client.post("/v1/log-density", json=body).json()["log_density"]) == len(body["points"])
    table = document["paths"]["/v1/datasets"]["post"]["requestBody"]["content"]["text/csv"]["example"]
    assert client.post("/v1/datasets", content=table).json()["rows"] == 3


@pytest.mark.parametrize("kind", ["targets", "proposals"])
def test_every_catalogue_entry_has_a_spec_that_is_accepted(idle, kind):
    specs = [entry["spec"] for entry in fetch(idle.client, f"/v1/{kind}")[kind]]
    reply = idle.client.post("/v1/batches", json={"spec": {}, "variants": specs})
    assert reply.status_code == 202, reply.text
    idle.client.delete(reply.headers["location"])


def test_every_reference_resolves(client, document):
    names = set(re.findall(r'"#/components/schemas/([^"]+)"', client.get("/openapi.json").text))
    assert names == set(document["components"]["schemas"])


def test_mutated_specs_get_a_job_or_a_refusal(idle):
    assert list(faults_from_mutations(idle.client, count=300, seed=1)) == []


def test_generated_requests_find_no_server_error_and_no_mismatch(tmp_path):
    result = fuzz(tmp_path, examples=5, seed=1)
    assert result.returncode == 0, result.stdout + result.stderr
