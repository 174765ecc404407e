"""Time small jobs and a batch through HTTP, on a private server with two workers.

python -m benchmarks.http_latency [--jobs 500] [--clients 8] [--variants 1000]

The client shares the machine with the service, so it is the standard library's, which costs least.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import orjson

from benchmarks.harness import settle
from hastings_worker import disk
from tests.support.servers import Server

SPEC = {
    "target": {"name": "gamma", "params": {"shape": 2.43, "scale": 1}},
    "proposal": {"kind": "gaussian", "scale": 10},
    "chains": 1,
    "draws": 5000,
}


def call(connection, path, body=None):
    connection.request("GET" if body is None else "POST", path, body and orjson.dumps(body))
    reply = connection.getresponse()
    document = orjson.loads(reply.read())
    if reply.status >= 400:
        raise RuntimeError(document)
    return document


def check_health(connection):
    call(connection, "/healthz")


def run_job(connection):
    job = call(connection, "/v1/jobs?wait=60", SPEC)
    [chain] = call(connection, f"/v1/jobs/{job['id']}/samples")["samples"]
    if len(chain) != SPEC["draws"]:
        raise RuntimeError(job)


def run_batch(connection, variants):
    """The seconds until it is accepted, and until every summary is in hand."""
    patches = [{"target": {"params": {"shape": 1.5 + number / 100}}} for number in range(variants)]
    began = time.perf_counter()
    path = "/v1/batches/" + call(connection, "/v1/batches", {"spec": SPEC, "variants": patches})["id"]
    accepted = time.perf_counter() - began
    while not call(connection, f"{path}?wait=60&limit=0")["ended"]:
        pass
    offset = 0
    while offset is not None:
        batch = call(connection, f"{path}?offset={offset}")
        offset = batch["next_offset"]
    if batch["counts"]["succeeded"] != variants:
        raise RuntimeError(batch["counts"])
    return accepted, time.perf_counter() - began


def times_of(action, connect, count):
    seconds = []
    with connect() as connection:
        for _ in range(count):
            began = time.perf_counter()
            action(connection)
            seconds.append(time.perf_counter() - began)
    return seconds


def jobs_per_second(connect, count, clients):
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        shares = threads.map(lambda _: times_of(run_job, connect, -(-count // clients)), range(clients))
        done = sum(map(len, shares))
    return done / (time.perf_counter() - began)


def sync_seconds(path):
    """Of the disk, for a short record at the end of a log."""
    seconds = []
    with path.open("ab", buffering=0) as log:
        for _ in range(100):
            log.write(bytes(4096))
            began = time.perf_counter()
            disk.sync(path)
            seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def report(connect, sync, jobs, clients, variants):
    # Both workers compile the kernel before anything is timed.
    jobs_per_second(connect, 2 * clients, clients)
    health = statistics.median(times_of(check_health, connect, jobs))
    alone = times_of(run_job, connect, jobs)
    median, p95 = statistics.median(alone), statistics.quantiles(alone, n=20)[-1]
    print(f"/healthz: {health * 1e3:.2f} ms")
    print(f"one job: {median * 1e3:.1f} ms ({median / health:.0f} x /healthz), p95 {p95 * 1e3:.1f} ms")
    print(f"less one sync of {sync * 1e3:.2f} ms: {(median - sync) / health:.0f} x /healthz, of 60 allowed")
    print(f"{clients} clients: {jobs_per_second(connect, jobs, clients):.0f} jobs a second")
    with connect() as connection:
        accepted, ended = run_batch(connection, variants)
    print(f"batch of {variants}: accepted in {accepted:.2f} s, summaries in hand after {ended:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--variants", type=int, default=1000)
    arguments = parser.parse_args()
    settle()
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as server:
        sync = sync_seconds(server.folder / "synced")
        report(lambda: closing(HTTPConnection("127.0.0.1", server.settings["port"])), sync, **vars(arguments))


if __name__ == "__main__":
    main()
