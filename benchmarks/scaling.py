"""More workers, small jobs beside long ones, many waiting clients, and memory over many jobs.

python -m benchmarks.scaling [speedup] [small] [fairness] [recovery] [waiting] [memory] [--scale 1]
"""

import argparse
import statistics
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from time import sleep

import psutil

from benchmarks.harness import median_time, timed
from benchmarks.storage import REPEATS, compute_bound_spec
from tests.support.crowds import wait_together
from tests.support.jobs import endless, finish, get, submit, wait_until, walk
from tests.support.servers import Server


@contextmanager
def serving(workers):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, workers=workers, requests_per_second=0) as server,
    ):
        yield server


def run_small_job(client):
    job = client.post("/v1/jobs?wait=60", json=walk(chains=1, draws=5000)).raise_for_status().json()
    assert client.get(f"/v1/jobs/{job['id']}/samples").json()["complete"]


def speedup(scale):
    spec, seconds = compute_bound_spec(64, 10 * scale), {}
    for workers in (1, 2):
        with serving(workers) as server:
            seconds[workers] = median_time(
                lambda: finish(server.client, submit(server.client, spec)), REPEATS
            )
    print(f"one worker {seconds[1]:.2f} s, two {seconds[2]:.2f} s: {seconds[1] / seconds[2]:.2f}x")


def small(scale):
    count = int(1000 * scale)
    with serving(2) as server, ThreadPoolExecutor(4) as pool:
        client = server.client
        bare = median_time(lambda: client.get("/healthz"), count)
        each = median_time(lambda: run_small_job(client), count)
        together = timed(lambda: list(pool.map(run_small_job, [client] * count)))[0]
    print(f"a small job, read back: {each * 1000:.1f} ms, or {each / bare:.0f} health checks")
    print(f"small jobs from four clients: {count / together:.0f} a second")


def fairness(scale):
    with serving(2) as server:
        for job_id in [submit(server.client, endless(chains=64, draws=10_000)) for _ in range(4)]:
            wait_until(server.client, job_id, lambda job: job["status"] == "running")
        seconds = [timed(run_small_job, server.client)[0] for _ in range(int(200 * scale))]
    print(
        f"a small job while long ones fill every worker: p95 {statistics.quantiles(seconds, n=20)[-1]:.3f} s"
    )


def recovery(scale):
    """The worker is paused, so that its supervisor sees nothing wrong and only its lease can tell."""
    with serving(2) as server:
        job_id = submit(server.client, endless())
        wait_until(server.client, job_id, lambda job: job["draws_available"])
        workers = [psutil.Process(pid) for pid in server.children("worker")]
        seconds = []
        while len(seconds) < max(4 * scale, 1):
            busy = max(workers, key=lambda worker: worker.cpu_percent(0.02))
            busy.suspend()
            sleep(0.5)
            stopped = get(server.client, job_id)["draws_available"]
            sleep(1)
            # The job passes from worker to worker, so the other may have had it.
            if get(server.client, job_id)["draws_available"] == stopped:
                going = partial(
                    wait_until, server.client, job_id, lambda job, n=stopped: job["draws_available"] > n
                )
                seconds.append(1.5 + timed(going)[0])
            busy.resume()
    print(f"from a worker's falling silent to its job's next draw: {max(seconds):.1f} s at most")


def waiting(scale):
    with serving(2) as server:
        statuses = wait_together(server, int(500 * scale))
    print(f"{len(statuses)} clients waited at once: {len(statuses) - statuses.count('cancelled')} errors")


def resident_megabytes(server):
    return [
        round(psutil.Process(pid).memory_info().rss / 2**20)
        for role in ("api", "worker")
        for pid in server.children(role)
    ]


def peak_megabytes(server, action):
    thread = threading.Thread(target=action)
    thread.start()
    peak = resident_megabytes(server)
    while thread.is_alive():
        thread.join(0.05)
        peak = list(map(max, peak, resident_megabytes(server)))
    return peak


def different_model(number):
    """Each has a kernel of its own, because the expression's structure spells out its number."""
    terms = "".join(
        f" + {'sin' if bit == '1' else 'tanh'}(x - {place})" for place, bit in enumerate(f"{number:b}")
    )
    return walk(target={"log_density": f"-x^2{terms}"})


def run_and_download(client, megabytes):
    job_id = finish(client, submit(client, walk(chains=64, draws=int(megabytes * 1024))))["id"]
    with client.stream("GET", f"/v1/jobs/{job_id}/samples?format=npy") as reply:
        for _ in reply.raise_for_status().iter_raw():
            pass


def memory(scale):
    tenth = int(1000 * scale)
    with serving(2) as server, ThreadPoolExecutor(3) as pool:
        client = server.client
        print("resident MiB of the API and each worker")
        for start in range(0, 10 * tenth, tenth):
            specs = map(different_model, range(start, start + tenth))
            jobs = list(pool.map(lambda spec: finish(client, submit(client, spec)), specs))
            assert {job["status"] for job in jobs} == {"succeeded"}
            print(f"  after {start + tenth} jobs: {resident_megabytes(server)}", flush=True)
        for megabytes in (200 * scale, 2000 * scale):
            peak = peak_megabytes(server, lambda size=megabytes: run_and_download(client, size))
            print(f"  at most, while a job of {megabytes:.0f} MiB is run and read: {peak}")


def main():
    measures = {
        measure.__name__: measure for measure in (speedup, small, fairness, recovery, waiting, memory)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(measures)}; by default all")
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    for name in options.measures or measures:
        measures[name](options.scale)


if __name__ == "__main__":
    main()
