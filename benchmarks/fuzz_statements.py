"""Checks generated programs of loops, branches and calls against what Python makes of them.

    python -m benchmarks.fuzz_statements --programs 2000

One in five is compiled with its gradient too. A failure prints its seed and program.
"""

import argparse
import sys
from collections import Counter

from tests.sampler.language import control


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    outcomes: Counter[bool | None] = Counter()
    for seed in range(options.first, options.first + options.programs):
        outcomes[agrees := control.agrees(seed, gradient=seed % 5 == 0)] += 1
        if agrees is False:
            print(f"Seed {seed}:\n{control.program(control.generated(seed))[0]}", flush=True)
    print(f"{outcomes[True]} agree, {outcomes[False]} don't, and {outcomes[None]} are refused for a size.")
    sys.exit(bool(outcomes[False]))


if __name__ == "__main__":
    main()
