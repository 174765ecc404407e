"""Send schemathesis's generated requests to a private server, looking for a 500 or a reply off its schema.

python -m benchmarks.http_fuzz [--examples 500] [--seed 1]
"""

import argparse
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
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = fuzz(folder, phases="examples,coverage,fuzzing", **vars(arguments))
    print(result.stdout, result.stderr)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
