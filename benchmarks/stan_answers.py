"""From a Stan program's text to a least bulk ESS of 2,000 on one core: Hastings beside its peers.

Times are CPU seconds. Each run has a forked process of its own, which first samples one unrelated program, so
imports are free and nothing else is cached. Hastings's time is a whole `sample()` with default settings. Its
answer is wrong if it passed and a quantile is over 5.5 standard errors from the program's reference.

A peer runs one chain: its warm-up, then 2,000 draws, or more if their ESS is under 100. Its time is its
reading of the program, that warm-up, and its sampling scaled to an ESS of 2,000 in the parameters. That
flatters it, as one chain can't be checked, so the summary also gives ratios with the four warm-ups of a
default run. stanli has the better of its diagonal and dense metrics, nutpie its low-rank one, and walnutpie
the better of 5 and 10 doublings. Those two call stanli's gradient natively, through BridgeStan's interface.
A peer's run gives no ratio if it is wrong, passes the limit, or has an ESS under 50. Divergences are noted.

Each result is added to `--results` as it comes, and what is already there is not run again.
"""

import importlib
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import hastings_sampler
from benchmarks.harness import HASTINGS, number, pin, print_header, print_row, settle
from benchmarks.stan_cases import MOST_GAP, case_options, chosen_cases, in_child, judge, limit_cpu, references
from benchmarks.stan_peers import DRAWS, PEERS, cpu_timed
from hastings_sampler.codegen import AVX2, choices, kernel
from hastings_sampler.diagnostics import bulk_ess

WANTED_ESS, LEAST_ESS_TO_SCALE, MOST_LONGER, USUAL_CHAINS = 2000, 50, 8, 4
# Stan's last window of warm-up has 500 draws, which can't estimate a larger covariance.
MOST_DENSE_COLUMNS = 200
VARIANTS = {name: run for variants in PEERS.values() for name, run in variants.items()}


def unrelated(sd):
    program = f"parameters {{ real x; real<lower=0> y; }} model {{ x ~ normal(0, {sd}); y ~ gamma(9, 2); }}"
    return {"program": program, "data": {}}


def by_hastings(case, seed):
    return hastings_sampler.sample(
        {"target": {"stan": case["program"], "data": case["data"]}, "seed": seed}, cores=1
    )


def measure_hastings(case, seed, known):
    seconds, result = cpu_timed(by_hastings, case, seed)
    limit_cpu(0)
    if missing := {name for each in known for name in each["columns"]} - set(result.columns):
        return {"failure": f"no column {min(missing)}"}
    return {"seconds": seconds} | judge(result.columns, result.samples, known)


def least_ess(run):
    varying = run.draws[..., np.ptp(run.draws, axis=(0, 1)) > 0]
    return float(bulk_ess(varying).min()) if varying.size else 0


def measure_peer(sample, known, limit):
    seconds, run = cpu_timed(sample)
    ess = least_ess(run)
    # A small ESS is a rough estimate, so sample for longer if that fits well within the limit.
    longer = min(MOST_LONGER, int((limit / 2 - 2 * seconds) / max(run.sampling, 1e-3)))
    if ess < 2 * LEAST_ESS_TO_SCALE and longer > 1:
        run = sample(draws=longer * DRAWS)
        ess = least_ess(run)
    limit_cpu(0)
    figures = {"ess": ess, "warm_up": run.warm_up, "divergences": run.divergences, "size": len(run.columns)}
    if not ess >= LEAST_ESS_TO_SCALE:
        return figures | {"failure": f"ESS {ess:.0f} in {run.draws.shape[1]:,} draws"}
    seconds = run.reading + run.warm_up + run.sampling * WANTED_ESS / ess
    return figures | {"seconds": seconds} | judge(run.columns, run.draws, known, least_ess=1)


