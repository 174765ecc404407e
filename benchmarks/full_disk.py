"""A real disk that fills under a running job, with every process killed while it is full.

python -m benchmarks.full_disk

Needs Linux, with `unshare` and `ip`. The disk is a small tmpfs that nothing else sees.
"""

import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.namespaces import enter_private_namespaces, run
from hastings_worker.supervision.redis_program import find_redis_server
from tests.support.filling import survive_filling
from tests.support.servers import Server


@contextmanager
def filled(disk, server):
    with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(1 << 20))
    yield
    print("killing every process, and starting again on the full disk", flush=True)
    server.kill()
    server.start()
    (disk / "filler").unlink()


def main():
    # It may have to be installed, which needs the network that is about to be left.
    find_redis_server()
    enter_private_namespaces("benchmarks.full_disk")
    with tempfile.TemporaryDirectory() as folder:
        disk = Path(folder, "disk")
        disk.mkdir()
        run("mount -t tmpfs -o size=64m tmpfs", disk)
        try:
            with Server(folder, data_dir=disk / "data") as server:
                survive_filling(server.client, filled(disk, server), "disk")
        finally:
            run("umount --lazy", disk)
    print("The refusals were clear, nothing was lost, and the job went on when there was room.")


if __name__ == "__main__":
    main()
