"""Fuzzes the language: every spec must be built or refused, within caps on time and memory.

    python benchmarks/fuzz_language.py --seconds 600

Specs are made by mangling sound programs and by writing random ones. A failure prints its seed and spec.
"""

import argparse
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import DISTRIBUTIONS
from hastings_sampler.errors import SpecError
from hastings_sampler.language import build_derived
from hastings_sampler.language.functions import FUNCTIONS
from hastings_sampler.limits import Limits
from hastings_sampler.spec import parse_spec
from hastings_sampler.targets import build_target, log_density_at

LIMITS = Limits(max_elements=200_000, max_work=20_000_000)
VARIABLES = [
    {"name": "a"},
    {"name": "s", "lower": 0},
    {"name": "v", "shape": [3]},
    {"name": "k", "type": "integer", "lower": 0, "upper": 3},
    {"name": "w", "type": "simplex", "shape": [3]},
]
POINT = [0.3, 1.2, -1, 0.5, 2, 1, 0.2, 0.3, 0.5]
DATA = {"y": [1, 0, 2], "n": 3, "M": [[2, 1, 0], [1, 2, 0], [0, 0, 1]], "none": []}
MODELS = [
    "a ~ normal(0, 5); s ~ half_cauchy(5)\nm = a + s * v\ny ~ normal(m, s)",
    "require s < 2 and a > -1\nc = s^2\nfor i in range(0, n) {\n y[i] ~ normal(a, c)\n c = s + c*y[i] }",
    "for i in range(n) { for j in range(0, i) { target += M[i, j] * v[j] }\n y[0:i] ~ poisson(s) }",
    "h = zeros(n)\nfor i in range(1, n) { h[i] = a*h[i - 1] + v[i] }\ntarget += -h @ h",
    "t = 0\nfor i in range(n) { t = t + logsumexp(w + normal_logpdf(M[i] @ v, v, s)) }\ntarget += t",
    "ode u = a, z = v from t = 0 at [1, 2] { r = sin(t); u' = -s*u + r; z' = -z }\n1 ~ normal(u[-1], 1)",
    "y ~ multivariate_normal(v, M + s*eye(n)); y[k] ~ categorical(w); w ~ dirichlet([1, 2, 3])",
    "target += where(k < n, v[k], 0) + sum(M[y, y][y > 0]) + mean(M[:, 1:], axis=0)[0]",
]
NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "1e3", "1e9", "1e18", "1e308", "1e999", "1e-320", "inf", "pi"]
NAMES = ["a", "s", "v", "k", "w", "y", "n", "M", "none", "None"]
OPERATORS = ["+", "-", "*", "/", "^", "@", "<", "==", "and", "or"]
CALLS = [*FUNCTIONS, *FUNCTIONS, *(f"{d}_{kind}" for d in DISTRIBUTIONS for kind in ("pdf", "logpdf"))]
KEYWORDS = ["axis", "size", "rate", "scale", "logit", "mean", "x", "step", "stop"]
DEBRIS = [
    *"()[]{},:;~='\"#\n.%$!|&\\\0\u00e9\u2212\U0001f600",
    "+=",
    "<-",
    "for",
    "in",
    "ode",
    "not",
    "target",
]


def expression(chance: random.Random, depth: int, names: list[str], draws: bool = False) -> str:
    def operand() -> str:
        return expression(chance, chance.randrange(depth), names, draws)

    def arguments() -> str:
        named = [f"{chance.choice(KEYWORDS)}={operand()}"] * (chance.random() < 0.2)
        return ", ".join([operand() for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3]))] + named)

    def part() -> str:
        return chance.choice([operand(), operand(), ":", f"{operand()}:{operand()}", f"::{operand()}"])

    if not depth:
        return chance.choice(names if chance.random() < 0.65 else NUMBERS)
    forms = [
        lambda: f"({operand()} {chance.choice(OPERATORS)} {operand()})",
        lambda: f"({operand()} {chance.choice(OPERATORS)} {operand()})",
        lambda: f"({chance.choice(['-', 'not '])}{operand()})",
        lambda: f"{chance.choice(CALLS)}({arguments()})",
        lambda: f"{chance.choice(['exp', 'log', 'sum', 'prod'])}({operand()})",
        lambda: f"{operand()}[{', '.join(part() for _ in range(chance.choice([1, 1, 2])))}]",
        lambda: f"[{operand()}, {operand()}]",
    ]
    return chance.choice(
        forms + [lambda: f"{chance.choice(list(DISTRIBUTIONS))}_rng({arguments()})"] * draws
    )()


