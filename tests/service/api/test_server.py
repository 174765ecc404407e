"""The API as a process: starting, stopping, and outliving Redis."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.service.api.calls import SLOW_POINTS, WALK, events, fetch, metric, problem, run, submit
from tests.support.servers import Process, RedisServer, environment_for, free_port
from tests.support.waiting import wait_for

COMMAND = [sys.executable, "-m", "hastings_service.server"]


class Api(Process):
    def __init__(self, folder, **settings):
        port = free_port()
        super().__init__(folder, COMMAND, environment_for({"port": port, **settings}))
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        self.client = self._cleanup.enter_context(client)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success


def test_it_refuses_to_listen_beyond_loopback_without_a_key(redis_url):
    environment = environment_for({"host": "0.0.0.0", "port": free_port(), "redis_url": redis_url})
    result = subprocess.run(COMMAND, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "HASTINGS_API_KEYS" in result.stderr
    assert "Traceback" not in result.stderr


def test_it_answers_503_while_redis_is_away_and_then_goes_on(tmp_path):
    with RedisServer(tmp_path / "redis") as redis, Api(tmp_path / "api", redis_url=redis.url) as api:
        client = api.client
        path = f"/v1/jobs/{submit(client)['id']}"
        problem(client.get("/readyz"), 503, "no_worker")
        with ThreadPoolExecutor(1) as thread:
            redis.kill()
            for reply in (client.get(path), client.post("/v1/jobs", json=WALK), client.get("/readyz")):
                problem(reply, 503, "store_unavailable")
                assert reply.headers["retry-after"] == "1"
            assert client.get("/healthz").status_code == 200
            assert "hastings_store_up 0.0" in client.get("/metrics").text

            redis.start()
            wait_for(lambda: client.get(path).is_success)
            with client.stream("GET", f"{path}/events") as reply:
                thread.submit(client.post, f"{path}/cancel")
                assert [job["status"] for _, job in events(reply)][-1] == "cancelled"


def test_stopping_answers_those_who_wait(tmp_path, redis_url):
    with Api(tmp_path, redis_url=redis_url) as api, ThreadPoolExecutor(2) as threads:
        client = api.client
        batch = client.post("/v1/batches", json={"spec": WALK, "variants": [{}]}).json()
        path = f"/v1/jobs/{batch['jobs'][0]}"
        waits = [
            threads.submit(fetch, client, each, wait=60) for each in (path, f"/v1/batches/{batch['id']}")
        ]
        with client.stream("GET", f"{path}/events") as reply:
            stream = events(reply)
            next(stream)
            wait_for(lambda: metric(client, "hastings_http_open_requests") == 4)
            api.process.terminate()
            assert list(stream) == []

        assert (waits[0].result()["status"], waits[1].result()["ended"]) == ("queued", False)
        assert api.process.wait(60) in (0, -signal.SIGTERM)
        assert {json.loads(line)["level"] for line in api.log.splitlines()} == {"info"}


def test_a_long_check_holds_up_neither_other_requests_nor_a_stop(tmp_path, redis_url):
    with Api(tmp_path, redis_url=redis_url, max_check_seconds=600) as api, ThreadPoolExecutor(1) as thread:
        thread.submit(api.client.post, "/v1/log-density", json=SLOW_POINTS)
        wait_for(lambda: metric(api.client, "hastings_http_open_requests") == 2)
        api.process.send_signal(signal.SIGINT)
        assert api.process.wait(60) == 0


def test_a_slow_check_and_a_high_rate_are_refused(tmp_path, redis_url):
    with Api(tmp_path, redis_url=redis_url, max_check_seconds=1, requests_per_second=1) as api:
        slow = api.client.post("/v1/log-density", json=SLOW_POINTS)
        problem(slow, 422, "check_too_slow")

        replies = (api.client.get("/v1/jobs") for _ in range(100))
        reply = next(reply for reply in replies if reply.is_error)
        problem(reply, 429, "rate_limited")
        assert reply.headers["retry-after"] == "1"
        assert api.client.get("/healthz").status_code == 200


def test_it_is_ready_with_workers(client):
    assert fetch(client, "/readyz") == {"status": "ok", "workers": 2}


def test_metrics_count_jobs_and_requests_by_route(client):
    accepted = 'hastings_http_requests_total{method="POST",route="/v1/jobs",status="202"}'
    before = [metric(client, name) for name in (accepted, "hastings_jobs_succeeded_total")]
    job = run(client)
    fetch(client, f"/v1/jobs/{job['id']}")
    client.get(f"/{job['id']}")

    assert [metric(client, name) - 1 for name in (accepted, "hastings_jobs_succeeded_total")] == before
    text = client.get("/metrics").text
    assert "hastings_workers" in {family.name for family in text_string_to_metric_families(text)}
    assert job["id"] not in text
