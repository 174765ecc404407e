"""How soon a Stan program has a compiled gradient, and how a scalar loop in Stan runs beside our array form.

The time to a gradient runs from the text and the data to optimised code for the unconstrained density, with
no kernel cached. Each kernel is then checked against the NumPy evaluator and against central differences.
"""

import gzip
import json
import statistics
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import chosen, number, options, pin, print_header, print_row, settle, timed
from hastings_sampler import graph
from hastings_sampler.codegen import Kernel, kernel, lanes_for
from hastings_sampler.errors import SpecError
from hastings_sampler.spec import parse_target
from hastings_sampler.structure.space import Space
from hastings_sampler.targets import build_target

CHAINS, ROWS, GROUPS = 16, 2000, 40
MEDIAN_SECONDS, MOST_SECONDS, MOST_RATIO = 0.2, 3.0, 1.3
DATA = "data { int N, K, J; matrix[N, K] X; vector[N] t, y; array[N] int hit, count, group; }"

# Stan's parameters and model, then our variables and model.
MODELS = {
    "robust regression": (
        "real a; vector[K] b; real<lower=0> s;",
        """for (k in 1:K) b[k] ~ normal(0, 2);
        for (n in 1:N) {
          real mu = a;
          for (k in 1:K) mu += X[n, k] * b[k];
          y[n] ~ student_t(4, mu, s);
        }""",
        [{"name": "a"}, {"name": "b", "shape": [5]}, {"name": "s", "lower": 0}],
        "b ~ normal(0, 2); y ~ student_t(4, a + X @ b, s)",
    ),
    "logistic regression": (
        "vector[K] b;",
        "b ~ normal(0, 2); for (n in 1:N) hit[n] ~ bernoulli_logit(dot_product(X[n], b));",
        [{"name": "b", "shape": [5]}],
        "b ~ normal(0, 2); hit ~ bernoulli(logit=X @ b)",
    ),
    "counts in groups": (
        "real b; real<lower=0> s; vector[J] z;",
        """vector[N] rate;
        for (j in 1:J) z[j] ~ normal(0, 1);
        for (n in 1:N) rate[n] = exp(s * z[group[n]] + b * t[n]);
        for (n in 1:N) count[n] ~ poisson(rate[n]);""",
        [{"name": "b"}, {"name": "s", "lower": 0}, {"name": "z", "shape": [GROUPS]}],
        "z ~ normal(0, 1); count ~ poisson(exp(s * z[group] + b * t))",
    ),
    "mixture": (
        "real<lower=0, upper=1> w; vector[2] mu; vector<lower=0>[2] s;",
        """for (n in 1:N) {
          vector[2] part;
          part[1] = log(w) + normal_lpdf(y[n] | mu[1], s[1]);
          part[2] = log1m(w) + normal_lpdf(y[n] | mu[2], s[2]);
          target += log_sum_exp(part);
        }""",
        [
            {"name": "w", "lower": 0, "upper": 1},
            {"name": "mu", "shape": [2]},
            {"name": "s", "shape": [2], "lower": 0},
        ],
        "target += sum(logaddexp(log(w) + normal_logpdf(y, mu[0], s[0]),"
        " log1p(-w) + normal_logpdf(y, mu[1], s[1])))",
    ),
    "stochastic volatility": (
        "real<lower=-1, upper=1> phi; real<lower=0> s; vector[N] h;",
        """for (n in 1:N) {
          if (n > 1) h[n] ~ normal(phi * h[n - 1], s);
          y[n] ~ normal(0, exp(h[n] / 2));
        }""",
        [{"name": "phi", "lower": -1, "upper": 1}, {"name": "s", "lower": 0}, {"name": "h", "shape": [ROWS]}],
        "h[1:] ~ normal(phi * h[:-1], s); y ~ normal(0, exp(h / 2))",
    ),
}


def table():
    generator = np.random.default_rng(1)
    return {
        "X": generator.normal(size=(ROWS, 5)),
        "t": generator.normal(size=ROWS),
        "y": generator.normal(size=ROWS),
        "hit": generator.integers(2, size=ROWS),
        "count": generator.poisson(3, ROWS),
        "group": generator.integers(GROUPS, size=ROWS),
    }


def both_forms(name):
    parameters, loops, variables, model = MODELS[name]
    data = table()
    from_one = data | {"group": data["group"] + 1, "N": ROWS, "K": 5, "J": GROUPS}
    program = f"{DATA}\nparameters {{ {parameters} }}\nmodel {{ {loops} }}"
    return {"stan": program, "data": from_one}, {"variables": variables, "data": data, "model": model}