def measure(sampler, case, seed, arguments):
    known = references(case, arguments.references)
    # A fork pays to copy each page that it first touches.
    VARIANTS.get(sampler, by_hastings)(unrelated(2), 1)
    settle()
    limit_cpu(arguments.limit)
    if sampler == HASTINGS:
        return measure_hastings(case, seed, known)
    return measure_peer(partial(VARIANTS[sampler], case, seed), known, arguments.limit)


class Results:
    """Runs by program, sampler and seed, in a JSON-lines file. Of two lines for one run, the later counts."""

    def __init__(self, path):
        self.path, self._runs = path, defaultdict(dict)
        for line in path.read_text().splitlines() if path.exists() else []:
            self._keep(json.loads(line))

    def _keep(self, run):
        self._runs[run["program"], run["sampler"]][run["seed"]] = run

    def add(self, run):
        self._keep(run)
        with self.path.open("a") as file:
            file.write(json.dumps(run) + "\n")

    def of(self, name, sampler):
        return self._runs[name, sampler]

    def seconds(self, name, side, warm_ups=1):
        """The median over the seeds that gave a right answer, for a side's quickest variant, or None."""
        medians = []
        for sampler in PEERS.get(side, [side]):
            right = [run for run in self.of(name, sampler).values() if not fault(run)]
            if times := [run["seconds"] + (warm_ups - 1) * run.get("warm_up", 0) for run in right]:
                medians.append(statistics.median(times))
        return min(medians, default=None)

    def ratio(self, name, peer, warm_ups=1):
        ours, theirs = self.seconds(name, HASTINGS), self.seconds(name, peer, warm_ups)
        return theirs / ours if ours and theirs else None


def wrong(run):
    return run.get("gap", 0) > MOST_GAP


def fault(run):
    return f"WRONG: {run['where']}" if wrong(run) else run.get("failure", "")


def dense_is_hopeless(case, results):
    """Judged by the diagonal run, which has no size if it never ended."""
    sizes = [run["size"] for run in results.of(case["name"], "stanli").values() if "size" in run]
    return max(sizes, default=len(case.get("columns", ()))) > MOST_DENSE_COLUMNS


def run_missing(case, results, arguments):
    for side in (HASTINGS, *arguments.peers):
        for sampler in PEERS.get(side, [side]):
            if sampler == "stanli-dense" and dense_is_hopeless(case, results):
                continue
            for seed in range(1, 1 + (arguments.seeds if side == HASTINGS else arguments.peer_seeds)):
                if side in arguments.again or seed not in results.of(case["name"], sampler):
                    run = {"program": case["name"], "sampler": sampler, "seed": seed}
                    results.add(run | in_child(measure, sampler, case, seed, arguments))


def print_program(name, outcome, results, peers):
    runs = results.of(name, HASTINGS).values()
    gap = max((run["gap"] for run in runs if "gap" in run), default=None)
    cells = [f"{sum('failure' not in run for run in runs)} of {len(runs)}", number(gap)]
    cells.append(number(results.seconds(name, HASTINGS)))
    notes = [fault(run) for run in runs]
    for peer in peers:
        cells += [number(results.seconds(name, peer)), number(results.ratio(name, peer))]
        for sampler in PEERS[peer]:
            for run in results.of(name, sampler).values():
                note = fault(run) or (run["divergences"] and f"{run['divergences']} diverged")
                notes.append(note and f"{sampler}: {note}")
    print_row(name, outcome, *cells, "; ".join(dict.fromkeys(filter(None, notes))).replace("|", "\\|"))


def print_counts(outcomes, results):
    heading = ("Programs", "Passed on every seed", "Runs", "Passed", "With a reference", "Wrong")
    print_header("Hastings's answers", "Stan's outcome", *heading)
    for outcome in sorted(set(outcomes.values())):
        programs = [results.of(name, HASTINGS).values() for name in outcomes if outcomes[name] == outcome]
        programs = [runs for runs in programs if runs]
        always = sum(all("failure" not in run for run in runs) for runs in programs)
        runs = [run for each in programs for run in each]
        passed = [run for run in runs if "failure" not in run]
        judged = sum("gap" in run for run in passed)
        print_row(outcome, len(programs), always, len(runs), len(passed), judged, sum(map(wrong, passed)))


