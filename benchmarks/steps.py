"""Random-walk steps per second on one core, every draw kept, beside BlackJAX and code written by hand.

Hastings's time is a whole call of `sample(spec)` with its kernel already compiled, so it includes reading and
checking the spec. Where that is slow, as with much data, the run is lengthened so that stepping dominates.
As a check that all do the same work, their densities and acceptance rates must agree.
"""

import argparse
import math
import sys
from dataclasses import dataclass

import numpy as np

from benchmarks import harness
from benchmarks.harness import HASTINGS, number, timed
from benchmarks.step_samplers import SAMPLERS, Run
from benchmarks.step_targets import NAMED, WARM_UP, WRITTEN, Target, numpy_scan

TARGETS = NAMED | WRITTEN
# A block of steps has about this many terms, within these bounds.
BLOCK_TERMS, LEAST_BLOCK, MOST_BLOCK = 1 << 17, 8, 8192
# A timed run is at least this many times as long as one of a single step, which mostly reads the spec.
SET_UPS = 15


@dataclass(frozen=True)
class Ratio:
    name: str
    chains: int
    value: float


def measure(run: Run, chains: int, block: int, budget: float, reads_spec: bool) -> dict[str, float]:
    """The first block compiles, and gives an acceptance rate over the same steps for every sampler."""
    harness.settle()
    first, (_, acceptance) = timed(run, block)
    steps, seconds = block, timed(run, block)[0]
    compiling = max(0, first - seconds)
    if reads_spec:
        budget = max(budget, SET_UPS * timed(run, 1)[0])
    while seconds < 0.7 * budget:
        steps = block * math.ceil(steps / block * min(30, budget / seconds))
        seconds = timed(run, steps)[0]
    # The first run of a length pays for memory that the system has yet to hand out.
    seconds = min(seconds, harness.best_time(lambda: run(steps), patience=1.3 * budget)[0])
    rate = chains * steps / seconds
    return {"rate": rate, "compiling": compiling, "acceptance": acceptance, "steps": chains * block}


def check_densities(target: Target, with_hastings: bool) -> None:
    """Every form must give the same log density near the start, up to a constant."""
    points = target.start + target.scale * np.random.default_rng(0).normal(0, 0.2, (3, len(target.start)))
    expected = np.diff(target.over_arrays(np, numpy_scan, points.T, *target.data))
    forms = [[target.as_loops(point, *target.data) for point in points]]
    if with_hastings:
        from hastings_sampler.spec import parse_target
        from hastings_sampler.targets import build_target, log_density_at

        forms.append(log_density_at(build_target(parse_target(target.spec)), points))
    for form in forms:
        np.testing.assert_allclose(np.diff(form), expected, atol=1e-3)


def rates_agree(row: dict[str, dict[str, float]]) -> bool:
    """Within five standard errors of their median, allowing for steps that are correlated."""
    middle = np.median([each["acceptance"] for each in row.values()])
    return all(abs(each["acceptance"] - middle) < 0.01 + 5 / each["steps"] ** 0.5 for each in row.values())


def run_target(name: str, figures: harness.Figures, arguments: argparse.Namespace) -> list[int]:
    """Measures a target, and gives the numbers of chains that were within the limit."""
    target = TARGETS[name]()
    check_densities(target, HASTINGS in figures.to_run)
    terms = len(target.start) + target.terms
    counts = [chains for chains in arguments.chains if chains * terms <= arguments.most_terms]
    for sampler_name in figures.to_run:
        sampler = SAMPLERS[sampler_name](target)
        for chains in counts:
            block = min(MOST_BLOCK, max(LEAST_BLOCK, BLOCK_TERMS // (chains * terms)))
            found = measure(
                sampler(chains, block), chains, block, arguments.seconds, sampler_name == HASTINGS
            )
            figures.record(f"{name}/{chains}", sampler_name, found)
    return counts


def print_cells(name: str, chains: int, figures: harness.Figures) -> list[Ratio]:
    row = figures.row(f"{name}/{chains}")
    rates = {sampler: each["rate"] / 1e6 for sampler, each in row.items()}
    best = max((rate for sampler, rate in rates.items() if sampler != HASTINGS), default=None)
    ratio = rates[HASTINGS] / best if best and HASTINGS in rates else None
    accepted = sorted(each["acceptance"] for each in row.values())
    harness.print_row(
        name,
        chains,
        *(number(rates.get(sampler)) for sampler in figures.samplers),
        number(ratio),
        f"{accepted[0]:.2f} to {accepted[-1]:.2f}{'' if rates_agree(row) else ' DISAGREE'}",
    )
    return [Ratio(name, chains, ratio)] if ratio else []


def print_compiling(rows: dict[str, list[int]], figures: harness.Figures) -> None:
    title = "Seconds to compile: a first call less a second, the longest over the numbers of chains."
    harness.print_header(title, "Target", *figures.samplers)
    for name, counts in rows.items():
        cells = [figures.row(f"{name}/{chains}") for chains in counts]
        times = (
            [cell[sampler]["compiling"] for cell in cells if sampler in cell] for sampler in figures.samplers
        )
        harness.print_row(name, *(number(max(each, default=None)) for each in times))


def main() -> int:
    harness.pin()
    parser = harness.options(__doc__, peers=list(SAMPLERS)[1:])
    parser.add_argument("--chains", nargs="+", type=int, default=[1, 8, 64, 1024])
    parser.add_argument("--seconds", type=float, default=0.12, help="the length of a timed run")
    parser.add_argument("--most-terms", type=float, default=1e7, help="leave out rows with more in one step")
    arguments = parser.parse_args()
    figures = harness.Figures(arguments)
    # No row should pay for imports, or for starting a compiler.
    for sampler in figures.to_run:
        SAMPLERS[sampler](WARM_UP)(2, 2)(2)
    title = "Millions of steps a second. The ratio is to the best peer."
    harness.print_header(title, "Target", "Chains", *figures.samplers, "Ratio", "Acceptance")
    rows, ratios = {}, []
    for name in harness.chosen(TARGETS, arguments):
        rows[name] = run_target(name, figures, arguments)
        for chains in rows[name]:
            ratios += print_cells(name, chains, figures)
    for label, names in (("Named", NAMED), ("Written", WRITTEN), ("All", TARGETS)):
        among = [ratio for ratio in ratios if ratio.name in names]
        harness.print_ratios(f"{label}, from 8 chains up", [each.value for each in among if each.chains >= 8])
        harness.print_ratios(f"{label}, one chain", [each.value for each in among if each.chains == 1])
    print_compiling(rows, figures)
    return not all(rates_agree(figures.row(f"{name}/{chains}")) for name in rows for chains in rows[name])


if __name__ == "__main__":
    sys.exit(main())
