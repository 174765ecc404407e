"""Whether a job that gives only its target can be believed, over many seeds on targets with known means.

The mean plus or minus 1.96 MCSE should cover the truth 91% to 99% of the time, and under 5% of runs should
fail their checks. Those limits are for 200 seeds or more, and are not applied to fewer.
"""

import sys
from collections import Counter
from typing import Any

import hastings_sampler
from benchmarks import harness
from hastings_sampler.errors import SamplingError

JUDGED_SEEDS = 200
# A target, a column, and that column's true mean.
TARGETS: dict[str, tuple[dict[str, Any], str, float]] = {
    "skewed": ({"name": "gamma", "params": {"shape": 0.8, "scale": 2}}, "x", 1.6),
    "heavy-tailed": ({"name": "student_t", "params": {"df": 3, "loc": 1}}, "x", 1),
    "correlated": (
        {"name": "multivariate_normal", "params": {"mean": [1, -2], "covariance": [[1, 9.8], [9.8, 100]]}},
        "x[1]",
        -2,
    ),
    "bimodal": ({"density": "0.3 * normal_pdf(x, -5, 1) + 0.7 * normal_pdf(x, 5, 0.5)"}, "x", 2),
    "discrete": ({"name": "poisson", "params": {"rate": 3.5}}, "x", 3.5),
}


def calibrate(target: dict[str, Any], column: str, truth: float, seeds: int) -> tuple[int, int, Counter[str]]:
    """How many runs cover the truth, how many fail, and their findings. A run that raises covers nothing."""
    covered, failed, codes = 0, 0, Counter[str]()
    for seed in range(seeds):
        try:
            result = hastings_sampler.sample({"target": target, "seed": seed})
        except SamplingError as error:
            failed += 1
            codes[error.code] += 1
            continue
        estimate = result.summary["columns"][column]
        covered += abs(estimate["mean"] - truth) <= 1.96 * estimate["mcse_mean"]
        failed += not result.passed
        codes.update(finding["code"] for finding in result.findings)
    return covered, failed, codes


def main() -> int:
    harness.pin()
    parser = harness.options(__doc__)
    parser.add_argument("--seeds", type=int, default=JUDGED_SEEDS)
    arguments = parser.parse_args()
    seeds, sound = arguments.seeds, True
    harness.print_header(f"Over {seeds} seeds.", "Target", "Covered", "Not passed", "Findings")
    for name in harness.chosen(TARGETS, arguments):
        covered, failed, codes = calibrate(*TARGETS[name], seeds)
        findings = ", ".join(f"{code} {count}" for code, count in codes.most_common())
        harness.print_row(name, f"{covered / seeds:.1%}", f"{failed / seeds:.1%}", findings)
        sound &= 0.91 <= covered / seeds <= 0.99 and failed / seeds < 0.05
    return seeds >= JUDGED_SEEDS and not sound


if __name__ == "__main__":
    sys.exit(main())
