"""Effective samples per second of `auto` on one core, beside NUTS in nutpie and NumPyro.

The rate is the smallest bulk ESS over the time of warm-up and sampling, without compiling or diagnostics.
Peers take 4 chains of 2,500 draws, and Hastings as many as give an ESS of about that total.

The wait runs from a new model's text to an ESS of 2,000, with compiling but not imports. Disk caches start
empty, and each library first compiles one small model. Hastings's wait is a whole `until` job, with its
checks. A peer's is its compiling plus the share of its run that would have been enough, which flatters it.

A run whose means or sds disagree with most of the others is shown as wrong, and left out of the ratios.
"""

import argparse
import math
import os
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np

import hastings_sampler
from benchmarks import harness
from benchmarks.harness import HASTINGS, number, timed
from benchmarks.nuts import CHAINS, PATIENCE, PEERS
from benchmarks.posteriors import POSTERIORS, Posterior, warm_up
from hastings_sampler.diagnostics import bulk_ess, mean_ess

WANTED_ESS = 2000
Row = dict[str, dict[str, Any]]


def describe(runs: list[tuple[float, np.ndarray]]) -> dict[str, Any]:
    """The figures of some timed runs: their ESS and seconds on average, and the answer that they pool to."""
    shortest = min(each.shape[1] for _, each in runs)
    draws = np.concatenate([each[:, :shortest] for _, each in runs])
    sd = draws.std(axis=(0, 1))
    return {
        "ess": float(np.mean([bulk_ess(each).min() for _, each in runs])),
        "seconds": float(np.mean([seconds for seconds, _ in runs])),
        "mean": draws.mean(axis=(0, 1)).tolist(),
        "sd": sd.tolist(),
        "error": (sd / np.sqrt(mean_ess(draws))).tolist(),
    }


def measure_hastings(posterior: Posterior, draws: int, seeds: int) -> dict[str, Any]:
    def run(seed: int, **length: Any) -> np.ndarray:
        return hastings_sampler.sample({"target": posterior.spec, "seed": seed, **length}).samples

    wait = timed(run, 0, until={"ess": WANTED_ESS})[0]
    runs = []
    for seed in range(1, seeds + 1):
        # Tuning never reads `draws`, so this pilot compiles whatever the timed run will use.
        enough = math.ceil(draws * CHAINS * draws / bulk_ess(run(seed, draws=draws)).min())
        runs.append(harness.best_time(partial(run, seed, draws=enough), PATIENCE))
    return describe(runs) | {"wait": wait}


def measure_peer(peer: str, posterior: Posterior, draws: int, seeds: int) -> dict[str, Any]:
    compiled = PEERS[peer](posterior, draws)
    figures = describe([compiled.run(seed) for seed in range(1, seeds + 1)])
    share = (compiled.warm_up + draws * WANTED_ESS / figures["ess"]) / (compiled.warm_up + draws)
    return figures | {"wait": compiled.seconds + share * figures["seconds"]}


def agree(first: dict[str, Any], second: dict[str, Any]) -> bool:
    gaps = np.abs(np.subtract(first["mean"], second["mean"])) / np.hypot(first["error"], second["error"])
    return bool((gaps < 5).all()) and np.allclose(first["sd"], second["sd"], rtol=0.15, atol=0)


def right_runs(row: Row) -> Row:
    """Those that agree with more than half of the runs, themselves included."""
    return {
        sampler: figures
        for sampler, figures in row.items()
        if 2 * sum(agree(figures, other) for other in row.values()) > len(row)
    }


def print_comparison(name: str, row: Row, samplers: list[str], waits: bool) -> list[float]:
    """Prints a row of rates or of waits. Gives Hastings's ratio to the best peer, if there is one."""
    values = {
        key: each["wait"] if waits else each["ess"] / each["seconds"] for key, each in right_runs(row).items()
    }
    peers = [value for sampler, value in values.items() if sampler != HASTINGS]
    ratios = []
    if peers and HASTINGS in values:
        ratios.append(min(peers) / values[HASTINGS] if waits else values[HASTINGS] / max(peers))
    cells = (number(values.get(sampler)) or ("wrong" if sampler in row else "") for sampler in samplers)
    harness.print_row(name, *cells, number(ratios[0] if ratios else None))
    return ratios


def measure(sampler: str, posterior: Posterior, draws: int, seeds: int) -> dict[str, Any]:
    harness.settle()
    if sampler == HASTINGS:
        return measure_hastings(posterior, draws, seeds)
    return measure_peer(sampler, posterior, draws, seeds)


def compare(arguments: argparse.Namespace) -> int:
    figures, names = harness.Figures(arguments), harness.chosen(POSTERIORS, arguments)
    first = warm_up()
    for sampler in figures.to_run:
        measure(sampler, first, 100, 1)
    heading, ratios = ("Posterior", *figures.samplers, "Ratio"), []
    harness.print_header("Smallest bulk ESS a second. The ratio is to the best peer.", *heading)
    for name in names:
        posterior = POSTERIORS[name]()
        for sampler in figures.to_run:
            figures.record(name, sampler, measure(sampler, posterior, arguments.draws, arguments.seeds))
        ratios += print_comparison(name, figures.row(name), figures.samplers, waits=False)
    harness.print_ratios("ESS a second", ratios)
    harness.print_header(f"Seconds from a new model to an ESS of {WANTED_ESS:,}.", *heading)
    ratios = [
        each
        for name in names
        for each in print_comparison(name, figures.row(name), figures.samplers, waits=True)
    ]
    harness.print_ratios("Sooner", ratios)
    return HASTINGS in figures.to_run and any(HASTINGS not in right_runs(figures.row(name)) for name in names)


def main() -> int:
    harness.pin()
    parser = harness.options(__doc__, peers=PEERS)
    parser.add_argument("--draws", type=int, default=2500, help="of each of a peer's chains")
    parser.add_argument("--seeds", type=int, default=3, help="timed runs to average")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        # nutpie compiles with Numba, so PyTensor's C compiler would only add to its wait.
        os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache},cxx=", NUMBA_CACHE_DIR=cache)
        return compare(arguments)


if __name__ == "__main__":
    sys.exit(main())
