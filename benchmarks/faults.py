"""Random faults over mixed jobs: none may be lost or stuck, and each must equal an undisturbed run.

python -m benchmarks.faults [--faults 200] [--jobs 500] [--seed 0] [--redis private moving sentinel]

The faults and jobs are shared among the kinds of Redis: the private one, and a primary with a replica behind
an address that moves or a Sentinel. Each is too small for the draws, so blocks keep moving to the archive.
That is a folder for the private Redis, and otherwise MinIO, which is killed and paused too.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from tests.support.faults import mixed_specs, storm
from tests.support.replicas import Pair, WatchedPair
from tests.support.s3 import S3Server
from tests.support.servers import Server
from tests.support.waiting import wait_for

PAIRS = {"private": None, "moving": Pair, "sentinel": WatchedPair}
REDIS_BYTES = 48 << 20


def kill(process):
    process.kill()
    time.sleep(1)
    process.start()


def pause(process):
    process.process.send_signal(signal.SIGSTOP)
    time.sleep(3)
    process.process.send_signal(signal.SIGCONT)


def run(kind, specs, faults, seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if PAIRS[kind]:
            pair = stack.enter_context(PAIRS[kind](folder, maxmemory=REDIS_BYTES, appendfsync="always"))
            s3 = stack.enter_context(S3Server(folder / "s3"))
            os.environ.update(s3.variables)
            settings = {"redis_url": pair.url, "archive_url": s3.new_url()}
            more = {"kill archive": partial(kill, s3), "pause archive": partial(pause, s3)}
            archived = partial(s3.files, settings["archive_url"])
        else:
            pair, more, settings = None, {}, {"redis_bytes": REDIS_BYTES}
            archived = partial(files_in, folder / "data" / "archive")
        server = stack.enter_context(Server(folder, workers=2, lease_seconds=2, **settings))
        stack.callback(show_errors, server)
        witness = storm(server, specs, faults, seed, print, pair, more)
        wrongs = witness.judge()
        print(
            f"{kind}: {len(specs)} jobs, {faults} faults, {server.log.count('recovered a task')} tasks "
            f"recovered, {len(archived())} objects archived, {len(wrongs)} wrong"
        )
        return wrongs + left_by_deletion(witness, archived)


def show_errors(server):
    print(*(line for line in server.log.splitlines() if '"level": "error"' in line), sep="\n")


def files_in(folder):
    return [name for _, _, names in os.walk(folder) for name in names]


def left_by_deletion(witness, archived):
    for job_id in list(witness.specs):
        witness.delete(job_id)
    # What a writer that was killed had begun is removed only after two minutes.
    with suppress(TimeoutError):
        wait_for(lambda: not archived(), 180)
    return [f"{path} outlived its job" for path in archived()]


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
