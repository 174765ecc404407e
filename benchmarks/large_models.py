"""CPU seconds from a large model's text to an ESS of 2,000, on one core.

A Gaussian process runs beside NumPyro and stanli, with dense mass matrices and a start at the truth. Each
takes one short chain, and its sampling is scaled to the ESS. That flatters them, as four chains would warm up
four times, and so does the warm-up of only 150 steps. `--release FOLDER` runs the regressions in another
checkout too, and only those need no extra.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import hastings_sampler
from benchmarks import harness, large_targets, stan_peers
from benchmarks.harness import number
from benchmarks.stan_peers import cpu_timed
from hastings_sampler.diagnostics import bulk_ess

WANTED_ESS, WARM_UP = 2000, 150
START = {"sd": 1.0, "length": 1.0, "noise": 0.3}
REGRESSIONS = {
    "logistic, 1,000,000 x 20": (1_000_000, 20),
    "logistic, 50,000 x 200": (50_000, 200),
    "200,000 rows in 2,000 groups": (200_000, 5, 2000),
}


def by_hastings(target):
    """A default job stops at that ESS."""
    hastings_sampler.sample({"target": {"name": "normal"}, "seed": 1})
    seconds, result = cpu_timed(hastings_sampler.sample, {"target": target, "seed": 1})
    assert result.passed, result.findings
    return seconds


def scaled(fixed, sampling, draws):
    return fixed + sampling * WANTED_ESS / bulk_ess(draws).min()


def by_stanli(data, draws):
    case = {
        "program": large_targets.STAN_PROCESSES["multi_normal"],
        "data": {name: np.asarray(value).tolist() for name, value in data.items()},
    }
    start = np.log([*START.values()])
    run = stan_peers.by_stanli(case, 1, draws=draws, warmup=WARM_UP, metric="dense_e", inits=start)
    return scaled(run.reading + run.warm_up, run.sampling, run.draws)


def by_numpyro(data, draws):
    import jax
    import numpyro
    from numpyro import distributions, infer

    squares, eye = (data["x"] - data["x"][:, None]) ** 2, np.eye(data["N"])

    def model():
        sd, length, noise = (numpyro.sample(name, distributions.LogNormal()) for name in START)
        covariance = sd**2 * jax.numpy.exp(squares * (-0.5 / length**2)) + noise**2 * eye
        numpyro.sample("y", distributions.MultivariateNormal(0.0, covariance), obs=data["y"])

    began = time.process_time()
    kernel = infer.NUTS(model, dense_mass=True, init_strategy=infer.init_to_value(values=START))
    step = jax.jit(partial(kernel.sample, model_args=(), model_kwargs={}))
    state, kept = kernel.init(jax.random.PRNGKey(1), WARM_UP, model_args=(), model_kwargs={}), []
    for _ in range(WARM_UP):
        state = jax.block_until_ready(step(state))
    warm = time.process_time()
    for _ in range(draws):
        state = step(state)
        kept.append([float(value) for value in state.z.values()])
    return scaled(warm - began, time.process_time() - warm, np.array([kept]))


PEERS = {"numpyro": by_numpyro, "stanli": by_stanli}


def time_process(arguments):
    figures, row = harness.Figures(arguments), f"Gaussian process, {arguments.points:,} points"
    for name in figures.to_run if harness.chosen([row], arguments) else ():
        if name in PEERS:
            seconds = PEERS[name](large_targets.process_data(arguments.points), arguments.draws)
        else:
            seconds = by_hastings(large_targets.process(arguments.points))
        figures.record(row, name, {"seconds": seconds})
    times = {name: each["seconds"] for name, each in figures.row(row).items()}
    if (ours := times.pop(harness.HASTINGS, None)) and times and harness.chosen([row], arguments):
        harness.print_header("Beside NUTS", "Model", "Hastings", *times, "Sooner")
        harness.print_row(row, *map(number, [ours, *times.values()]), f"{min(times.values()) / ours:.1f}x")


def in_release(folder, shape):
    """Another checkout's sampler, on this one's models."""
    script = "from benchmarks.large_models import *; print(by_hastings(large_targets.logistic(*%s)))"
    environment = os.environ | {"PYTHONPATH": str(folder / "sampler")}
    command = [sys.executable, "-c", script % json.dumps(shape)]
    return float(subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1]))


def main():
    parser = harness.options(__doc__, PEERS)
    parser.add_argument("--points", type=int, default=500, help="of the Gaussian process")
    parser.add_argument("--draws", type=int, default=200, help="that each peer takes")
    parser.add_argument("--share", type=float, default=1, help="of the regressions' rows and groups")
    parser.add_argument("--release", type=Path)
    arguments = parser.parse_args()
    harness.pin()
    time_process(arguments)
    harness.print_header("Regressions", "Model", "Hastings", *["Release", "Sooner"] * bool(arguments.release))
    for row in harness.chosen(REGRESSIONS, arguments) if arguments.only != "peers" else ():
        rows, columns, *groups = REGRESSIONS[row]
        shape = round(rows * arguments.share), columns, *(round(n * arguments.share) for n in groups)
        cells = [number(ours := by_hastings(large_targets.logistic(*shape)))]
        if arguments.release:
            cells += [number(before := in_release(arguments.release, shape)), f"{before / ours:.1f}x"]
        harness.print_row(row, *cells)


if __name__ == "__main__":
    main()
