"""Solves familiar ODEs with parameters drawn over many decades, and compares them with SciPy's solutions.

python -m benchmarks.fuzz_odes [--points 20] [--seed 0] [name ...]
"""

import argparse
import re
import sys
import warnings

import numpy as np
from scipy.integrate import solve_ivp

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.density.target import variable_input
from hastings_sampler.limits import Limits
from hastings_sampler.spec import parse_target
from hastings_sampler.targets import build_target

TIMES = [0.1, 1.0, 3.0, 10.0, 24.0]
# Each system's start, its rates of u in the parameters p, and the powers of ten that those lie between.
SYSTEMS = {
    "absorption": ([1, 0], "[-p[0]*u[0], p[0]*u[0] - p[1]*u[1]]", [(-2, 8), (-2, 0.4)]),
    "michaelis-menten": ([10], "[p[2] - p[0]*u[0]/(p[1] + u[0])]", [(-1, 2), (-8, 1), (-3, 0)]),
    "enzyme": (
        [1, 1e-3, 0],
        "[p[1]*u[2] - p[0]*u[0]*u[1], (p[1] + p[2])*u[2] - p[0]*u[0]*u[1],"
        " p[0]*u[0]*u[1] - (p[1] + p[2])*u[2]]",
        [(0, 8), (-1, 5), (-1, 2)],
    ),
    "robertson": (
        [1, 0, 0],
        "[p[1]*u[1]*u[2] - p[0]*u[0], p[0]*u[0] - p[1]*u[1]*u[2] - p[2]*u[1]^2, p[2]*u[1]^2]",
        [(-3, 2), (2, 6), (5, 10)],
    ),
    "epidemic": (
        [1e7, 1, 0],
        "[-p[0]*u[0]*u[1]/sum(u), p[0]*u[0]*u[1]/sum(u) - p[1]*u[1], p[1]*u[1]]",
        [(-1, 1.3), (-1, 0.3)],
    ),
    "virus": (
        [4e8, 0, 0.1],
        "[-p[0]*u[0]*u[2], p[0]*u[0]*u[2] - p[1]*u[1], p[2]*u[1] - p[3]*u[2]]",
        [(-6, -4.5), (-1, 0.3), (-3, -1.5), (0, 3)],
    ),
    "hill": (
        [5, 1],
        "[-p[0]*u[0], 1 - u[1]*(1 + p[2]*u[0]^p[1]/(1 + u[0]^p[1]))]",
        [(-1, 0.3), (0, 2), (0, 5)],
    ),
    "gompertz": ([1e-6], "[p[0]*u[0]*log(p[1]/u[0])]", [(-2, 4), (-3, 9)]),
    "flame": ([1e-3], "[p[0]*u[0]^2*(1 - u[0])]", [(0, 7)]),
    "arrhenius": (
        [1, 300],
        "[-p[0]*u[0]*exp(-9000/u[1]), p[1]*p[0]*u[0]*exp(-9000/u[1]) + 400 - u[1] - 9*u[0]]",
        [(7, 10), (1, 2)],
    ),
    "season": ([1, 0], "[p[0]*(1.1 + sin(p[1]*t)) - p[2]*u[0], u[0]]", [(-3, 3), (-1, 1.5), (-2, 6)]),
    "overflow": ([0, 1], "[p[0] - p[1]*maximum(u[0] - 1, 0), maximum(u[0] - 1, 0)]", [(-1, 2), (-1, 7)]),
}


def reference(start: list[float], rates: str, p: np.ndarray) -> np.ndarray | None:
    code = compile(re.sub(r"\^", "**", rates), "rates", "eval")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = solve_ivp(
            lambda t, u: eval(code, vars(np), {"p": p, "t": t, "u": u}),  # noqa: S307 (our own text)
            (0, TIMES[-1]),
            start,
            "LSODA",
            TIMES,
            rtol=1e-11,
            atol=1e-40,
            first_step=1e-14,
        )
    return found.y.T if found.success and np.isfinite(found.y).all() else None


def faults(name: str, points: int, rng: np.random.Generator) -> int:
    start, rates, decades = SYSTEMS[name]
    model = f"ode u = {start} from t = 0 at {TIMES} {{ u' = {rates} }}"
    spec = parse_target({"variables": [{"name": "p", "shape": [len(decades)]}], "model": model})
    target, drawn = (
        build_target(spec, limits=Limits()),
        10 ** rng.uniform(*np.array(decades).T, (points, len(decades))),
    )
    solution = graph.where(graph.is_nan(target.formula), np.nan, target.names["u"])
    found = Kernel({"u": solution})({variable_input(target.variables[0]).attr[0]: drawn})["u"]
    errors = {}
    for p, ours in zip(drawn, found, strict=True):
        if (exact := reference(start, rates, p)) is not None:
            errors[tuple(p.tolist())] = np.max(abs(ours - exact) / (abs(exact) + 1e-30 * max(start) + 1e-30))
    wrong = {p: error for p, error in errors.items() if not error < 1e-4}
    print(
        f"{name}: {len(errors)} compared, largest error {np.max([*errors.values(), 0]):.1e}", *wrong.items()
    )
    return len(wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--points", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    sys.exit(sum(faults(name, options.points, rng) for name in options.names) > 0)


if __name__ == "__main__":
    main()
