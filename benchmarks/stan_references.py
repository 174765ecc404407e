"""Makes reference quantiles for Stan programs from long, careful runs of a peer, for stan_answers.py.

Four chains run with small steps: stanli at a target acceptance of 0.99, nutpie at 0.95, or walnutpie with a
tight bound on its energy error. If their ESS falls short, they run again for longer, as `--limit` allows.
A reference whose chains disagree, diverge or mix too slowly is stored with that doubt, and judges nothing.
Chains that all missed the same mode raise no doubt, so look into a disagreement before believing either side.
"""

import json
import math
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.harness import number, print_header, print_row
from benchmarks.stan_cases import case_options, chosen_cases, in_child, limit_cpu, share_ess
from benchmarks.stan_peers import by_nutpie, by_stanli, by_walnutpie
from hastings_sampler.diagnostics import bulk_ess

SHARES = (0.05, 0.5, 0.95)
CHAINS, FIRST_DRAWS, MOST_VALUES = 4, 1000, 30_000_000
LEAST_ESS, MOST_RHAT, MOST_DIVERGING = 400, 1.01, 1e-3
CAREFUL = {
    "stanli": partial(by_stanli, delta=0.99, max_depth=12),
    "stanli-dense": partial(by_stanli, delta=0.99, max_depth=12, metric="dense_e"),
    "nutpie": partial(by_nutpie, target_accept=0.95),
    "walnutpie": partial(
        by_walnutpie, max_hamiltonian_error=0.2, max_step_halvings=10, max_trajectory_doublings=8
    ),
}


def describe(run):
    import arviz

    varying = run.draws[..., np.ptp(run.draws, axis=(0, 1)) > 0]
    rhat = float(arviz.rhat(arviz.convert_to_dataset(varying))["x"].max())
    points = np.quantile(run.draws, SHARES, axis=(0, 1))
    sizes = np.array([share_ess(run.draws <= each) for each in points])
    ess = float(min(bulk_ess(varying).min(), sizes.min()))
    doubts = {
        "chains disagree": not rhat <= MOST_RHAT,
        "low ESS": not ess >= LEAST_ESS,
        "diverged": run.divergences > MOST_DIVERGING * run.draws[..., 0].size,
    }
    return {
        "draws": run.draws.shape[1],
        "ess": ess,
        "rhat": rhat,
        "divergences": run.divergences,
        "doubt": ", ".join(doubt for doubt, holds in doubts.items() if holds),
        "shares": SHARES,
        "columns": {
            name: {"quantiles": points[:, place].tolist(), "ess": sizes[:, place].tolist()}
            for place, name in enumerate(run.columns)
        },
    }


def make(case, arguments):
    # The last run is planned to end at the limit, and may overshoot.
    limit_cpu(1.5 * arguments.limit)
    sample = partial(CAREFUL[arguments.peer], case, arguments.seed, CHAINS)
    run = sample(FIRST_DRAWS)
    made = describe(run)
    affordable = (arguments.limit - process_time() - run.warm_up) / max(run.sampling, 1e-3)
    longer = min(1.5 * arguments.ess / made["ess"], affordable, MOST_VALUES / run.draws.size)
    if longer > 1.5 and "diverged" not in made["doubt"]:
        made = describe(sample(math.ceil(longer * FIRST_DRAWS)))
    return {"peer": arguments.peer, "seed": arguments.seed, "seconds": process_time()} | made


def main():
    parser = case_options(__doc__)
    parser.add_argument("--references", type=Path, required=True, help="a folder; sound ones in it are kept")
    parser.add_argument("--peer", choices=CAREFUL, default="stanli")
    parser.add_argument("--ess", type=float, default=2000, help="the least ESS to aim for (default: 2000)")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    arguments.references.mkdir(parents=True, exist_ok=True)
    # Once, rather than in each child.
    import arviz  # noqa: F401

    print_header("References", "Program", "CPU seconds", "Draws", "ESS", "R-hat", "Divergences", "Doubt")
    for case in sorted(chosen_cases(arguments), key=lambda case: case.get("stan", {}).get("cpu_seconds", 0)):
        path = arguments.references / f"{case['name']}.json"
        if path.exists() and not json.loads(path.read_text())["doubt"]:
            continue
        made = in_child(make, case, arguments)
        if "failure" in made:
            print_row(case["name"], *[""] * 5, made["failure"])
            continue
        path.write_text(json.dumps(made))
        figures = (number(made[key]) for key in ("seconds", "draws", "ess"))
        print_row(case["name"], *figures, f"{made['rhat']:.3f}", made["divergences"], made["doubt"])


if __name__ == "__main__":
    main()
