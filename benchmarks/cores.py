"""Default jobs on two cores against one: in `sample()`, and on two workers against one.

The serial share is Karp and Flatt's, from the measured speed-up. With it, Amdahl's law gives the speed-up to
expect on more cores, up to the number of ways in which that job's kernels can be split.
"""

import hashlib
import io
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import redis

import hastings_sampler
from benchmarks import harness, large_targets
from benchmarks.harness import number, timed
from benchmarks.scaling import serving
from hastings_sampler.codegen import pieces
from tests.support.jobs import finish, submit

SERIES = """
noise ~ half_normal(1)
drift ~ half_normal(1)
level[0] ~ normal(0, 5)
level[1:] ~ student_t(4, level[:-1], drift)
y ~ student_t(4, level, noise)
"""


def series(length):
    """It has as many variables as rows, so its loops are short, and the cores take chains instead."""
    random = np.random.default_rng(3)
    y = np.cumsum(0.5 * random.standard_t(4, length)) + 0.5 * random.standard_t(4, length)
    variables = [{"name": name, "lower": 0} for name in ("noise", "drift")]
    return {
        "model": SERIES,
        "variables": [*variables, {"name": "level", "shape": [length]}],
        "data": {"y": y},
    }


# Each with the most cores that its chains can use, if its rows are not what is shared.
JOBS = {
    "logistic, 1,000,000 x 20": (lambda: large_targets.logistic(1_000_000, 20), None),
    "logistic, 50,000 x 200": (lambda: large_targets.logistic(50_000, 200), None),
    "200,000 rows in 2,000 groups": (lambda: large_targets.logistic(200_000, 5, 2000), None),
    "Gaussian process, 500 points": (lambda: large_targets.process(500), 8),
    "a series of 1,500 latent levels": (lambda: series(1500), 4),
}


def in_process(name, cores):
    """The seconds, a digest of the draws, and the most pieces of any loop."""
    hastings_sampler.sample({"target": {"name": "normal"}, "seed": 1})
    target, counts, count = JOBS[name][0](), [1], pieces.count_pieces
    pieces.count_pieces = lambda nest: counts.append(count(nest)) or counts[-1]
    seconds, result = timed(hastings_sampler.sample, {"target": target, "seed": 1}, cores=cores)
    return seconds, hashlib.sha256(result.samples.tobytes()).digest(), max(counts)


def locally(name):
    """Each run is a new process, and so compiles for itself."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        seconds, digests, counts = zip(*pool.map(in_process, [name] * 2, (1, 2)), strict=True)
    assert digests[0] == digests[1], "The draws differ."
    return seconds, counts[0]


def posted(client, target):
    """The target as JSON. A regression's data go in a table, with a column for each of X's."""
    data = {name: np.asarray(value) for name, value in target["data"].items()}
    if (matrix := data.pop("X", None)) is None:
        return target | {"data": {name: value.tolist() for name, value in data.items()}}
    columns = {f"x{place}": column for place, column in enumerate(matrix.T)}
    pq.write_table(pa.table(data | columns), file := io.BytesIO())
    table = client.post("/v1/datasets", content=file.getvalue(), timeout=300).raise_for_status().json()
    model = f"X = transpose([{', '.join(columns)}])\n{target['model']}"
    return {"variables": target["variables"], "model": model, "dataset": table["id"]}


def served(target):
    """The seconds with one worker and with two, and the MiB that Redis took in and sent during each."""
    seconds, traffic = [], []
    for workers in (1, 2):
        with serving(workers) as server, redis.Redis.from_url(server.redis_url) as store:
            client, spec = server.client, {"target": posted(server.client, target), "seed": 1}
            store.config_resetstat()
            taken, job = timed(lambda client=client, spec=spec: finish(client, submit(client, spec)))
            assert job["status"] == "succeeded", job["error"]
            seconds.append(taken)
            traffic.append(sum(store.info()[f"total_net_{way}_bytes"] for way in ("input", "output")) / 2**20)
    return seconds, traffic


def pair(seconds):
    return f"{number(seconds[0])}, {number(seconds[1])}: {seconds[0] / seconds[1]:.2f}x"


def main():
    parser = harness.options(__doc__)
    parser.add_argument("--local", action="store_true", help="leave the service out")
    arguments = parser.parse_args()
    heads = "Job", "`sample()`", "Workers", "Redis, MiB", "Serial share", "Ways", "On 16", "On 64"
    harness.print_header("Seconds on one core and on two", *heads)
    for name in harness.chosen(JOBS, arguments):
        make, ways = JOBS[name]
        seconds, count = locally(name)
        service = ["", ""]
        if not arguments.local:
            waits, traffic = served(make())
            service = [pair(waits), ", ".join(map(number, traffic))]
        serial, ways = max(2 * seconds[1] / seconds[0] - 1, 0), ways or count
        expected = (f"{1 / (serial + (1 - serial) / min(cores, ways)):.1f}x" for cores in (16, 64))
        harness.print_row(name, pair(seconds), *service, f"{serial:.0%}", ways, *expected)


if __name__ == "__main__":
    main()