def print_ratios(names, results, peers):
    heading = ("Warm-ups", "It needs", "Programs", "Geometric mean", "Median", "Least", "Under 2x")
    print_header("How many times sooner Hastings is, where both have an answer", "Peer", *heading)
    for peer in peers:
        for warm_ups in (1, USUAL_CHAINS):
            groups = {"over a second": [], "less": []}
            for name in names:
                if ratio := results.ratio(name, peer, warm_ups):
                    long = results.seconds(name, peer, warm_ups) > 1
                    groups["over a second" if long else "less"].append((ratio, name))
            for needs, pairs in groups.items():
                if ratios := [ratio for ratio, _ in pairs]:
                    means = number(statistics.geometric_mean(ratios)), number(statistics.median(ratios))
                    least = f"{number(min(ratios))} ({min(pairs)[1]})"
                    print_row(peer, warm_ups, needs, len(ratios), *means, least, sum(r < 2 for r in ratios))


def parse_arguments():
    parser = case_options(__doc__)
    parser.add_argument("--peers", nargs="+", choices=[*PEERS, "none"], default=["stanli"])
    parser.add_argument("--seeds", type=int, default=1, help="runs of Hastings on each program")
    parser.add_argument("--peer-seeds", type=int, default=1, help="runs of each peer")
    parser.add_argument("--references", type=Path, help="a folder that benchmarks.stan_references filled")
    parser.add_argument("--results", type=Path, help="a JSON-lines file (default: a new temporary one)")
    parser.add_argument("--again", nargs="+", choices=[HASTINGS, *PEERS], default=[], help="run these anew")
    parser.add_argument("--half", type=int, choices=(1, 2), help="every other program; give each a core")
    parser.add_argument("--avx2", action="store_true", help="hold Hastings's kernels to AVX2")
    parser.add_argument("--summarise", action="store_true", help="run nothing")
    arguments = parser.parse_args()
    if arguments.references and not arguments.references.is_dir():
        parser.error(f"{arguments.references} is not a folder")
    if min(arguments.seeds, arguments.peer_seeds, arguments.limit) <= 0:
        parser.error("seeds and the limit must be positive")
    arguments.peers = [peer for peer in arguments.peers if peer != "none"]
    return arguments


def main():
    arguments = parse_arguments()
    pin()
    if arguments.avx2:
        choices.host = kernel.host = lambda: AVX2
    results = Results(arguments.results or Path(tempfile.mkdtemp(prefix="hastings-")) / "stan_answers.jsonl")
    if not arguments.summarise:
        for peer in arguments.peers:
            importlib.import_module(peer)
        by_hastings(unrelated(3), 1)
    heading = [cell for peer in arguments.peers for cell in (peer, "Ratio")]
    title = f"CPU seconds to an ESS of {WANTED_ESS:,}, and our widest gap from a reference in standard errors"
    print_header(title, "Program", "Stan's outcome", "Passed", "Gap", HASTINGS, *heading, "Notes")
    outcomes = {}
    for place, case in enumerate(chosen_cases(arguments)):
        if arguments.half in (None, 1 + place % 2):
            outcomes[case["name"]] = case["outcome"]
            if not arguments.summarise:
                run_missing(case, results, arguments)
            print_program(case["name"], case["outcome"], results, arguments.peers)
    print_counts(outcomes, results)
    if arguments.peers:
        print_ratios(outcomes, results, arguments.peers)
    print(f"\nThe results are in {results.path}.")
    if any(wrong(run) for name in outcomes for run in results.of(name, HASTINGS).values()):
        sys.exit("An answer passed while wrong.")


if __name__ == "__main__":
    main()
