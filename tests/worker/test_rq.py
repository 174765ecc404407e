"""RQ's own tools, on Hastings's queue."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest
from rq import Callback, Queue, SimpleWorker, Worker
from rq.serializers import JSONSerializer

from hastings_worker.store import slices
from hastings_worker.store.slices import QUEUE, SliceJob
from tests.support.faults import Witness
from tests.support.jobs import endless, finish, get, submit, walk
from tests.support.servers import Process, environment_for, free_port
from tests.support.waiting import wait_for
from tests.worker import records

RQ = [sys.executable, "-m", "rq.cli"]


def rq(command, url):
    return subprocess.run([*RQ, command, "--url", url], capture_output=True, text=True, check=True).stdout


def from_manual(request, command, url):
    """The options that the manual gives it."""
    manual = (request.config.rootpath / "docs" / "deployment.md").read_text()
    return re.search(rf"{command} ([^`\n]*URL[^`\n]*)", manual)[1].replace("URL", url).split()


@pytest.fixture
def dashboard(request, redis_url, tmp_path):
    port, options = free_port(), from_manual(request, "rq-dashboard", redis_url)

    def read(page):
        with suppress(httpx.ConnectError):
            reply = httpx.get(f"http://127.0.0.1:{port}/0/data/{page}.json", trust_env=False, timeout=60)
            return reply.raise_for_status().json()[page]

    with Process(tmp_path, [sys.executable, "-m", "rq_dashboard", "--port", str(port), *options]):
        yield lambda page: wait_for(lambda: read(page))


def test_rqs_tools_show_and_suspend_the_work(dashboard, start_server, store, redis_url):
    server = start_server(redis_url=redis_url, slice_seconds=600, lease_seconds=600)
    client, queue = server.client, Queue(QUEUE, store.redis)

    def states():
        return [worker.get_state() for worker in Worker.all(store.redis)]

    wait_for(lambda: states() == ["idle"])
    rq("suspend", redis_url)
    small = submit(client, walk())
    wait_for(lambda: states() == ["suspended"])
    assert (get(client, small)["status"], queue.count) == ("queued", 1)
    rq("resume", redis_url)
    assert finish(client, small)["status"] == "succeeded"

    long = submit(client, endless())
    wait_for(lambda: get(client, long)["status"] == "running")
    shown = rq("info", redis_url)
    assert re.search(r"hastings .* 0, 1 executing, [1-9] finished, 0 failed", shown)
    assert re.search(r"busy\S* hastings\. jobs: [1-9] finished", shown)
    [counts], [worker] = dashboard("queues"), dashboard("workers")
    assert (counts["name"], counts["started_job_registry_count"], worker["state"]) == (QUEUE, 1, "busy")

    rq("suspend", redis_url)
    os.kill(*server.children("worker"), signal.SIGKILL)
    wait_for(lambda: states() == ["suspended"])
    assert (queue.count, queue.started_job_registry.count) == (1, 0)
    server.stop()
    assert states() == []


@pytest.mark.parametrize("plain", [False, True])
def test_a_stock_worker_runs_slices(start_server, store, redis_url, tmp_path, request, plain):
    options = from_manual(request, "rq worker", redis_url)
    if plain:
        options = [QUEUE, "--url", redis_url, "--serializer", "json"]
    with Process(tmp_path, [*RQ, "worker", *options], environment_for({})) as worker:
        server = start_server(redis_url=redis_url, workers=0)
        if not plain:
            wait_for(lambda: server.client.get("/readyz").is_success)
        witness = Witness(server.client)
        witness.submit(walk())
        assert witness.judge() == []
        server.stop()
        if plain:
            # A fork that outlived it would write to the next test's Redis.
            worker.process.send_signal(signal.SIGSTOP)
            for fork in psutil.Process(worker.process.pid).children():
                fork.kill()
            worker.kill()
        else:
            assert (worker.stop(), store.health().workers) == (0, 0)


def test_a_worker_runs_nothing_but_slices(store, tmp_path):
    queue, made = Queue(QUEUE, store.redis, serializer=JSONSerializer), str(tmp_path / "made")
    Queue(QUEUE, store.redis).enqueue("os.mkdir", made)
    queue.enqueue("os.mkdir", made)
    queue.enqueue("hastings_worker.slices.run_slice", on_success=Callback("builtins.print"))
    worker = SimpleWorker([QUEUE], connection=store.redis, job_class=SliceJob, serializer=JSONSerializer)
    assert worker.dequeue_job_and_maintain_ttl(None) is None
    records.submit(store)
    assert worker.dequeue_job_and_maintain_ttl(None)[0].description == "slice"


def test_the_queue_has_a_job_for_each_waiting_task(store):
    queue = Queue(QUEUE, store.redis)
    first, second = records.submit(store, shards=(2, 2, 2)), records.submit(store)
    assert queue.count == 4
    store.jobs.cancel(records.OWNER, second)
    assert queue.count == 3
    queue.empty()
    store.sweep()
    assert queue.count == 3
    store.jobs.delete(records.OWNER, first)
    assert (queue.count, store.redis.keys("rq:job:*")) == (0, [])

    store.batches.submit(records.OWNER, [records.new_job(shards=(2,) * 64) for _ in range(20)])
    assert queue.count == slices.LONGEST_QUEUE
    queue.pop_job_id()
    store.tasks("worker").claim()
    assert queue.count == slices.LONGEST_QUEUE
