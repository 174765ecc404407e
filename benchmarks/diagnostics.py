"""The time of a whole summary beside ArviZ's bulk ESS, tail ESS, R-hat and MCSE, and how far they differ."""

import math
import sys

import numpy as np

from benchmarks import harness
from benchmarks.harness import number, timed
from hastings_sampler.diagnostics import Evidence, Summary, check_slice

# The shape (chain, draw, column), the correlation of one state with the next, and the share of moves.
ROWS = {
    "million, independent": ((4, 250_000, 1), 0, 1),
    "million, random walk": ((4, 250_000, 1), 0.5, 0.3),
    "million, slow mixing": ((4, 250_000, 1), 0.999, 0.9),
    "million, 100 columns": ((4, 2500, 100), 0.5, 0.7),
    "million, 2,500 columns": ((8, 50, 2500), 0, 1),
    "small job": ((4, 1250, 1), 0.5, 0.3),
}
TOLERANCE = 1e-6


def make_draws(shape: tuple[int, int, int], correlation: float, acceptance: float) -> np.ndarray:
    from scipy.signal import lfilter

    rng = np.random.default_rng(1)
    states = lfilter([1], [1, -correlation], rng.standard_normal(shape), axis=1)
    moves = (rng.random(shape[:2]) < acceptance).cumsum(axis=1).clip(max=shape[1] - 1)
    return states[np.arange(shape[0])[:, None], moves]


def by_hastings(stored: np.ndarray) -> Summary:
    """The last column of `stored` is the log density."""
    chains, draws, width = stored.shape
    names = [f"x[{index}]" for index in range(width - 1)]

    def read(columns: range, draws: range) -> np.ndarray:
        return stored[:, draws.start : draws.stop, columns.start : columns.stop]

    evidence = Evidence(names, [False] * len(names), len(names), chains, draws)
    summary = check_slice(evidence, read, None, seconds=math.inf)
    assert not isinstance(summary, bytes)
    return summary


def by_arviz(draws: np.ndarray) -> dict[str, np.ndarray]:
    import arviz

    dataset = arviz.convert_to_dataset(draws)
    return {
        "ess_bulk": arviz.ess(dataset, method="bulk").x.values,
        "ess_tail": arviz.ess(dataset, method="tail").x.values,
        "rhat": arviz.rhat(dataset).x.values,
        "mcse_mean": arviz.mcse(dataset).x.values,
    }


def main() -> int:
    harness.pin()
    parser = harness.options(__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the best time of these counts")
    arguments = parser.parse_args()
    harness.print_header(
        "Milliseconds.", "Draws", "hastings", "arviz", "Ratio", "Largest relative difference"
    )
    ratios, differences = [], []
    for name in harness.chosen(ROWS, arguments):
        draws = make_draws(*ROWS[name])
        stored = np.concatenate([draws, -(draws[:, :, :1] ** 2)], axis=2)
        columns, expected = by_hastings(stored)["columns"].values(), by_arviz(draws)
        found = np.array([[column[key] for column in columns] for key in expected])
        differences.append(np.abs(found / list(expected.values()) - 1).max())
        ours = min(timed(by_hastings, stored)[0] for _ in range(arguments.repeats))
        theirs = min(timed(by_arviz, draws)[0] for _ in range(arguments.repeats))
        ratios.append(theirs / ours)
        harness.print_row(
            name, *map(number, (1e3 * ours, 1e3 * theirs, ratios[-1])), f"{differences[-1]:.0e}"
        )
    harness.print_ratios("Faster", ratios)
    return not all(difference < TOLERANCE for difference in differences)


if __name__ == "__main__":
    sys.exit(main())