def mangled(chance: random.Random, text: str, names: list[str]) -> str:
    tokens = re.findall(r"[\w.]+|\s+|.", text)
    for _ in range(chance.choice([1, 1, 2, 4])):
        place, change = chance.randrange(len(tokens)), chance.random()
        if change < 0.6:
            values = [at for at, token in enumerate(tokens) if token in names or token.isdigit()] or [place]
            tokens[chance.choice(values)] = expression(chance, chance.randrange(3), names)
        elif change < 0.75:
            tokens[place] = chance.choice([*DEBRIS, *OPERATORS, *CALLS, *DISTRIBUTIONS])
        elif change < 0.9:
            tokens.insert(place, chance.choice(DEBRIS))
        else:
            tokens[place] *= chance.choice([0, 0, 2, 150, 3000])
    return "".join(tokens)


def random_spec(seed: int) -> dict[str, Any]:
    chance = random.Random(seed)
    target: dict[str, Any] = {"variables": VARIABLES, "data": DATA}
    form = chance.choice(["model"] * 5 + ["loop", "density", "density", "log_density", "derived", "proposal"])
    if form == "model":
        return {"target": target | {"model": mangled(chance, chance.choice(MODELS), [*NAMES, "i", "i"])}}
    if form == "loop":
        text = expression(chance, 3, [*NAMES, "i", "i", "y[i]", "M[i]"])
        return {"target": target | {"model": f"for i in range(n) {{ target += {text} }}"}}
    if form == "derived":
        return {
            "target": target | {"log_density": "-a^2"},
            "derived": {"d": expression(chance, 3, NAMES, True)},
        }
    if form == "proposal":
        draw = f"normal_rng(size=2) + {expression(chance, 2, ['current', 'current[0]'], True)}"
        density = f"normal_pdf(proposed, {expression(chance, 1, ['current', 'proposed'])})"
        claim = chance.choice([{"symmetric": True}, {"density": density}])
        plane = {"variables": [{"name": "x", "shape": [2]}], "log_density": "-x @ x"}
        return {"target": plane, "proposal": {"kind": "custom", "draw": draw, **claim}}
    text = f"sum({expression(chance, 4, NAMES)})"
    return {"target": target | {form: mangled(chance, text, NAMES) if chance.random() < 0.2 else text}}


def attempt(raw: dict[str, Any]) -> str:
    """Builds a spec and evaluates all that it holds. Any exception but a refusal is a fault."""
    try:
        with warnings.catch_warnings(action="error"):
            spec = parse_spec(raw)
            target = build_target(spec.target, limits=LIMITS)
            point = np.array([POINT[: target.dimensions]])
            if "proposal" in raw:
                spec.proposal_spec.build(target, LIMITS).verify(point)
            if not np.isfinite(log_density_at(target, point)[0]):
                target.explain(point[0])
            key, position = graph.placeholder("key", kind="integer"), graph.placeholder("x", point.shape[1:])
            values = build_derived(target, spec.derived, LIMITS).values(position, graph.Random(key))
            graph.evaluate({"values": values}, {"key": [1], "x": point})
    except SpecError as refusal:
        str(refusal).encode()
        return "refused"
    return "built"


class TooSlowError(BaseException):
    pass


def _too_slow(*_: object) -> None:
    raise TooSlowError


def fuzz(
    parser: argparse.ArgumentParser,
    random_spec: Callable[[int, argparse.Namespace], dict[str, Any]],
    attempt: Callable[[dict[str, Any]], str],
) -> None:
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--spec-seconds", type=float, default=10, help="CPU time allowed for one spec")
    parser.add_argument("--memory", type=int, default=2 << 30, help="bytes of address space allowed")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (options.memory, options.memory))
    signal.signal(signal.SIGPROF, _too_slow)
    outcomes: Counter[str] = Counter()
    seed, deadline = options.first_seed, time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        spec = random_spec(seed, options)
        signal.setitimer(signal.ITIMER_PROF, options.spec_seconds)
        try:
            outcomes[attempt(spec)] += 1
        except (Exception, TooSlowError):
            outcomes["failed"] += 1
            spec["target"] = {
                key: spec["target"][key] for key in spec["target"].keys() - {"variables", "data"}
            }
            print(f"seed {seed}: {spec!r:.600}\n{traceback.format_exc(limit=-3, chain=False)}", flush=True)
        seed += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(dict(outcomes), f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")
    sys.exit(bool(outcomes["failed"]))


if __name__ == "__main__":
    fuzz(argparse.ArgumentParser(description=__doc__), lambda seed, _: random_spec(seed), attempt)
