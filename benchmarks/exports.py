"""Time the download of a job's draws in each format, against reading as many bytes from Redis itself.

python -m benchmarks.exports [--values 20000000] [--repeats 3]

The yardstick is redis-py with hiredis, fetching values of just under 1 MiB from the same Redis, whether
one at a time or pipelined, whichever is faster. Rates are of the draws' own bytes, eight to a value.
"""

import argparse
import os
import tempfile
from contextlib import closing
from http.client import HTTPConnection

import redis

from benchmarks.harness import number, print_header, print_row, timed
from hastings_service.client import Client
from hastings_service.exports import FORMATS
from tests.support.servers import Server

BLOCK_BYTES = (1 << 20) - 64
# Chains and columns.
SHAPES = [(8, 1), (16, 10), (1024, 2), (8, 500)]


def spec_for(chains, columns, values):
    return {
        "target": {"variables": [{"name": "x", "shape": [columns]}], "log_density": "-sum(x^2) / 2"},
        "proposal": {"kind": "gaussian", "scale": columns**-0.5},
        "chains": chains,
        "draws": max(10, values // (chains * columns)),
    }


def quickest(repeats, work, *arguments):
    return min(timed(work, *arguments)[0] for _ in range(repeats))


def redis_rate(url, size, repeats):
    keys = [f"benchmark:{index}" for index in range(max(1, size // BLOCK_BYTES))]
    with redis.Redis.from_url(url) as connection:
        block = os.urandom(BLOCK_BYTES)
        for key in keys:
            connection.set(key, block)
        seconds = min(quickest(repeats, read_keys, connection, keys, together) for together in (1, 8))
        connection.delete(*keys)
    return len(keys) * BLOCK_BYTES / seconds


def read_keys(connection, keys, together):
    for start in range(0, len(keys), together):
        pipeline = connection.pipeline(transaction=False)
        for key in keys[start : start + together]:
            pipeline.get(key)
        pipeline.execute()


def download(server, job, format_name):
    """The client shares the machine with the service, so it is the standard library's, which costs least."""
    buffer = bytearray(1 << 20)
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("GET", f"/v1/jobs/{job.id}/samples?format={format_name}")
        reply = connection.getresponse()
        if reply.status != 200:
            raise RuntimeError(reply.read())
        while reply.readinto(buffer):
            pass


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--values", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    repeats = arguments.repeats
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, workers=2) as server,
        Client(server.url) as client,
    ):
        yardstick = redis_rate(server.redis_url, 8 * arguments.values, repeats)
        title = f"Downloads in MB/s. Redis itself: {number(yardstick / 1e6)}."
        print_header(title, "chains x columns", *FORMATS, "`job.samples()`", "npy / Redis")
        for chains, columns in SHAPES:
            job = client.run(spec_for(chains, columns, arguments.values), progress=False)
            size = 8 * chains * columns * job.state["draws_available"]
            seconds = [quickest(repeats, download, server, job, name) for name in FORMATS]
            rates = [size / each for each in (*seconds, quickest(repeats, job.samples))]
            print_row(
                f"{chains} x {columns}", *(number(rate / 1e6) for rate in rates), number(rates[0] / yardstick)
            )
            job.delete()


if __name__ == "__main__":
    main()
