"""The API's peak memory for small but greedy requests, and a worker's after many jobs on one large table.

python -m benchmarks.memory [--jobs 50] [--megabytes 150] [--alone] [--rows NAME ...]

One API serves them all, the greedy ones last. With --alone those meet an API that has no worker. Linux only.
"""

import io
import json
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

from benchmarks.greedy import NORMAL, requests
from benchmarks.harness import chosen, number, options, print_header, print_row
from tests.support.jobs import finish, submit, wait_until
from tests.support.servers import Server, Workers

COLUMNS = 20
WIDE = {"target": NORMAL, "derived": {"a": "x * arange(99000)"}, "draws": 20}


def measured(server, name, request):
    """Prints the API's peak during a request, and gives the reply."""
    api = psutil.Process(*server.children("api"))
    folder = Path(f"/proc/{api.pid}")
    (folder / "clear_refs").write_text("5")
    began, reply = time.monotonic(), request()
    seconds, peak = time.monotonic() - began, re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
    time.sleep(0.7)
    outcome = reply.json()["code"] if reply.is_error else reply.status_code
    print_row(name, outcome, number(seconds), int(peak[1]) >> 10, api.memory_info().rss >> 20)
    return reply


def drained(client, path, **params):
    with client.stream("GET", path, params=params) as reply:
        for _ in reply.iter_raw():
            pass
    return reply.raise_for_status()


def greedy_requests(server, arguments):
    client, listed = server.client, requests()
    for name in chosen(listed, arguments):
        path, body = listed[name][0], json.dumps(listed[name][1])
        assert len(body) < 1_000_000
        reply = measured(server, name, lambda path=path, body=body: client.post(path, content=body))
        if reply.status_code == 202:
            client.delete(reply.headers["location"]).raise_for_status()


def wide_downloads(server, arguments):
    client = server.client
    names = chosen([f"99,001 columns as {kind}" for kind in ("parquet", "csv", "npy", "netcdf")], arguments)
    if names:
        path = f"/v1/jobs/{finish(client, submit(client, WIDE))['id']}"
        for name in names:
            kind = name.split()[-1]
            measured(server, name, lambda kind=kind: drained(client, f"{path}/samples", format=kind))
        measured(server, "their summary", lambda: drained(client, f"{path}/summary"))


def upload(client, megabytes):
    rng, rows, file = np.random.default_rng(0), (megabytes << 20) // (8 * COLUMNS), io.BytesIO()
    columns = {f"x{n}": rng.normal(size=rows) for n in range(COLUMNS - 1)}
    columns["y"] = (rng.random(rows) < 1 / (1 + np.exp(-columns["x0"]))).astype(float)
    pyarrow.parquet.write_table(pa.table(columns), file, compression="none", use_dictionary=False)
    return client.post("/v1/datasets", content=file.getvalue()).raise_for_status().json()["id"]


def jobs_on_a_table(server, worker, dataset, count):
    """Each job has a model of its own, and is deleted once it runs. Gives the worker's size after each."""
    client, sizes = server.client, []
    predictor = " + ".join(f"b[{n}] * x{n}" for n in range(COLUMNS - 1))
    for job in range(count):
        model = f"b ~ normal(0, {job + 1}); y ~ bernoulli(logit={predictor})"
        target = {"dataset": dataset, "variables": [{"name": "b", "shape": [COLUMNS - 1]}], "model": model}
        body = {
            "target": target,
            "proposal": {"kind": "gaussian", "scale": 1e-3},
            "draws": 10_000,
            "burn_in": 0,
        }
        if job:
            job_id = submit(client, body)
        else:
            reply = measured(
                server, "a regression on it", lambda body=body: client.post("/v1/jobs", json=body)
            )
            job_id = reply.json()["id"]
        wait_until(client, job_id, lambda job: job["draws_available"] > 0)
        sizes.append(worker.memory_info().rss >> 20)
        client.delete(f"/v1/jobs/{job_id}").raise_for_status()
    return sizes


def on_a_table(server, worker, arguments):
    """Gives the worker's size in each job, and then when it is idle."""
    dataset = upload(server.client, arguments.megabytes)
    time.sleep(1)
    for _ in range(2):
        rows = f"/v1/datasets/{dataset}/rows?limit=5"
        measured(server, "five rows of a large table", lambda rows=rows: server.client.get(rows))
    sizes = jobs_on_a_table(server, worker, dataset, arguments.jobs)
    time.sleep(3)
    return [*sizes, worker.memory_info().rss >> 20]


def main():
    parser = options(__doc__)
    parser.add_argument("--jobs", type=int, default=50)
    parser.add_argument("--megabytes", type=int, default=150)
    parser.add_argument("--alone", action="store_true")
    arguments, sizes = parser.parse_args(), []
    print_header("The API", "Request", "Reply", "Seconds", "Peak, MiB", "Afterwards")
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=0, max_check_seconds=10) as server:
        if arguments.alone:
            return greedy_requests(server, arguments)
        with Workers(Path(folder, "workers"), server.redis_url, data_dir=server.data_dir) as workers:
            wide_downloads(server, arguments)
            if arguments.jobs:
                sizes = on_a_table(server, psutil.Process(*workers.children()), arguments)
            greedy_requests(server, arguments)
    if sizes:
        print_header("The worker, in MiB", "In the first job", "At most", "In the last", "Idle")
        print_row(sizes[0], max(sizes), *sizes[-2:])
    return None


if __name__ == "__main__":
    main()
