"""A container's health check: `python -m hastings_worker.probe` succeeds if this host has a live worker."""

import socket
import sys

from hastings_worker.errors import StartupError, StoreError
from hastings_worker.settings import Settings
from hastings_worker.store import Store


def main() -> None:
    try:
        names = Store(Settings()).workers()
    except (StartupError, StoreError) as error:
        sys.exit(str(error))
    if socket.gethostname() not in {name.split()[1] for name in names}:
        sys.exit("No worker on this host is alive.")


if __name__ == "__main__":
    main()
