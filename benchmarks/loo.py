"""The time of PSIS-LOO for 30,000 rows beside ArviZ's, and how far they differ.

Hastings starts from the draws, so its time includes compiling and computing the log likelihood. ArviZ is
given that. The run fails unless Hastings takes under a third of the time, and agrees.
"""

import sys
import warnings
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.harness import number, timed
from hastings_sampler import sample

GROUPS, TOLERANCE = 200, 1e-6
WRITTEN = """
a ~ normal(0, 5); b ~ normal(0, 5); s ~ exponential(rate=1)
for i in range(len(y)) { y[i] ~ student_t(4, a + b * x[i], s) }
"""
STAN = """
data { int N; vector[N] x; array[N] int count; }
parameters { real a; real b; }
model { a ~ normal(0, 5); b ~ normal(0, 5); count ~ poisson_log(a + b * x); }
generated quantities {
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = poisson_log_lpmf(count[i] | a + b * x[i]);
}
"""


def targets(rows: int) -> dict[str, dict[str, Any]]:
    random = np.random.default_rng(1)
    x, group = random.normal(size=rows), random.integers(GROUPS, size=rows)
    y = 1 + x + random.normal(size=GROUPS)[group] + random.normal(size=rows)
    variables = [{"name": "a"}, {"name": "b"}, {"name": "s", "lower": 0}]
    return {
        "formula with groups": {"formula": "y ~ x + (1 | group)", "data": {"x": x, "y": y, "group": group}},
        "written, in a loop": {"variables": variables, "model": WRITTEN, "data": {"x": x, "y": y}},
        "Stan": {"stan": STAN, "data": {"N": rows, "x": x, "count": random.poisson(np.exp(x / 2))}},
    }


def main() -> int:
    harness.pin()
    parser = harness.options(__doc__)
    parser.add_argument("--observations", type=int, default=30_000)
    parser.add_argument("--draws", type=int, default=500, help="of each of 8 chains")
    arguments = parser.parse_args()
    import arviz

    warnings.simplefilter("ignore")
    harness.print_header("Seconds.", "Model", "hastings", "arviz", "Ratio", "Largest difference in elpd or k")
    ratios, differences, known = [], [], targets(arguments.observations)
    for name in harness.chosen(known, arguments):
        result = sample({"target": known[name], "draws": arguments.draws, "keep": [], "seed": 1})
        assert result.summary
        ours, found = timed(result.loo)
        data = arviz.from_dict(posterior={"all": result.samples}, log_likelihood=result.log_likelihood())
        theirs, expected = timed(arviz.loo, data, pointwise=True)
        gaps = np.array([found["pointwise"], found["pareto_k"]]) - [expected.loo_i, expected.pareto_k]
        ratios.append(theirs / ours)
        differences.append(np.abs(gaps).max())
        harness.print_row(name, *map(number, (ours, theirs, ratios[-1])), f"{differences[-1]:.0e}")
    harness.print_ratios("Faster", ratios)
    return not (min(ratios) > 3 and max(differences) < TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
