"""Many clients that wait for one job."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from tests.support.jobs import endless, submit


def wait_together(server, clients):
    """Send every request, then cancel the job. Gives the status that each client is told."""
    job_id = submit(server.client, endless())
    with ExitStack() as stack:
        address = server.url.removeprefix("http://")
        connections = [
            stack.enter_context(closing(HTTPConnection(address, timeout=120))) for _ in range(clients)
        ]
        for connection in connections:
            connection.request("GET", f"/v1/jobs/{job_id}?wait=60")
        # These queue behind the others, which are therefore waiting when the job ends.
        server.client.get(f"/v1/jobs/{job_id}?wait=0.5")
        server.client.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
        return [json.load(connection.getresponse())["status"] for connection in connections]
