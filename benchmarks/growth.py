"""How time and memory grow with ten times the data, chains, dimensions, draws or stored jobs.

A job's time is a first `sample()` of its data, with its summary. Its memory is the peak of Python's and
NumPy's allocations, taken in another run.
"""

import tempfile
import tracemalloc

import numpy as np

from benchmarks.harness import median_time, number, print_header, print_row, timed
from hastings_sampler import sample
from tests.support.jobs import walk
from tests.support.servers import Server


def regression(rows, seed):
    generator = np.random.default_rng(seed)
    design = generator.normal(size=(rows, 5))
    data = {"X": design, "y": generator.random(rows) < 1 / (1 + np.exp(-design[:, 0]))}
    model = "b ~ normal(0, 2); y ~ bernoulli(logit=X @ b)"
    return {
        "target": {"variables": [{"name": "b", "shape": [5]}], "data": data, "model": model},
        "draws": 500,
    }


def chain_of_normals(size, seed):
    model = f"x[0] ~ normal({seed}, 1); x[1:] ~ normal(x[:-1] / 2, 1)"
    return {"target": {"variables": [{"name": "x", "shape": [size]}], "model": model}, "draws": 500}


# The smaller size, and the spec for a size and a seed.
JOBS = {
    "rows, auto": (30_000, regression),
    "dimensions, auto": (500, chain_of_normals),
    "chains, walk": (1000, lambda chains, seed: walk(chains=chains, draws=1000, seed=seed)),
    "draws, walk": (200_000, lambda draws, seed: walk(chains=8, draws=draws, seed=seed)),
}


def measure(make, size):
    def run(spec):
        return sample({"seed": 1} | spec).summary

    run(make(size, 1))
    seconds = timed(run, make(size, 2))[0]
    spec = make(size, 3)
    tracemalloc.start()
    run(spec)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20


def store_jobs(client, count):
    batch = client.post("/v1/batches", json={"spec": walk(draws=10), "variants": [{}] * count}).json()
    while not client.get(f"/v1/batches/{batch['id']}?wait=60&limit=0").json()["ended"]:
        pass


def time_a_job_and_a_listing(client):
    def run():
        job = client.post("/v1/jobs?wait=60", json=walk()).raise_for_status().json()
        client.get("/v1/jobs?status=succeeded").raise_for_status()
        client.delete(f"/v1/jobs/{job['id']}").raise_for_status()

    seconds = median_time(run, 50)
    return seconds, client.get("/v1/usage").json()["storage"]["used_bytes"] / 2**20


def print_growth(name, size, small, large):
    cells = [f"{number(a)} to {number(b)} ({number(b / a)}x)" for a, b in zip(small, large, strict=True)]
    print_row(name, f"{size:,} to {10 * size:,}", *cells)


def main():
    print_header("Ten times as much.", "What grows", "Size", "Seconds", "MiB")
    for name, (size, make) in JOBS.items():
        print_growth(name, size, measure(make, size), measure(make, 10 * size))
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as server:
        figures = []
        for more in (500, 4500):
            store_jobs(server.client, more)
            figures.append(time_a_job_and_a_listing(server.client))
    print_growth("stored jobs: submit, list, delete", 500, *figures)


if __name__ == "__main__":
    main()