class Compiled:
    """A target's unconstrained density, and a kernel for it and its gradient."""

    def __init__(self, spec):
        self.space = Space(build_target(parse_target(spec)))
        self.position = graph.placeholder("position", (self.space.target.dimensions,))
        self.free = graph.placeholder("free", (self.space.dimensions,))
        value, slope = graph.value_and_gradient(self.density, self.free)
        self.outputs = {"value": value, "slope": slope}
        self.kernel = Kernel(self.outputs, lanes_for(CHAINS, self.outputs))
        self.kernel.optimise()

    def density(self, free):
        return self.space.point(free, self.position)["log_density"]

    def near(self, position=None, count=CHAINS):
        free = np.zeros(self.space.dimensions)
        if position is not None:
            free = graph.evaluate({"free": self.space.free(self.position)}, {"position": [position]})["free"]
        return free + 0.01 * np.random.default_rng(2).normal(size=(count, self.space.dimensions))

    def fault(self, position):
        """What is wrong with the kernel near a position, if anything."""
        free, directions = self.near(position, 2), np.random.default_rng(3).normal(size=self.space.dimensions)
        found, expected = self.kernel({"free": free}), graph.evaluate(self.outputs, {"free": free})
        # Nearly singular matrices make much of the last digit, in either.
        nudged = [self.kernel({"free": free * (1 + step)}) for step in (1e-15, -1e-15, 3e-15)]
        noise = {name: max(abs(each[name] - found[name]).max() for each in nudged) for name in found}
        for name, values in expected.items():
            if not np.allclose(found[name], values, 1e-6, 1e-6 * abs(values).max() + 10 * noise[name]):
                return f"its {name} is not the evaluator's"
        if noise["slope"] > 0.01 * abs(found["slope"]).max():
            return "rounding decides its gradient"
        terms = found["slope"] * directions
        errors = []
        for step in 10.0 ** -np.arange(2, 10):
            ends = [self.kernel({"free": free + sign * step * directions})["value"] for sign in (1, -1)]
            blur = min(noise["value"] / step, 0.01 * abs(terms).max())
            errors.append(abs((ends[0] - ends[1]) / (2 * step) - terms.sum(1)) - blur)
        close = np.fmin.reduce(errors) <= 1e-4 * np.linalg.norm(terms, axis=1)
        return "" if close.all() else "its gradient is not that of differences"


def first_point(case, columns):
    if "points" not in case:
        return None
    given = dict(zip(case["columns"], case["points"][0], strict=True))
    return [given[column] for column in columns]


def time_to_gradient(cases):
    print_header("Seconds from text to a compiled gradient", "Program", "Seconds", "Fault")
    times, faults = [], 0
    for name, case in cases:
        kernel._compile.cache_clear()
        kernel._machine_code.cache_clear()
        try:
            seconds, compiled = timed(Compiled, {"stan": case["program"], "data": case["data"]})
        except SpecError as error:
            print_row(name, "", f"refused: {str(error).splitlines()[0]}")
            continue
        fault = compiled.fault(first_point(case, compiled.space.target.columns))
        times.append(seconds)
        faults += bool(fault)
        print_row(name, number(seconds), fault)
    median, most = statistics.median(times), max(times)
    print(f"\nOver {len(times)} programs: median {number(median)} s, most {number(most)} s, {faults} faulty.")
    return median <= MEDIAN_SECONDS and most <= MOST_SECONDS and not faults


def microseconds(kernels, free):
    """For one point, at best. The kernels take turns, so that both meet the same noise."""
    turns = [[timed(each, {"free": free})[0] for each in kernels] for _ in range(30)]
    return np.min(turns, axis=0) / len(free) * 1e6


def loops_beside_arrays(names):
    title = "Microseconds a point: a scalar loop in Stan, our array form, and their ratio"
    print_header(title, "Model", "Density", "Arrays", "Ratio", "With gradient", "Arrays", "Ratio")
    ratios = []
    for name in names:
        forms = [Compiled(spec) for spec in both_forms(name)]
        free, cells = forms[0].near(count=16 * CHAINS), []
        looped, arrays = (form.kernel({"free": free}) for form in forms)
        np.testing.assert_allclose(looped["slope"], arrays["slope"], rtol=1e-6, atol=1e-6)
        densities = [Kernel({"value": form.density(form.free)}, form.kernel.lanes) for form in forms]
        for each in densities:
            each.optimise()
        for kernels in (densities, [form.kernel for form in forms]):
            loop, array = microseconds(kernels, free)
            ratios.append(loop / array)
            cells += [number(loop), number(array), f"{loop / array:.2f}x"]
        print_row(name, *cells)
    return max(ratios, default=0) <= MOST_RATIO


def cases_in(folder, arguments):
    if folder is None:
        for name in chosen(MODELS, arguments):
            spec = both_forms(name)[0]
            yield name, {"program": spec["stan"], "data": spec["data"]}
        return
    for name in chosen(sorted(path.name for path in folder.glob("*.json.gz")), arguments):
        yield name.removesuffix(".json.gz"), json.loads(gzip.decompress((folder / name).read_bytes()))


def main():
    parser = options(__doc__)
    parser.add_argument(
        "--programs",
        type=Path,
        help='a folder of *.json.gz, each with "program", "data", and perhaps "columns" and "points"',
    )
    arguments = parser.parse_args()
    pin()
    # Libraries and the grammar load once in a process.
    Compiled({"stan": "parameters { real x; } model { x ~ normal(0, 1); }"})
    settle()
    met = [time_to_gradient(cases_in(arguments.programs, arguments))]
    met.append(loops_beside_arrays(chosen(MODELS, arguments)))
    sys.exit(0 if all(met) else "A mark was missed.")


if __name__ == "__main__":
    main()
