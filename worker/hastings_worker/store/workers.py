"""What a worker is called in the store, and taking it off RQ's lists."""

import socket
from contextlib import suppress
from pathlib import Path

from rq import Worker
from rq.exceptions import InvalidJobOperation, NoSuchJobError
from rq.serializers import JSONSerializer

from hastings_worker.store.address import connect
from hastings_worker.store.connection import translated_errors
from hastings_worker.store.slices import SliceJob

# Containers have host names of their own, but share this with their machine.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def lease_name(rq_name: str) -> str:
    """For an RQ worker of this host: "MACHINE HOST NAME"."""
    host = socket.gethostname()
    return f"{_BOOT_ID.read_text()[:8] if _BOOT_ID.exists() else host} {host} {rq_name}"


def strike_off(rq_name: str, url: str) -> None:
    """RQ would go on showing a worker that ended abruptly, and the job that it was running, for minutes."""
    key = Worker.redis_worker_namespace_prefix + rq_name
    # A client of its own, as RQ lengthens the timeout of any that it makes a worker with.
    with translated_errors(), connect(url) as client:
        if worker := Worker.find_by_key(key, client, SliceJob, serializer=JSONSerializer):
            with suppress(NoSuchJobError, InvalidJobOperation):
                if job := worker.get_current_job():
                    job.delete()
            worker.register_death()
