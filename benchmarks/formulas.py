"""A formula's default job against the same model written by hand, from the spec to a passed summary.

The written one is given its design ready made, and like priors. Each figure is the median over the seeds.
"""

import re
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.formula_cases import table
from hastings_sampler import sample

Target = dict[str, Any]
GROUPS = 100


def written(width: int, data: dict[str, Any], lines: str, *variables: Target) -> Target:
    declared = [{"name": "a"}, {"name": "b", "shape": [width]}, *variables]
    return {"variables": declared, "data": data, "model": f"a ~ normal(0, 20); b ~ normal(0, 5); {lines}"}


def positive(name: str, *shape: int) -> Target:
    return {"name": name, "lower": 0, "shape": list(shape)}


def cases(rows: int) -> Iterator[tuple[str, Target, Target]]:
    data, random = table(rows), np.random.default_rng(1)
    data["g"] = g = random.integers(GROUPS, size=rows)
    effects = random.multivariate_normal([0, 0], [[1, 0.2], [0.2, 0.25]], GROUPS)[g]
    data["grown"] = data["real"] + effects[:, 0] + effects[:, 1] * data["x"]
    data["visits"] = random.poisson(np.exp(0.3 * data["x"] + 0.5 * effects[:, 0]))
    design = np.column_stack([data["x"], data["site"] == "north", data["site"] == "west"])

    def pair(formula: str, family: str, y: Any, lines: str, *variables: Target) -> tuple[Target, Target]:
        own = {"X": design, "y": y, "g": g, "x": data["x"], "c": data["running"]}
        own = {name: value for name, value in own.items() if name in re.findall(r"\w+", lines)}
        used = {name: data[name] for name in re.findall(r"\w+", formula) if name in data}
        return {"formula": formula, "family": family, "data": used}, written(3, own, lines, *variables)

    noise = "s ~ exponential(scale=3); y ~ normal(a + X @ b{}, s)"
    yield "linear", *pair("real ~ x + site", "gaussian", data["real"], noise.format(""), positive("s"))
    yield (
        "logistic",
        *pair("cured ~ x + site", "bernoulli", data["cured"] == "yes", "y ~ bernoulli(logit=a + X @ b)"),
    )
    lines = """k ~ lognormal(0, 2); scale = exp(a + X @ b) / tgamma(1 + 1 / k)
        y[c == 0] ~ weibull(k, scale[c == 0]); target += weibull_logccdf(y[c == 1], k, scale[c == 1])"""
    yield (
        "censored Weibull",
        *pair("time | cens(running) ~ x + site", "weibull", data["time"], lines, positive("k")),
    )
    lines = """rate = exp(a + X @ b); y[y > 0] ~ poisson(rate[y > 0])
        target += sum(y > 0) * log1p(-p) + sum(log(p + (1 - p) * exp(-rate[y == 0])))"""
    share = {"name": "p", "lower": 0, "upper": 1}
    yield (
        "zero-inflated",
        *pair("inflated ~ x + site", "zero_inflated_poisson", data["inflated"], lines, share),
    )
    lines = "t ~ half_normal(2.5); r ~ normal(0, t); y ~ poisson(exp(a + X @ b + r[g]))"
    variables = positive("t"), {"name": "r", "shape": [GROUPS]}
    yield (
        "Poisson in groups",
        *pair("visits ~ x + site + (1 | g)", "poisson", data["visits"], lines, *variables),
    )
    lines = (
        "t ~ half_normal(7); L ~ lkj_cholesky(2, 1); r ~ multivariate_normal(0, cholesky=t[:, None] * L); "
    )
    lines += noise.format(" + r[g, 0] + r[g, 1] * x")
    factor = {"name": "L", "shape": [2, 2], "type": "cholesky_factor_corr"}
    variables = positive("s"), positive("t", 2), factor, {"name": "r", "shape": [GROUPS, 2]}
    yield (
        "correlated slopes",
        *pair("grown ~ x + site + (x | g)", "gaussian", data["grown"], lines, *variables),
    )
    wide = random.normal(size=(rows, 30))
    y = random.logistic(size=rows) < wide @ np.linspace(-0.3, 0.3, 30)
    columns = {f"x{number}": column for number, column in enumerate(wide.T)} | {"y": y}
    by_hand = written(30, {"X": wide, "y": y}, "y ~ bernoulli(logit=a + X @ b)")
    yield "logistic, 30 columns", {"formula": "y ~ .", "family": "bernoulli", "data": columns}, by_hand


def job(target: Target, seed: int) -> float:
    """The operations in one evaluation of the density."""
    result = sample({"target": target, "seed": seed}, cores=1)
    assert result.passed
    return result.target.work


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="rows of data")
    parser.add_argument("--seeds", type=int, default=7)
    arguments, ratios = parser.parse_args(), []
    harness.pin()
    title = f"Seconds for {arguments.size:,} rows"
    harness.print_header(
        title, "Model", "Formula", "By hand", "By hand over formula", "The same, in operations"
    )
    for name, *targets in cases(arguments.size):
        if harness.chosen([name], arguments):
            runs = [[harness.timed(job, x, seed) for x in targets] for seed in range(arguments.seeds)]
            ours, theirs = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
            ratios.append(theirs / ours)
            harness.print_row(
                name, *map(harness.number, (ours, theirs, ratios[-1], runs[0][1][1] / runs[0][0][1]))
            )
    harness.print_ratios("By hand over formula", ratios)


if __name__ == "__main__":
    main()
