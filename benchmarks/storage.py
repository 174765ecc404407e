"""What the service costs beside the sampler alone, and beside Redis alone at the same durability.

python -m benchmarks.storage [--megabytes 1000] [--seconds 5] [--fsync second|always]
"""

import argparse
import os
import statistics
import tempfile
from contextlib import closing
from time import perf_counter

import redis

from benchmarks.harness import median_time, timed
from hastings_sampler import sample
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.store.blobs import PIECE_BYTES
from tests.support.jobs import finish, submit, wait_until, walk
from tests.support.servers import Server

REPEATS = 3
VALUES_PER_TRIP = 8


def compute_bound_spec(chains, seconds):
    """A job that takes one core about this long."""
    trial = walk(chains=chains, draws=100, thin=200_000 // chains)
    sample(trial, cores=1)
    return trial | {"thin": int(trial["thin"] * seconds / timed(sample, trial, cores=1)[0])}


def compare_compute(client, seconds):
    spec = compute_bound_spec(16, seconds)
    finish(client, submit(client, spec | {"thin": 1}))
    alone = median_time(lambda: sample(spec, cores=1), REPEATS)
    served = median_time(lambda: finish(client, submit(client, spec)), REPEATS)
    print(f"compute-bound: sample() {alone:.2f} s, HTTP {served:.2f} s ({served / alone - 1:+.1%})")


def time_a_slice(server, seconds):
    """Redis's own processor time for each slice of a job that stores little."""
    with closing(Store(Settings(redis_url=server.redis_url))) as store:

        def totals():
            cpu = store.redis.info("cpu")
            return cpu["used_cpu_sys"] + cpu["used_cpu_user"], store.metrics().counters["slices"]

        before = totals()
        finish(server.client, submit(server.client, compute_bound_spec(16, seconds)))
        spent, slices = (end - start for start, end in zip(before, totals(), strict=True))
    print(f"Redis's time for a slice: {1000 * spent / slices:.2f} ms")


def redis_rates(url, size):
    """Bytes a second written and read, in pipelines of values as large as the store's."""
    value = memoryview(os.urandom(PIECE_BYTES))
    names = [f"benchmark:{number}" for number in range(max(1, size // PIECE_BYTES))]
    with redis.Redis.from_url(url, socket_read_size=1 << 18, socket_timeout=60) as client:

        def for_each(command, *arguments):
            for start in range(0, len(names), VALUES_PER_TRIP):
                pipeline = client.pipeline(transaction=False)
                for name in names[start : start + VALUES_PER_TRIP]:
                    pipeline.execute_command(command, name, *arguments)
                pipeline.execute()

        seconds = timed(for_each, "SET", value)[0], timed(for_each, "GET")[0]
        for_each("DEL")
    return [len(names) * PIECE_BYTES / each for each in seconds]


def service_rates(client, size, chains=64):
    """Bytes a second stored by a job until its last draw can be read, the same until it has been checked,
    and downloaded as npy."""
    draws = size // (chains * 2 * 8)
    start = perf_counter()
    job_id = submit(client, walk(chains=chains, draws=draws))
    client.get(f"/v1/jobs/{job_id}/samples", params={"offset": draws - 1, "wait": 60}).raise_for_status()
    wait_until(client, job_id, lambda job: job["draws_available"] == draws)
    stored = perf_counter()
    finish(client, job_id)
    checked = perf_counter()
    with client.stream("GET", f"/v1/jobs/{job_id}/samples?format=npy") as reply:
        downloaded = sum(map(len, reply.raise_for_status().iter_raw()))
    rates = size / (stored - start), size / (checked - start), downloaded / (perf_counter() - checked)
    client.delete(f"/v1/jobs/{job_id}")
    return rates


def compare_storage(server, size):
    trials = [
        (*redis_rates(server.redis_url, size), *service_rates(server.client, size)) for _ in range(REPEATS)
    ]
    write, read, stored, checked, downloaded = (
        statistics.median(rates) / 2**20 for rates in zip(*trials, strict=True)
    )
    print(f"Redis alone: writes {write:.0f} MiB/s, reads {read:.0f} MiB/s")
    print(f"storage-bound job: {stored:.0f} MiB/s ({stored / write:.0%})")
    print(f"the same, with its check: {checked:.0f} MiB/s ({checked / write:.0%})")
    print(f"npy download: {downloaded:.0f} MiB/s ({downloaded / read:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--fsync", choices=["second", "always"], default="second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=1, fsync=options.fsync) as server:
        compare_compute(server.client, options.seconds)
        time_a_slice(server, options.seconds)
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2, fsync=options.fsync) as server:
        compare_storage(server, options.megabytes << 20)


if __name__ == "__main__":
    main()
