"""Quotas, expiry, replaced keys and backups, through HTTP, the client and the command line."""

import json

import numpy as np
import pytest
import redis

from hastings_sampler import sample
from hastings_service.cli import main
from hastings_service.client import ApiError, Client
from tests.support.jobs import walk
from tests.support.servers import Server
from tests.support.waiting import wait_for

KEYS = "first quota=300MB,second owner=ada quota=1MB"
TABLE = b"y\n1.5\n2.5\n"
# 160 MB of draws, for a Redis of 16 MiB.
LARGE = walk(chains=16, draws=625_000)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("shared"), api_keys=KEYS, redis_bytes="16MiB", expire_after=9000
    ) as server:
        yield server


@pytest.fixture
def client(shared):
    with Client(shared.url, "first") as client:
        yield client


@pytest.fixture
def hastings(shared, monkeypatch, capsys):
    monkeypatch.setenv("HASTINGS_API_KEY", "first")
    monkeypatch.setenv("HASTINGS_API_KEYS", KEYS)
    monkeypatch.setenv("HASTINGS_URL", shared.url)

    def run(*words):
        status, printed = main(list(map(str, words))), capsys.readouterr()
        return printed.out.strip() if status == 0 else f"{status}: {printed.err}"

    return run


def test_a_key_is_told_its_quota_and_held_to_it(shared, hastings):
    with Client(shared.url, "second") as client:
        usage = client.usage()
        assert (usage["owner"], usage["storage"]["quota_bytes"]) == ("ada", 1_000_000)
        with pytest.raises(ApiError, match=r"of the 976\.6 KiB that you may use") as refusal:
            client.submit(walk(draws=20_000))
    assert refusal.value.status == 507
    assert "quota      286.1 MiB" in hastings("usage")


def test_expiry_is_set_at_the_start_or_later(client, hastings):
    assert client.submit(walk()).state["expire_after"] == 9000
    batch = client.submit_batch(walk(), [{}], expire_after=50)
    assert next(client.jobs(batch=batch.id)).state["expire_after"] == 50
    job = client.run(walk(), progress=False, expire_after="never")
    dataset = client.upload(TABLE, expire_after="never")
    assert (job.state["expires_at"], dataset["expires_at"]) == (None, None)
    assert job.expire(60).state["expires_at"] > job.state["ended_at"]
    assert hastings("expire", job.id, "never") == f"{job.id} is kept"
    assert "expires at" in hastings("expire", dataset["id"], 0.01)
    wait_for(lambda: client.datasets() == [])
    assert hastings("expire", dataset["id"], 5) == "2: hastings: There is no such job.\n"
    for wrong in ("0", "-1", "nan", "inf", "soon"):
        assert hastings("expire", job.id, wrong).startswith("2: ")


def test_a_job_larger_than_redis_outlasts_a_backup_and_a_new_key(shared, client, hastings, tmp_path):
    job = client.run(LARGE, progress=False)
    dataset, expected = client.upload(TABLE), sample(LARGE, cores=1).samples
    assert job.state["passed"]
    assert np.array_equal(job.samples(), expected)
    assert client.usage()["storage"]["archived_bytes"] > 140e6

    with redis.Redis.from_url(shared.redis_url) as private:
        private.config_set("repl-diskless-sync-delay", 0)
    assert hastings("backup", tmp_path / "backup", "--data-dir", shared.data_dir) == ""
    assert "is not empty" in hastings("backup", tmp_path / "backup", "--data-dir", shared.data_dir)
    job.delete()
    wait_for(lambda: not list(shared.data_dir.glob(f"archive/{job.id}*")))

    owner = json.loads(hastings("usage", "--json"))["owner"]
    assert owner in hastings("keys")
    keys = hastings("keys", "--replace", owner)
    with (
        Server(tmp_path, data_dir=tmp_path / "backup", api_keys=keys, workers=0) as restored,
        Client(restored.url, keys.split(",")[-1].split()[0]) as successor,
    ):
        assert np.array_equal(successor.job(job.id).samples(), expected)
        assert successor.dataset(dataset["id"]) == dataset
        assert successor.usage()["storage"]["quota_bytes"] == 300e6
        assert restored.client.get("/v1/jobs", headers={"Authorization": "Bearer first"}).status_code == 401
        successor.job(job.id).delete()
        wait_for(lambda: not list(restored.data_dir.glob(f"archive/{job.id}*")))
