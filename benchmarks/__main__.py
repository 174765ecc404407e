"""Runs every timing, one after another, and prints their tables. Needs the `benchmarks` extra.

python -m benchmarks [NAME ...]

Each is a module with options of its own, as in `python -m benchmarks.steps --help`.
"""

import subprocess
import sys

TIMINGS = [
    "survey",
    "steps",
    "effective",
    "matrices",
    "large_models",
    "cores",
    "python_target",
    "diagnostics",
    "loo",
    "http_latency",
    "formulas",
    "formula_answers",
    "stan_service",
    "stan_programs",
    "stan_answers",
    "storage",
    "archive",
    "tables",
    "exports",
    "plots",
    "scaling",
    "growth",
    "neighbours",
    "memory",
    "generated",
]

failed = []
for name in sys.argv[1:] or TIMINGS:
    print(f"\n## {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
