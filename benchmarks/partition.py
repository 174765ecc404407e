"""The API, Redis and two workers in separate network namespaces, with partitions that heal.

python -m benchmarks.partition [--jobs 100] [--partitions 8] [--seed 0]

Needs Linux, with `unshare` and `ip`. The network that it makes touches no other.
"""

import argparse
import itertools
import secrets
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.namespaces import enter_private_namespaces, run
from hastings_worker.supervision.redis_program import find_redis_server
from tests.support.faults import Witness, mixed_specs
from tests.support.servers import RedisServer, Server, Workers

HOSTS = {"redis": "10.77.0.2", "api": "10.77.0.3", "worker1": "10.77.0.4", "worker2": "10.77.0.5"}
PARTITIONS = [("worker1",), ("redis",), ("worker1", "worker2"), ("api", "worker2")]
LEASE_SECONDS = 3
# Past both the lease and the timeout of a socket.
PARTITION_SECONDS = 7


def build_network():
    run("mount -t tmpfs tmpfs /run")
    run("ip link add switch type bridge")
    run("ip address add 10.77.0.1/24 dev switch")
    run("ip link set switch up")
    for host, address in HOSTS.items():
        run(f"ip netns add {host}")
        run(f"ip link add {host} type veth peer name eth0 netns {host}")
        run(f"ip link set {host} master switch up")
        run(f"ip -n {host} address add {address}/24 dev eth0")
        run(f"ip -n {host} link set eth0 up")


def on(host):
    return ["ip", "netns", "exec", host]


def start_hosts(stack, folder):
    """Gives the API's server, and the workers'."""
    password, key = secrets.token_hex(16), secrets.token_hex(16)
    url = f"redis://:{password}@{HOSTS['redis']}:6379/0"
    stack.enter_context(
        RedisServer(folder / "redis", on("redis"), port=6379, bind=HOSTS["redis"], requirepass=password)
    )
    server = Server(folder / "api", on("api"), host=HOSTS["api"], workers=0, redis_url=url, api_keys=key)
    server.client.headers["Authorization"] = f"Bearer {key}"
    workers = [
        Workers(folder / host, url, on(host), lease_seconds=LEASE_SECONDS) for host in ("worker1", "worker2")
    ]
    return stack.enter_context(server), [stack.enter_context(worker) for worker in workers]


def partition(hosts):
    """Packets vanish, and neither end is told."""
    print("cutting off", " and ".join(hosts), flush=True)
    for host in hosts:
        run(f"ip link set {host} nomaster")
    time.sleep(PARTITION_SECONDS)
    for host in hosts:
        run(f"ip link set {host} master switch")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weight", type=int, default=10, help="the work of the long jobs")
    options = parser.parse_args()
    # It may have to be installed, which needs the network that is about to be left.
    find_redis_server()
    enter_private_namespaces("benchmarks.partition")
    build_network()
    specs = mixed_specs(options.jobs, options.seed, options.weight)
    with ExitStack() as stack:
        server, workers = start_hosts(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        witness = Witness(server.client)
        for number, hosts in zip(range(options.partitions), itertools.cycle(PARTITIONS)):
            wave = [witness.submit(spec) for spec in specs[number :: options.partitions]]
            for job_id in wave:
                witness.peek(job_id)
            partition(hosts)
        wrongs = witness.judge()
        recovered = sum(worker.log.count("recovered a task") for worker in workers)
    print(f"{options.jobs} jobs, {recovered} tasks recovered, {len(wrongs)} wrong")
    sys.exit("\n".join(wrongs) or None)


if __name__ == "__main__":
    main()
