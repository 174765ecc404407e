"""Time each plot route on finished jobs of several shapes.

python -m benchmarks.plots [--values 10000000] [--repeats 9]

A time is the median over HTTP, with the slowest in brackets. The service keeps no plot between requests.
"""

import argparse
import statistics
import tempfile

from benchmarks.exports import spec_for
from benchmarks.harness import number, print_header, print_row, timed
from hastings_service.client import Client
from tests.support.servers import Server

PLOTS = ["histogram", "trace", "running_mean", "autocorrelation", "pairs"]
# Chains and columns.
SHAPES = [(1, 1), (8, 1), (64, 1), (16, 10), (1024, 2), (16_384, 1), (8, 500)]


def measure(server, job, plot, repeats):
    def fetch():
        return server.client.get(f"/v1/jobs/{job.id}/plots/{plot}").raise_for_status()

    runs = [timed(fetch) for _ in range(repeats)]
    times = [1000 * seconds for seconds, _ in runs]
    return f"{number(statistics.median(times))} ({number(max(times))})", len(runs[0][1].content)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--values", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, workers=2) as server,
        Client(server.url) as client,
    ):
        title = f"Plots of {arguments.values:,} values, in ms."
        print_header(title, "chains x columns", *PLOTS, "largest reply, kB")
        for chains, columns in SHAPES:
            job = client.run(spec_for(chains, columns, arguments.values), progress=False)
            times, sizes = zip(
                *(measure(server, job, plot, arguments.repeats) for plot in PLOTS), strict=True
            )
            print_row(f"{chains} x {columns}", *times, number(max(sizes) / 1000))
            job.delete()


if __name__ == "__main__":
    main()
