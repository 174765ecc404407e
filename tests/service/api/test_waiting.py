import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import redis

from tests.service.api.calls import WALK, events, fetch, metric, run, submit
from tests.support.waiting import wait_for


def test_events_follow_a_job_to_its_end(client, endless):
    seen = []
    with client.stream("GET", f"{endless}/events") as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        for name, job in events(reply):
            assert name == "job"
            seen.append(job)
            if job["draws_available"] > seen[0]["draws_available"]:
                client.post(f"{endless}/cancel")
    assert len(seen) >= 3
    assert (seen[-1]["status"], seen[-1]) == ("cancelled", fetch(client, endless))


def test_an_ended_job_has_one_event(client):
    job = run(client, WALK | {"labels": {"note": "two\n\nevent: lines\u2028"}})
    lines = client.get(f"/v1/jobs/{job['id']}/events").content.split(b"\n")
    assert (lines[0], lines[2:]) == (b"event: job", [b"", b""])


def test_deleting_a_job_ends_its_events_with_a_problem(idle):
    path = f"/v1/jobs/{submit(idle.client)['id']}"
    with idle.client.stream("GET", f"{path}/events") as reply:
        stream = events(reply)
        next(stream)
        idle.client.delete(path)
        assert [(name, data["status"]) for name, data in stream if name != "job"] == [("problem", 404)]


def test_500_clients_wait_on_one_subscription(idle):
    ids = [submit(idle.client)["id"] for _ in range(10)]
    address = httpx.URL(idle.url)

    async def wait(job_id):
        reader, writer = await asyncio.open_connection(address.host, address.port)
        writer.write(f"GET /v1/jobs/{job_id}?wait=60 HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        reply = await reader.read()
        writer.close()
        return reply

    async def wait_all():
        return await asyncio.gather(*map(wait, ids * 50))

    with ThreadPoolExecutor(1) as thread, redis.Redis.from_url(idle.redis_url) as connection:
        replies = thread.submit(asyncio.run, wait_all())
        wait_for(lambda: metric(idle.client, "hastings_http_open_requests") > 500)
        assert len(connection.client_list("pubsub")) == 1
        assert len(connection.client_list()) < 100
        for job_id in ids:
            idle.client.post(f"/v1/jobs/{job_id}/cancel")
        assert all(b" 200 OK" in reply and b'"status":"cancelled"' in reply for reply in replies.result())
