"""Real processes that are killed, paused and cut off."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest
from rq import Worker
from rq.serializers import JSONSerializer
from rq.suspension import resume, suspend

from hastings_worker.settings import Settings
from hastings_worker.store import Store
from tests.support.crowds import wait_together
from tests.support.faults import Witness, mixed_specs, storm
from tests.support.filling import survive_filling
from tests.support.jobs import endless, finish, get, submit, wait_until, walk
from tests.support.servers import RedisServer, Workers
from tests.support.waiting import wait_for


@pytest.fixture
def store_of():
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(closing(Store(Settings(redis_url=server.redis_url))))


def wait_until_held(store, client, job_id):
    """Until a worker has the job's one task."""
    wait_for(lambda: get(client, job_id)["status"] == "running" and store.health().queued_slices == 0)


def test_every_kind_of_fault_leaves_every_job_as_on_a_quiet_day(start_server):
    server = start_server(workers=2, lease_seconds=1, redis_bytes="64MiB")
    assert storm(server, mixed_specs(20, seed=1), None, seed=1).judge() == []


def test_a_slice_that_ends_three_workers_fails_its_job_alone(start_server, store_of):
    server = start_server(slice_seconds=600, lease_seconds=600)
    client, store = server.client, store_of(server)
    poison = submit(client, endless())
    for death in range(1, 4):
        wait_until_held(store, client, poison)
        if death == 3:
            bystander = submit(client, walk())
        os.kill(*server.children("worker"), signal.SIGKILL)
        wait_for(lambda death=death: store.metrics().counters["slices_recovered"] == death)
    error = finish(client, poison)["error"]
    assert error["code"] == "worker_crashed"
    assert "signal 9" in error["message"]
    assert finish(client, bystander)["status"] == "succeeded"
    assert any(event.get("job") == poison for event in server.events())


def test_cancelling_frees_a_worker_from_a_slice_that_never_ends(start_server, store_of):
    server = start_server(slice_seconds=3600, lease_seconds=1)
    stuck = submit(server.client, endless())
    wait_until_held(store_of(server), server.client, stuck)
    assert server.client.post(f"/v1/jobs/{stuck}/cancel").json()["status"] == "cancelled"
    assert finish(server.client, submit(server.client, walk()))["status"] == "succeeded"


def test_sigterm_hands_back_in_the_middle_of_a_slice(start_server, store_of, tmp_path):
    server = start_server(workers=0)
    store, job_id = store_of(server), submit(server.client, endless())
    with Workers(tmp_path, server.redis_url, slice_seconds=600, lease_seconds=600) as workers:
        wait_until_held(store, server.client, job_id)
        assert [
            worker.pid for worker in Worker.all(store.redis, serializer=JSONSerializer)
        ] == workers.children()
        assert workers.stop() == 0
    assert (store.health().workers, store.health().queued_slices) == (0, 1)
    assert store.metrics().counters["slices_recovered"] == 0
    assert get(server.client, job_id)["waiting"]["reason"] == "no_worker"


def test_the_sweeper_recovers_from_a_host_that_vanishes(start_server, store_of, tmp_path):
    server = start_server(workers=0)
    store, job_id = store_of(server), submit(server.client, endless())
    with Workers(tmp_path / "lost", server.redis_url, slice_seconds=600, lease_seconds=1) as lost:
        wait_until_held(store, server.client, job_id)
        lost.kill()
    with Workers(tmp_path / "other", server.redis_url, lease_seconds=1):
        wait_until(server.client, job_id, lambda job: job["draws_available"] > 0)
    assert store.metrics().counters["slices_recovered"] >= 1


def test_an_idle_worker_hands_back_a_task_whose_commit_was_undone(server, store_of):
    store = store_of(server)
    suspend(store.redis)
    job_id = submit(server.client, walk())
    # As a replica would have it, that got a worker's claim and not its commit.
    worker = {"name": store.workers()[0], "token": "forgotten", "lease_seconds": 600}
    assert store._connection.call("write", "claim", worker=worker)
    resume(store.redis)
    assert wait_until(server.client, job_id, lambda job: job["ended_at"])["status"] == "succeeded"


def test_everything_outlives_a_restart_of_redis(start_server, tmp_path):
    with RedisServer(tmp_path) as redis:
        server = start_server(redis_url=redis.url)
        children, witness = server.children(), Witness(server.client)
        job_id = witness.submit(walk(draws=1000, thin=30_000))
        wait_until(server.client, job_id, lambda job: job["draws_available"] > 0)
        witness.peek(job_id)
        redis.kill()
        assert server.client.get(f"/v1/jobs/{job_id}").status_code == 503
        assert server.client.post("/v1/jobs", json=walk()).status_code == 503
        redis.start()
        assert witness.judge() == []
        assert server.children() == children
        server.stop()


def test_a_full_redis_refuses_clearly_and_recovers(start_server, store_of):
    server = start_server()
    redis = store_of(server).redis

    @contextmanager
    def filled():
        redis.config_set("maxmemory", 1)
        yield
        redis.config_set("maxmemory", "1gb")

    survive_filling(server.client, filled(), "memory")


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_refuses_clearly_and_recovers(start_server, tmp_path):
    # With the signal ignored, a write past the limit fails as it does on a full disk.
    with RedisServer(tmp_path, prefix=["sh", "-c", "trap '' XFSZ; exec \"$@\"", "sh"]) as redis:
        server, process = start_server(redis_url=redis.url), psutil.Process(redis.process.pid)

        @contextmanager
        def filled():
            limits = process.rlimit(psutil.RLIMIT_FSIZE)
            process.rlimit(psutil.RLIMIT_FSIZE, (1, limits[1]))
            yield
            process.rlimit(psutil.RLIMIT_FSIZE, limits)

        survive_filling(server.client, filled(), "disk")
        server.stop()


def test_a_partition_heals(request):
    can_isolate = subprocess.run(
        "unshare --map-root-user --net --mount ip link", shell=True, capture_output=True
    )
    if can_isolate.returncode != 0:
        pytest.skip("needs network namespaces")
    command = [sys.executable, "-m", "benchmarks.partition", "--jobs=5", "--partitions=1", "--weight=5"]
    subprocess.run(command, cwd=request.config.rootpath, check=True, timeout=600)


def test_a_small_job_passes_long_ones_that_fill_every_worker(server):
    long_ones = [submit(server.client, endless(chains=64, draws=1000)) for _ in range(3)]
    assert finish(server.client, submit(server.client, walk()))["status"] == "succeeded"
    for job_id in long_ones:
        assert not get(server.client, job_id)["ended_at"]
        server.client.delete(f"/v1/jobs/{job_id}").raise_for_status()


def test_500_clients_wait_at_once(start_server):
    assert wait_together(start_server(workers=0), 500) == ["cancelled"] * 500
