"""A folder of Stan programs, their reference quantiles, and a child process for each run of one."""

import argparse
import gzip
import json
import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np

from hastings_sampler.diagnostics import mean_ess

EXAMPLES = Path(__file__).parent.parent / "examples"
OUTCOMES = ("converges", "struggles", "slow")
# The probabilities of the quantiles that come with a program.
GIVEN_SHARES = (0.1, 0.5, 0.9)
# In standard errors. Thousands of quantiles are compared, and each error is itself an estimate.
MOST_GAP = 5.5


def case_options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--programs",
        type=Path,
        default=EXAMPLES,
        help="a folder of NAME.stan with NAME.json (default: examples), or of NAME.json.gz with\n"
        '"program", "data", and perhaps "stan": {"outcome"} and "reference": {COLUMN: {"quantiles", "ess"}}',
    )
    parser.add_argument("--outcome", nargs="+", choices=OUTCOMES, help="by how Stan's defaults fare")
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="names, or parts of names")
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds for each run (default: 60)")
    return parser


def _read(path):
    if path.suffix == ".gz":
        return json.loads(gzip.decompress(path.read_bytes()))
    data = path.with_suffix(".json")
    return {"program": path.read_text(), "data": json.loads(data.read_text()) if data.exists() else {}}


def chosen_cases(arguments):
    """Each chosen program, with its "name" and "outcome"."""
    paths = sorted([*arguments.programs.glob("*.json.gz"), *arguments.programs.glob("*.stan")])
    names = {path.name.removesuffix(".json.gz").removesuffix(".stan"): path for path in paths}
    if unknown := [part for part in arguments.only if not any(part in name for name in names)]:
        raise SystemExit(f"{arguments.programs} has no program named like {unknown[0] or '*.stan'}.")
    for name, path in names.items():
        if any(part in name for part in arguments.only):
            case = _read(path)
            outcome = case.get("stan", {}).get("outcome", "unrated")
            if not arguments.outcome or outcome in arguments.outcome:
                yield case | {"name": name, "outcome": outcome}


def references(case, folder=None):
    """The case's own reference, and the one that stan_references.py left in `folder` if that is sound."""
    found = [{"shares": GIVEN_SHARES, "columns": case["reference"]}] if case.get("reference") else []
    if folder and (path := folder / f"{case['name']}.json").exists():
        made = json.loads(path.read_text())
        found += [] if made["doubt"] else [made]
    return found


def share_ess(below):
    """The ESS of each column of flags. It is their count where they never change."""
    return np.nan_to_num(mean_ess(below.astype(float)), nan=below[..., 0].size)


def gaps(columns, draws, reference, least_ess):
    """(standard errors, words) for each reference quantile: how far our share below it is from its own."""
    places = {name: place for place, name in enumerate(columns)}
    for name, known in reference["columns"].items():
        # A reference may cover derived columns, which peers don't keep.
        if name not in places:
            continue
        values, points = draws[..., places[name], None], np.array(known["quantiles"])
        shares, rounding = np.array(reference["shares"]), 1e-8 * abs(points)
        # A quantile that many draws equal stands for a range of shares.
        at_most = values <= points + rounding
        found = np.clip(shares, (values < points - rounding).mean((0, 1)), at_most.mean((0, 1)))
        ess = np.maximum(share_ess(at_most), least_ess)
        errors = np.sqrt(shares * (1 - shares) * (1 / ess + 1 / np.array(known["ess"])))
        for share, ours, point, error in zip(shares, found, points, errors, strict=True):
            yield float(abs(ours - share) / error), f"P({name} < {point:.4g}) is {ours:.3f}, not {share}"


def judge(columns, draws, known, least_ess=400):
    """The widest gap from any reference. A run that claims to have converged can't plead a low ESS."""
    widest = max((gap for each in known for gap in gaps(columns, draws, each, least_ess)), default=None)
    return {"gap": widest[0], "where": widest[1]} if widest else {}


def limit_cpu(seconds):
    """The system ends this process after so much more CPU time, even inside native code. 0 lifts it."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def in_child(work, *arguments):
    """The dict that `work` gives in a fork, so that it leaves nothing cached, or else {"failure": why}."""

    def serve():
        # walnutpie's native code writes a line to stderr for each point that a program rejects.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            sender.send(work(*arguments))
        except Exception as error:
            sender.send({"failure": f"{type(error).__name__}: {error}".splitlines()[0][:200]})

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=serve)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        late = child.exitcode == -signal.SIGPROF
        return {"failure": "over the limit" if late else f"crashed with status {child.exitcode}"}
    finally:
        child.join()
        receiver.close()
