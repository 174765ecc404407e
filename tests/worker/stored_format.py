"""A small store as a file, kept for each format version to show that later releases still open it.

After raising FORMAT_VERSION, add its sample with `python -m tests.worker.stored_format`.
"""

import base64
import json
import tempfile
from pathlib import Path

import redis

from hastings_worker.store.keys import FORMAT_VERSION
from tests.support.jobs import as_array, finish, samples, submit, walk
from tests.support.servers import Server, Workers

SAMPLES = Path(__file__).with_name("formats")


def _text(value):
    return base64.b64encode(value).decode()


def _command_to_restore(client, name):
    """A plain command, because a dump can't be read by an older Redis than its own."""
    match client.type(name):
        case b"string" if b":blob:" in name:
            return ["SET", name.decode(), {"base64": _text(client.get(name))}]
        case b"string":
            return ["SET", name.decode(), client.get(name).decode()]
        case b"hash":
            return [
                "HSET",
                name.decode(),
                *(word.decode() for pair in client.hgetall(name).items() for word in pair),
            ]
        case b"list":
            return ["RPUSH", name.decode(), *(item.decode() for item in client.lrange(name, 0, -1))]
    members = client.zrange(name, 0, -1, withscores=True)
    return ["ZADD", name.decode(), *(word for member, score in members for word in (score, member.decode()))]


def load(path, client):
    """Put a sample into Redis, and give what was seen of it when it was made."""
    seen, *commands = map(json.loads, path.read_text().splitlines())
    for command in commands:
        client.execute_command(
            *(base64.b64decode(word["base64"]) if isinstance(word, dict) else word for word in command)
        )
    return seen


def _fill(server, folder):
    client = server.client
    dataset = client.post("/v1/datasets", content=b"y,kind\n1.5,a\n2.5,b\n").raise_for_status().json()["id"]
    spec = walk(chains=1, draws=260, burn_in=3, keep_burn_in=True, labels={"kept": "yes"})
    with Workers(folder, server.redis_url):
        ended = finish(client, submit(client, spec))["id"]
        nuts = finish(client, submit(client, walk(chains=1, draws=4, proposal={"kind": "nuts"})))["id"]
    variants = [{"target": {"name": None, "params": None, "dataset": dataset, "model": "y ~ normal(x, 1)"}}]
    batch = (
        client.post("/v1/batches", json={"spec": spec, "variants": variants}).raise_for_status().json()["id"]
    )
    return {
        "ended": ended,
        "samples": samples(client, ended).tolist(),
        "burn_in": samples(client, ended, phase="burn_in").tolist(),
        "sample_stats": {nuts: as_array(client.get(f"/v1/jobs/{nuts}/sample-stats?format=npy")).tolist()},
        "queued_batch": batch,
        "dataset": dataset,
    }


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=0) as server:
        lines = [_fill(server, Path(folder, "workers"))]
        with redis.Redis.from_url(server.redis_url) as client:
            lines += [_command_to_restore(client, name) for name in sorted(client.keys("hastings:*"))]
    SAMPLES.mkdir(exist_ok=True)
    with (SAMPLES / f"{FORMAT_VERSION}.jsonl").open("x") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


if __name__ == "__main__":
    main()
