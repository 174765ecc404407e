"""Random faults over mixed jobs: none may be lost or stuck, and each must equal an undisturbed run.

python -m benchmarks.faults [--faults 200] [--jobs 500] [--seed 0] [--redis private moving sentinel]

The faults and jobs are shared among the kinds of Redis: the private one, and a primary with a replica behind
an address that moves or a Sentinel. Each is too small for the draws, so blocks keep moving to the archive.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.faults import mixed_specs, storm
from tests.support.replicas import Pair, WatchedPair
from tests.support.servers import Server
from tests.support.waiting import wait_for

PAIRS = {"private": None, "moving": Pair, "sentinel": WatchedPair}
REDIS_BYTES = 64 << 20


def run(kind, specs, faults, seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive, pair = folder / "archive", None
        archive.mkdir()
        settings = {"archive_url": archive.as_uri(), "redis_bytes": REDIS_BYTES}
        if PAIRS[kind]:
            pair = stack.enter_context(PAIRS[kind](folder, maxmemory=REDIS_BYTES, appendfsync="always"))
            settings["redis_url"] = pair.url
        server = stack.enter_context(Server(folder, workers=2, lease_seconds=2, **settings))
        witness = storm(server, specs, faults, seed, print, pair)
        wrongs = witness.judge()

        def archived():
            return [path for path in archive.rglob("*") if path.is_file()]

        print(
            f"{kind}: {len(specs)} jobs, {faults} faults, {server.log.count('recovered a task')} tasks "
            f"recovered, {len(archived())} objects archived, {len(wrongs)} wrong"
        )
        for job_id in list(witness.specs):
            witness.delete(job_id)
        # What a writer that was killed had begun is removed only after two minutes.
        with suppress(TimeoutError):
            wait_for(lambda: not archived(), 180)
        return wrongs + [f"{path} outlived its job" for path in archived()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weight", type=int, default=5, help="the work of the long jobs")
    parser.add_argument("--redis", nargs="+", choices=PAIRS, default=list(PAIRS))
    options = parser.parse_args()
    specs, wrongs = mixed_specs(options.jobs, options.seed, options.weight), []
    for number, kind in enumerate(options.redis):
        share = slice(number, None, len(options.redis))
        wrongs += run(kind, specs[share], len(range(options.faults)[share]), options.seed + number)
    print(f"{options.jobs} jobs, {options.faults} faults, {len(wrongs)} wrong")
    sys.exit("\n".join(wrongs) or None)


if __name__ == "__main__":
    main()
