"""Runs generated models on every core, and fails if more pass while wrong than chance explains.

python -m benchmarks.generated [--models 2000] [--first 0]
python -m benchmarks.generated --show SEED
"""

import argparse
import json
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks import harness
from benchmarks.generated.families import FAMILIES
from benchmarks.generated.trials import (
    GIVEN_PROPOSAL,
    LEVEL,
    Outcome,
    generate,
    is_explained_by_chance,
    trial,
)

# A larger share of jobs that fail under `auto`, though their models are sound, is a fault too.
MOST_LOUD = 0.02


def report(outcomes: list[Outcome]) -> None:
    harness.print_header(
        "Generated models.", "Family", "Models", "Passed while wrong", "Failed loudly", "RMS z"
    )
    for family in [*dict.fromkeys(each.__name__ for each in FAMILIES), ""]:
        if some := [outcome for outcome in outcomes if outcome.name.startswith(family)]:
            counts, errors = Counter(o.verdict for o in some), [z for o in some for z in o.errors]
            spread = f"{np.sqrt(np.mean(np.square(errors))):.2f}" if errors else ""
            harness.print_row(family or "All", len(some), counts["wrong"], counts["loud"], spread)
    print(f"\nChance explains about {LEVEL * len(outcomes):.1f} errors.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first model's seed")
    parser.add_argument("--cores", type=int, help="every core, unless given")
    parser.add_argument("--family", default="", help="only the models whose family's name contains this")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one model's spec")
    arguments = parser.parse_args()
    if arguments.show is not None:
        print(json.dumps(generate(arguments.show).spec))
        return 0
    seeds = range(arguments.first, arguments.first + arguments.models)
    chosen = [seed for seed in seeds if arguments.family in FAMILIES[seed % len(FAMILIES)].__name__]
    os.environ["OPENBLAS_NUM_THREADS"], outcomes = "1", []
    with ProcessPoolExecutor(arguments.cores, get_context("spawn")) as pool:
        for outcome in pool.map(trial, chosen):
            outcomes.append(outcome)
            if outcome.verdict != "right":
                detail = outcome.note[:300] or f"z = {np.round(outcome.errors, 1).tolist()}"
                print(f"{outcome.verdict} {outcome.seed} ({outcome.name}): {detail}", flush=True)
    report(outcomes)
    print(f"The jobs took {sum(outcome.seconds for outcome in outcomes):.0f} CPU seconds.")
    loud = sum(each.verdict == "loud" and not each.name.endswith(GIVEN_PROPOSAL) for each in outcomes)
    print(f"{loud} of the loud failures were under `auto`.")
    return not is_explained_by_chance(outcomes) or loud > MOST_LOUD * len(outcomes) + 2


if __name__ == "__main__":
    sys.exit(main())
