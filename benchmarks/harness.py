"""What the benchmarks share: one core, their options, the peers' saved figures, and Markdown tables."""

import argparse
import gc
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

HASTINGS = "hastings"
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "JAX_ENABLE_X64": "1",
    "JAX_PLATFORMS": "cpu",
    # The last flag compiles small loops whole, which makes JAX up to twice as fast here.
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512 "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536",
}
# These would hold BLAS to an older CPU's kernels.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def pin() -> None:
    """Starts the script again on one core, since libraries read these settings as they load."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    wanted = {name: value for name, value in os.environ.items() if name not in UNSET} | ENVIRONMENT
    if wanted != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, wanted)


def options(description: str | None, peers: Iterable[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", default=[""], help="only rows whose names contain one of these")
    if names := list(peers):
        scratch = Path(tempfile.gettempdir()) / f"hastings-{Path(sys.argv[0]).stem}.json"
        parser.add_argument("--peers", nargs="+", choices=names, default=names)
        parser.add_argument(
            "--only", choices=[HASTINGS, "peers"], help="the others' figures come from --saved"
        )
        parser.add_argument("--saved", type=Path, default=scratch, help=f"default: {scratch}")
    return parser


def chosen(names: Iterable[str], arguments: argparse.Namespace) -> list[str]:
    return [name for name in names if any(part in name for part in arguments.rows)]


class Figures:
    """Each sampler's figures for each row. They are saved as they come, so one side can be rerun alone."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.samplers = [HASTINGS, *arguments.peers]
        self.to_run = {None: self.samplers, HASTINGS: [HASTINGS], "peers": arguments.peers}[arguments.only]
        self._path: Path = arguments.saved
        self._rows = json.loads(self._path.read_text()) if self._path.exists() else {}

    def record(self, row: str, sampler: str, figures: dict[str, Any]) -> None:
        self._rows.setdefault(row, {})[sampler] = figures
        self._path.write_text(json.dumps(self._rows))

    def row(self, row: str) -> dict[str, dict[str, Any]]:
        return {name: each for name, each in self._rows.get(row, {}).items() if name in self.samplers}


def timed(work: Callable[..., Result], *arguments: Any, **keywords: Any) -> tuple[float, Result]:
    began = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - began, result


def median_time(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(timed(work)[0] for _ in range(repeats))


def settle() -> None:
    """Before a first call, so that it isn't charged for collecting among the objects that peers have made."""
    gc.collect()
    gc.freeze()


def best_time(work: Callable[[], Result], patience: float) -> tuple[float, Result]:
    """The best of three calls, or of fewer once they have taken `patience` seconds, and the last result."""
    times = []
    while True:
        seconds, result = timed(work)
        times.append(seconds)
        if len(times) == 3 or sum(times) > patience:
            return min(times), result
        # Freed first, so that the next call can have the same memory.
        del result


def number(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def print_header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_ratios(label: str, ratios: Sequence[float]) -> None:
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\n{label}: geometric mean {mean:.2f}x, least {min(ratios):.2f}x, over {len(ratios)} rows.")
