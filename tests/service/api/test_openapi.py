"""The OpenAPI document is true: its examples run, and generated requests find no fault."""

import importlib
import io
import json
import re
import subprocess
import sys

import pytest
from openapi_spec_validator import validate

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
    [table] = document["paths"]["/v1/datasets"]["post"]["requestBody"]["content"].values()
    assert client.post("/v1/datasets", content=table["example"]).json()["rows"] == 3


@pytest.mark.parametrize("kind", ["targets", "proposals"])
def test_every_catalogue_entry_has_a_spec_that_is_accepted(idle, kind):
    specs = [entry["spec"] for entry in fetch(idle.client, f"/v1/{kind}")[kind]]
    reply = idle.client.post("/v1/batches", json={"spec": {}, "variants": specs})
    assert reply.status_code == 202, reply.text
    idle.client.delete(reply.headers["location"])


def test_every_reference_resolves(client, document):
    names = set(re.findall(r'"#/components/schemas/([^"]+)"', client.get("/openapi.json").text))
    assert names == set(document["components"]["schemas"])


def test_it_is_valid_and_every_array_has_items(document):
    validate(document)
    nodes = []
    json.loads(json.dumps(document), object_hook=lambda node: nodes.append(node) or node)
    assert [node for node in nodes if isinstance(node.get("type"), list)] == []
    assert [node for node in nodes if node.get("type") == "array" and "items" not in node] == []


def test_a_generated_client_runs_the_readmes_job(server, tmp_path, monkeypatch, request):
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    command = "openapi_python_client generate --meta none --config config.json --output-path generated"
    words = [
        sys.executable,
        "-m",
        *command.split(),
        "--fail-on-warning",
        "--url",
        f"{server.url}/openapi.json",
    ]
    subprocess.run(words, cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    generated, models, types = map(
        importlib.import_module, ("generated", "generated.models", "generated.types")
    )

    def call(operation, *path, **options):
        return importlib.import_module(f"generated.api.{operation}").sync(*path, client=client, **options)

    spec = json.loads(re.search(r"-d '(.+?)'", (request.config.rootpath / "README.md").read_text(), re.S)[1])
    with generated.Client(server.url, raise_on_unexpected_status=True, timeout=120) as client:
        job = call("jobs.submit_job", body=models.JobSpec.from_dict(spec | {"seed": 1}), wait=60)
        assert (job.status, job.passed, job.columns) == ("succeeded", True, ["mu", "sigma"])
        assert call("jobs.get_summary", job.id).columns["mu"].mean == pytest.approx(4.94, abs=0.1)
        page = call("jobs.get_samples", job.id, limit=2, columns=["mu"])
        direct = fetch(server.client, f"/v1/jobs/{job.id}/samples", limit=2, columns="mu")
        assert page.samples == direct["samples"]
        assert call("datasets.upload_dataset", body=types.File(io.BytesIO(b"y\n1\n2\n"))).rows == 2
        refused = call("jobs.submit_job", body=models.JobSpec(target=models.TargetSpec(name="none")))
        assert refused.errors[0].loc == ["target", "name"]


def test_mutated_specs_get_a_job_or_a_refusal(idle):
    assert list(faults_from_mutations(idle.client, count=300, seed=1)) == []


def test_generated_requests_find_no_server_error_and_no_mismatch(tmp_path):
    result = fuzz(tmp_path, examples=5, seed=1)
    assert result.returncode == 0, result.stdout + result.stderr
