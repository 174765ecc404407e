"""What a heavy job does to a small one on the same worker, and how promptly it can be stopped.

python -m benchmarks.neighbours [--seconds 15] [--rows NAME ...]

Small jobs of another key follow one another while the heavy one runs. The wait is the longest that any took,
from submission to its end, beyond what one takes alone. "Cancel" is the time until the worker is idle.
"""

import tempfile
import time
from contextlib import suppress

import psutil

from benchmarks.harness import chosen, median_time, number, options, print_header, print_row, timed
from benchmarks.heavy import HEAVY, SMALL, log_likelihoods
from hastings_sampler import SamplingError, sample
from tests.support.jobs import ENDED, finish, get, submit
from tests.support.servers import Server

KEYS = "heavy-0123456789abcdef", "small-0123456789abcdef"
LOOK_SECONDS = 0.05


def as_key(server, key):
    server.client.headers["Authorization"] = f"Bearer {key}"
    return server.client


def run_small(server):
    client = as_key(server, KEYS[1])
    assert finish(client, submit(client, SMALL))["status"] == "succeeded"


def until_idle(worker):
    """Until the worker has no compiler running, and uses next to no processor time."""
    while worker.cpu_percent(LOOK_SECONDS) > 25 or worker.children():
        pass


def beside(server, spec, seconds):
    """The longest that a small job takes, and then the time to cancel."""
    job_id, times, end = submit(as_key(server, KEYS[0]), spec), [], time.monotonic() + seconds
    while time.monotonic() < end and get(as_key(server, KEYS[0]), job_id)["status"] not in ENDED:
        times.append(timed(run_small, server)[0])
        time.sleep(0.3)
    server.client.delete(
        f"/v1/jobs/{job_id}", headers={"Authorization": f"Bearer {KEYS[0]}"}
    ).raise_for_status()
    return max(times), timed(until_idle, psutil.Process(*server.children("worker")))[0]


def capped(server, spec):
    """The time that a job with `max_seconds` of 1 has from the worker, and in `sample()`."""
    client, spec = as_key(server, KEYS[0]), spec | {"until": {"max_seconds": 1}}
    job = finish(client, submit(client, spec))
    client.delete(f"/v1/jobs/{job['id']}").raise_for_status()
    began = time.monotonic()
    with suppress(SamplingError):
        sample(spec)
    return job["worker_seconds"], time.monotonic() - began


def many_columns(rows):
    """Processor time for the fit alone, and for drawing and checking its derived columns."""

    def processor_time(work):
        began = time.process_time()
        return work(), time.process_time() - began

    fixed = {"draws": 512, "seed": 1}
    _, alone = processor_time(lambda: sample(log_likelihoods(rows, derived=False) | fixed, cores=1).summary)
    result, drawing = processor_time(lambda: sample(log_likelihoods(rows) | fixed, cores=1))
    return alone, drawing, processor_time(lambda: result.summary)[1]


def main():
    parser = options(__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--columns", type=int, default=31_022)
    arguments = parser.parse_args()
    print_header("Seconds", "Heavy job", "Longest wait", "Cancel", "`max_seconds` of 1", "in `sample()`")
    with tempfile.TemporaryDirectory() as folder, Server(folder, api_keys=",".join(KEYS)) as server:
        alone = median_time(lambda: run_small(server), 5)
        for name in chosen(HEAVY, arguments):
            longest, cancel = beside(server, spec := HEAVY[name](), arguments.seconds)
            print_row(name, *map(number, (longest - alone, cancel, *capped(server, spec))))
    print_header("Processor seconds", "Derived columns", "The fit alone", "Drawing", "Checking")
    print_row(f"{arguments.columns:,}", *map(number, many_columns(arguments.columns)))


if __name__ == "__main__":
    main()
