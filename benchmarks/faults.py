"""Random faults over mixed jobs: none may be lost or stuck, and each must equal an undisturbed run.

python -m benchmarks.faults [--faults 200] [--jobs 500] [--seed 0]
"""

import argparse
import sys
import tempfile

from tests.support.faults import mixed_specs, storm
from tests.support.servers import Server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weight", type=int, default=5, help="the work of the long jobs")
    options = parser.parse_args()
    specs = mixed_specs(options.jobs, options.seed, options.weight)
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2, lease_seconds=2) as server:
        wrongs = storm(server, specs, options.faults, options.seed, print)
        recovered = server.log.count("recovered a task")
    print(f"{options.jobs} jobs, {options.faults} faults, {recovered} tasks recovered, {len(wrongs)} wrong")
    sys.exit("\n".join(wrongs) or None)


if __name__ == "__main__":
    main()
