"""Look for a 500, or a reply off its schema, on a private server.

Schemathesis generates requests from the OpenAPI document. Few of its specs get far, so the catalogues' sound
specs are sent too, each with one part replaced by something awkward.

python -m benchmarks.http_fuzz [--examples 500] [--mutations 20000] [--seed 1]
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from hastings_service.examples import JOBS, TABLE
from tests.support.servers import Server

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
# Generated jobs stay small, and generated requests never wait.
SETTINGS = {"max_chains": 64, "max_draws": 100_000, "max_steps": 1_000_000, "requests_per_second": 0}
CONFIG = """
[parameters]
wait = 0

[[operations]]
include-method = ["GET", "POST"]
parameters = {{ wait = 0, job_id = "{job}", batch_id = "{batch}", dataset_id = "{dataset}" }}
"""
AWKWARD = (
    *(None, True, 0, -1, 0.5, 2, 70, 1e-320, 1e308, -1e308, 2**63, 10**30),
    *("", " ", "x", "1/0", "x[9]", "current", "log_density", "\0", "é" * 300),
    *([], [[]], [0], [None], ["x"], [[1], [2, 3]], [[1, 0], [0, 1]], [1e308, -1e308], {}, {"": 1}, {"x": []}),
)
OPTIONAL = ("start", "chains", "thin", "burn_in", "seed", "until", "tempering", "derived", "labels")


def mutate(value, generator):
    """A copy with one part, at any depth, replaced."""
    if not (isinstance(value, dict | list) and value) or generator.random() < 0.1:
        return generator.choice(AWKWARD)
    changed = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = mutate(value[key], generator)
    return changed


def faults_from_mutations(client, *, count, seed):
    """The specs that got neither a job nor a refusal, with their statuses."""
    generator = random.Random(seed)
    entries = [entry for kind in ("targets", "proposals") for entry in client.get(f"/v1/{kind}").json()[kind]]
    specs = [*JOBS.values(), *(entry["spec"] for entry in entries)]
    for _ in range(count):
        spec = mutate({generator.choice(OPTIONAL): None} | generator.choice(specs), generator)
        # The server closes the connection after a 500, which would otherwise hide the next reply.
        reply = client.post("/v1/jobs", json=spec, headers={"Connection": "close"})
        if reply.status_code == 202:
            client.delete(reply.headers["location"])
        elif reply.status_code not in (422, 507):
            yield reply.status_code, spec


def store_things(client):
    """A job, a batch and a dataset, so that generated requests get past 404."""
    spec = next(iter(JOBS.values()))
    replies = {
        "job": client.post("/v1/jobs?wait=60", json=spec),
        "batch": client.post("/v1/batches", json={"spec": spec, "variants": [{}]}),
        "dataset": client.post("/v1/datasets", content=TABLE),
    }
    return {kind: reply.raise_for_status().json()["id"] for kind, reply in replies.items()}


def fuzz(folder, *, examples, seed, phases="examples,fuzzing"):
    with Server(folder, **SETTINGS) as server:
        Path(folder, "schemathesis.toml").write_text(CONFIG.format(**store_things(server.client)))
        options = {"checks": ",".join(CHECKS), "phases": phases, "max-examples": examples, "seed": seed}
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += [f"--{name}={value}" for name, value in options.items()]
        command += ["--suppress-health-check=all", "--request-timeout=120", "--no-color"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=500, help="for each operation")
    parser.add_argument("--mutations", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = fuzz(
            folder, examples=arguments.examples, seed=arguments.seed, phases="examples,coverage,fuzzing"
        )
        print(result.stdout, result.stderr)
        with Server(Path(folder, "mutations"), workers=0, **SETTINGS) as server:
            faults = list(
                faults_from_mutations(server.client, count=arguments.mutations, seed=arguments.seed)
            )
    print(f"{len(faults)} faults in {arguments.mutations} mutated specs", *faults, sep="\n")
    return 1 if faults else result.returncode


if __name__ == "__main__":
    sys.exit(main())
