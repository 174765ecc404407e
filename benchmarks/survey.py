"""Times every feature, route and command, and ranks each by its distance from a limit. The worst come first.

A feature's limit is its counted operations at the rate of a kernel that does nothing but multiply and add.
An interface's is `sample()` on the same job, a route's is /healthz, and a command's is starting Python.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import orjson

from benchmarks import features, harness
from benchmarks.harness import median_time, number, timed
from hastings_sampler import graph, sample
from hastings_sampler.codegen import Kernel
from hastings_sampler.engine.checkpoint import Progress
from hastings_sampler.engine.runtime import runtime_of
from hastings_sampler.engine.shard import Shard, new_group
from hastings_sampler.plan import make_plan
from hastings_sampler.rounds import Round
from hastings_sampler.spec import parse_spec
from hastings_service.client import Client
from tests.support.jobs import walk
from tests.support.servers import Server

CHAINS, SIZES, REPEATS = 16, (30, 3000), 5
# The counted operations of one timed run.
RUN_WORK = 1e9
HASTINGS = [sys.executable, "-m", "hastings_service.cli"]


def print_ranked(title, cells, rows):
    """Each row ends with its distance."""
    harness.print_header(title, *cells, "Distance")
    for name, *figures in sorted(rows, key=lambda row: -row[-1]):
        harness.print_row(name, *map(number, figures))


def operations_per_second():
    start = {str(each): graph.placeholder("x") + each for each in range(8)}
    ends = graph.repeat(
        10**6, start, lambda _, now: {n: graph.multiply_add(x, 0.5, 1) for n, x in now.items()}
    )
    run = partial(Kernel(ends, CHAINS), {"x": np.ones(CHAINS)})
    return 8e6 * CHAINS / harness.best_time(run, patience=1)[0]


def time_feature(spec, peak):
    """Seconds to the first draw, nanoseconds for a chain's step after that, and the distance."""

    def begin():
        plan = make_plan(parse_spec(spec | {"chains": CHAINS, "draws": 1, "burn_in": 0, "seed": 1}))
        shard = Shard(plan, Progress(new_group(plan, range(CHAINS))))
        list(shard.work(Round("sample", 1, 1), 1))
        return shard

    first, shard = timed(begin)
    runtime, derivation = runtime_of(shard.plan), shard.plan.compiled.derivation
    work = runtime.stepper(shard.group)[0].work + (derivation.work if derivation else 0)
    draws = int(np.clip(RUN_WORK / work / CHAINS, 2, 100_000))

    def run():
        going_on = Shard(shard.plan, shard.progress)
        list(going_on.work(Round("sample", shard.progress.draws + draws, 1), draws))

    seconds = harness.best_time(run, patience=1)[0] / draws / CHAINS
    return first, 1e9 * seconds, work, seconds * peak / work


def survey_features(arguments):
    peak, rows = operations_per_second(), []
    for size in SIZES:
        for name, spec in features.jobs(size):
            sized = name.startswith(("language", "type"))
            if harness.chosen([name], arguments) and (sized or size == SIZES[0]):
                rows.append((f"{name}, {size}" if sized else name, *time_feature(spec, peak)))
    title = f"Features, against {number(peak / 1e9)} operations a nanosecond."
    print_ranked(title, ["Feature", "First draw, s", "Step, ns", "Operations"], rows)


def command(*words):
    subprocess.run(words, check=True, capture_output=True)


