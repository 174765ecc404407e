import pytest

import hastings_sampler
from tests.service.api.calls import WALK, fetch, problem, refusal


def test_each_variant_is_the_job_that_its_patch_makes(client):
    variants = [{"proposal": {"scale": 0.5}}, {"target": {"params": {"scale": None, "rate": 2}}}, {}]
    reply = client.post("/v1/batches", json={"spec": WALK, "variants": variants})
    batch = fetch(client, reply.headers["location"], wait=60)

    assert (reply.status_code, batch["ended"], batch["counts"]["succeeded"]) == (202, True, 3)
    assert [job["id"] for job in batch["jobs"]] == reply.json()["jobs"]
    specs = [
        WALK | {"proposal": {"kind": "gaussian", "scale": 0.5}},
        WALK | {"target": {"name": "gamma", "params": {"shape": 2.43, "rate": 2}}},
        WALK,
    ]
    for job, spec in zip(batch["jobs"], specs, strict=True):
        assert fetch(client, f"/v1/jobs/{job['id']}", include="spec")["spec"] == spec
        mean = hastings_sampler.sample(spec).samples.mean()
        assert job["summary"]["columns"]["x"]["mean"] == pytest.approx(mean)


def test_one_bad_variant_is_named_and_refuses_them_all(idle, label):
    body = {"spec": WALK | {"labels": {"test": label}}, "variants": [{}, {"chains": 0}]}
    assert refusal(idle.client.post("/v1/batches", json=body))[0] == ["variants", 1, "chains"]
    assert fetch(idle.client, "/v1/jobs", label=f"test:{label}")["jobs"] == []


def test_a_batch_is_retried_paged_cancelled_and_deleted(idle, label):
    client, body = idle.client, {"spec": WALK, "variants": [{"seed": seed} for seed in range(5)]}
    batch, again = (
        client.post("/v1/batches", json=body, headers={"Idempotency-Key": label}).json() for _ in "12"
    )
    path = f"/v1/batches/{batch['id']}"
    assert again == batch

    pages = [fetch(client, path, offset=offset, limit=3, wait=0.05) for offset in (0, 3)]
    assert [(page["next_offset"], page["ended"]) for page in pages] == [(3, False), (None, False)]
    assert [job["id"] for page in pages for job in page["jobs"]] == batch["jobs"]
    assert len(fetch(client, "/v1/jobs", batch=batch["id"])["jobs"]) == 5

    assert client.post(f"{path}/cancel").json()["counts"]["cancelled"] == 5
    problem(client.delete(path, params={"status": "failed"}), 422)
    assert client.delete(path).status_code == 204
    problem(client.get(path), 404)
    problem(client.get(f"/v1/jobs/{batch['jobs'][0]}"), 404)
