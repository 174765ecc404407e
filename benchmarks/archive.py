"""A job ten times the size of its Redis, beside the speed of the disk, and the memory that it takes.

python -m benchmarks.archive [--redis-mib 256] [--folder FOLDER] [--s3]

The disk's speed is that of one file of the job's size: written and synced, then read with nothing cached.
"""

import argparse
import os
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import psutil

from benchmarks.harness import number, print_header, print_row, timed
from hastings_worker.chores import repeat
from tests.support.jobs import finish, get, submit, walk
from tests.support.s3 import S3Server
from tests.support.servers import Server
from tests.support.waiting import wait_for

MIB, CHAINS = 1 << 20, 64


def forget_cached(folder):
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_seconds(folder, size):
    path, chunk = folder / "plain", bytearray(os.urandom(16 * MIB))

    def write():
        with path.open("wb", buffering=0) as file:
            for _ in range(size // len(chunk)):
                file.write(chunk)
            os.fsync(file)

    def read():
        with path.open("rb", buffering=0) as file:
            while file.readinto(chunk):
                pass

    writing = timed(write)[0]
    forget_cached(folder)
    reading = timed(read)[0]
    path.unlink()
    return writing, reading


def job_seconds(server, folder, size):
    """Until its last draw is stored, then until it is checked, and for a download with nothing cached."""
    client, draws = server.client, size // (CHAINS * 2 * 8)
    start = perf_counter()
    job_id = submit(client, walk(chains=CHAINS, draws=draws))
    while get(client, job_id)["draws_available"] < draws:
        client.get(f"/v1/jobs/{job_id}/samples", params={"offset": draws - 1, "wait": 10})
    stored = perf_counter()
    assert finish(client, job_id)["passed"]
    checked = perf_counter()
    forget_cached(folder)
    # A client in Python would be slower than the service.
    url = f"{server.url}/v1/jobs/{job_id}/samples?format=npy&columns=x,log_density"
    curl = ["curl", "-fsS", "--noproxy", "*", "-o", os.devnull, "-w", "%{size_download}", url]
    downloading, received = timed(subprocess.check_output, curl)
    assert int(received) > 0.99 * size
    client.delete(f"/v1/jobs/{job_id}")
    return stored - start, checked - stored, downloading


def watch_memory(server, peaks):
    roles = {role: server.children(role) for role in ("api", "worker", "redis")} | {
        "serve": [server.process.pid]
    }

    def look():
        for role, pids in roles.items():
            peaks[role] = max(peaks[role], *(psutil.Process(pid).memory_info().rss for pid in pids))

    return repeat(0.1, look)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redis-mib", type=int, default=256)
    parser.add_argument("--folder", help="on the disk to measure (default: the temporary folder)")
    parser.add_argument("--s3", action="store_true", help="archive to a MinIO on that disk")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.folder)))
        settings = {"workers": 2, "redis_bytes": options.redis_mib * MIB}
        if options.s3:
            s3 = stack.enter_context(S3Server(folder / "s3"))
            os.environ.update(s3.variables)
            settings["archive_url"] = s3.new_url()
        server = stack.enter_context(Server(folder / "server", **settings))
        stages, peaks = ("stored", "checked", "downloaded"), Counter()
        print_header(
            "MiB/s, and peak MiB of memory",
            "job / Redis",
            "disk writes",
            "disk reads",
            *stages,
            "api",
            "worker",
            "redis",
            "serve",
        )
        for times in (3, 10):
            size = times * options.redis_mib * MIB
            writing, reading = disk_seconds(folder, size)
            stop = watch_memory(server, peaks)
            seconds = zip(job_seconds(server, folder, size), (writing, reading, reading), strict=True)
            stop()
            rates = [f"{number(size / MIB / ours)} ({disk / ours:.0%})" for ours, disk in seconds]
            print_row(
                times,
                *(number(size / MIB / each) for each in (writing, reading)),
                *rates,
                *(peak // MIB for peak in peaks.values()),
            )
            wait_for(lambda: not list(server.data_dir.glob("archive/*")))


if __name__ == "__main__":
    main()