def survey_interfaces(server, folder):
    """From a spec to its draws and summary."""
    rows, path, out = [], folder / "spec.json", str(folder / "draws.npy")
    small, large = (dict(features.jobs(size))["language gather"] for size in SIZES)
    specs = {
        "small": walk(chains=1, draws=5000),
        "written": small | {"draws": 1000},
        "large": large | {"draws": 20_000},
    }
    with Client(server.url) as client:
        for size, spec in specs.items():
            path.write_bytes(orjson.dumps(spec))

            def by_http(spec=spec):
                job = server.client.post("/v1/jobs?wait=60", json=spec).raise_for_status().json()
                server.client.get(f"/v1/jobs/{job['id']}/samples?format=npy").raise_for_status()

            ways = {
                "HTTP": by_http,
                "client": lambda spec=spec: client.run(spec, progress=False).samples(),
                "hastings run": partial(command, *HASTINGS, "run", path, "--out", out),
                "hastings run --url": partial(
                    command, *HASTINGS, "run", path, "--out", out, "--url", server.url
                ),
            }
            alone = median_time(lambda spec=spec: sample(spec).summary, REPEATS)
            times = {way: median_time(work, REPEATS) for way, work in ways.items()}
            rows += [(f"{way}, {size}", 1e3 * each, 1e3 * alone, each / alone) for way, each in times.items()]
    print_ranked("Interfaces, in ms.", ["Interface", "Time", "sample()"], rows)


def posterior_routes(server):
    """The addresses of those that need a regression."""

    def post(path, body):
        return server.client.post(f"/v1/{path}?wait=60", json=body).raise_for_status().json()["id"]

    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    data = {"x": x.tolist(), "y": (x + noise).tolist()}
    fit, rival = (post("jobs", {"target": {"formula": f, "data": data}}) for f in ("y ~ x", "y ~ 1"))
    predicted = post(f"jobs/{fit}/derive", {"predict": {"x": data["x"]}})
    return {
        "/v1/jobs/{job_id}/predictions": f"/v1/jobs/{predicted}/predictions",
        "/v1/jobs/{job_id}/loo": f"/v1/jobs/{fit}/loo?wait=60",
        "/v1/jobs/{job_id}/ppc": f"/v1/jobs/{fit}/ppc?wait=60",
        "/v1/compare": f"/v1/compare?wait=60&jobs={fit},{rival}",
    }


def survey_routes(server, job):
    """Every GET that needs no more than a job, and every format of its draws."""
    paths = [
        path
        for path, methods in server.client.get("/openapi.json").json()["paths"].items()
        if "get" in methods
    ]
    paths += [f"/v1/jobs/{{job_id}}/samples?format={name}" for name in ("npy", "csv", "parquet", "netcdf")]
    urls = {path: path.replace("{job_id}", job) for path in paths} | posterior_routes(server)
    calls = {path: partial(server.client.get, url) for path, url in urls.items() if "{" not in url}
    points = {"target": walk()["target"], "points": [[1.0]] * 1000}
    calls["POST /v1/log-density"] = partial(server.client.post, "/v1/log-density", json=points)
    table = "a,b\n" + "".join(f"{row},{row / 7}\n" for row in range(10_000))
    calls["POST /v1/datasets"] = partial(server.client.post, "/v1/datasets", content=table)
    times = {
        path: median_time(lambda call=call: call().raise_for_status(), 9) for path, call in calls.items()
    }
    rows = [(path, 1e3 * seconds, seconds / times["/healthz"]) for path, seconds in times.items()]
    print_ranked("Routes, on a job of 8 x 10,000 draws, in ms.", ["Route", "Time"], rows)


def survey_commands(server, job, folder):
    table, url = Path(__file__).parent.parent / "examples/seedlings.csv", ["--url", server.url]
    lines = [["--help"], ["describe", table], ["list", *url], ["inspect", job, *url], ["cancel", job, *url]]
    lines.append(["fetch", job, "--out", folder / "draws.csv", *url])
    bare = median_time(partial(command, sys.executable, "-c", ""), REPEATS)
    times = {words[0]: median_time(partial(command, *HASTINGS, *words), REPEATS) for words in lines}
    print_ranked("Commands, in ms.", ["Command", "Time"], [(n, 1e3 * s, s / bare) for n, s in times.items()])


def main():
    parser = harness.options(__doc__)
    arguments = parser.parse_args()
    survey_features(arguments)
    if harness.chosen(["service"], arguments):
        with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as server:
            survey_interfaces(server, Path(folder))
            job = server.client.post("/v1/jobs?wait=60", json=walk(chains=8, draws=10_000)).json()["id"]
            survey_routes(server, job)
            survey_commands(server, job, Path(folder))


if __name__ == "__main__":
    main()
