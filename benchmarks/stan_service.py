"""Eight schools over HTTP, from the model's text to 4 x 2,500 draws in hand, beside httpstan.

python -m benchmarks.stan_service [--python PATH]

`--python` names an interpreter that has httpstan, which needs a C++ compiler. Both services may use every
core. httpstan gives draws only as JSON, and Hastings is timed with that and with `npy`. `--thin` should give
Hastings about Stan's ESS.
"""

import argparse
import importlib.util
import io
import os
import statistics
import sys
import tempfile
import time
from functools import partial

import httpx
import numpy as np
import orjson

from benchmarks.harness import number, print_header, print_row, settle, timed
from benchmarks.posteriors import schools
from hastings_sampler.diagnostics import bulk_ess
from tests.support.servers import Process, Server, free_port

CHAINS, DRAWS, REPEATS = 4, 2500, 51
TARGET = schools().spec
PROGRAM = """
data { vector[8] y; vector[8] se; }
parameters { real mu; real<lower=0> tau; vector[8] eta; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); eta ~ std_normal(); y ~ normal(mu + tau * eta, se); }
"""
STAN_COLUMNS = ["mu", "tau", *(f"eta.{school}" for school in range(1, 9))]


class StanServer(Process):
    def __init__(self, folder, python):
        port = free_port()
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=600, trust_env=False)
        super().__init__(
            folder, [python, "-m", "httpstan", "--port", str(port)], os.environ | {"XDG_CACHE_HOME": folder}
        )

    def is_ready(self):
        try:
            return self.client.get("/health").is_success
        except httpx.TransportError:
            return False


def by_stan(client):
    model = client.post("/models", json={"program_code": PROGRAM}).raise_for_status().json()["name"]
    fit = {
        "function": "stan::services::sample::hmc_nuts_diag_e_adapt",
        "data": TARGET["data"],
        "num_samples": DRAWS,
    }
    operations = [client.post(f"/{model}/fits", json=fit | {"chain": n + 1}).json() for n in range(CHAINS)]
    chains = []
    for operation in operations:
        while not (operation := client.get(f"/{operation['name']}").json())["done"]:
            time.sleep(0.005)
        messages = map(orjson.loads, client.get(f"/{operation['result']['name']}").content.splitlines())
        draws = [each["values"] for each in messages if each["topic"] == "sample"]
        chains.append([[draw[name] for name in STAN_COLUMNS] for draw in draws if isinstance(draw, dict)])
    return np.array(chains)


def by_hastings(client, thin, as_json):
    spec = {"target": TARGET, "chains": CHAINS, "draws": DRAWS, "thin": thin}
    job = client.post("/v1/jobs?wait=60", json=spec).raise_for_status().json()
    reply = client.get(f"/v1/jobs/{job['id']}/samples", params={"format": "json" if as_json else "npy"})
    draws = (
        np.array(orjson.loads(reply.content)["samples"]) if as_json else np.load(io.BytesIO(reply.content))
    )
    assert draws.shape[:2] == (CHAINS, DRAWS)
    return draws


def report(name, run):
    (first, _), later = timed(run), [timed(run) for _ in range(REPEATS)]
    seconds = statistics.median(each for each, _ in later)
    ess = statistics.median(bulk_ess(draws).min() for _, draws in later)
    print_row(name, number(first), number(seconds), number(ess))
    return first, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", default=sys.executable if importlib.util.find_spec("httpstan") else None)
    parser.add_argument("--thin", type=int, default=3)
    arguments = parser.parse_args()
    settle()
    print_header("Seconds.", "Service", "New model", "Cached", "Smallest bulk ESS")
    ours = {}
    for name, as_json in (("JSON", True), ("npy", False)):
        with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as server:
            ours[name] = report(
                f"hastings, {name}", partial(by_hastings, server.client, arguments.thin, as_json)
            )
    if arguments.python:
        with tempfile.TemporaryDirectory() as folder, StanServer(folder, arguments.python) as stan:
            theirs = report("httpstan", partial(by_stan, stan.client))
        for name, times in ours.items():
            print_row(f"ratio, {name}", *(number(a / b) for a, b in zip(theirs, times, strict=True)), "")


if __name__ == "__main__":
    main()
