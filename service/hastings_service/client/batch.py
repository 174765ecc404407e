"""A batch of jobs on a server."""

from typing import TYPE_CHECKING, Self, cast

from hastings_service.client.connection import Connection, path_of
from hastings_service.client.waiting import Progress, wait_until_ended
from hastings_service.schemas import Status

if TYPE_CHECKING:
    from hastings_service.schemas.batches import BatchJob


class Batch:
    def __init__(self, connection: Connection, batch_id: str) -> None:
        self._connection = connection
        self._path = path_of("batches", batch_id)
        self.id = batch_id

    def __repr__(self) -> str:
        return f"<Batch {self.id}>"

    def counts(self) -> dict[Status, int]:
        return cast("dict[Status, int]", self._connection.get(self._path, limit=0)["counts"])

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Self:
        """Wait until every job has ended, well or badly."""
        wait_until_ended(self._look, timeout, progress)
        return self

    def results(self) -> "list[BatchJob]":
        """Each job's id, status, labels, error and summary, in the order of the variants."""
        results, offset = [], 0
        while offset is not None:
            page = self._connection.get(self._path, offset=offset)
            results += page["jobs"]
            offset = page["next_offset"]
        return results

    def cancel(self) -> Self:
        self._connection.post(f"{self._path}/cancel", limit=0)
        return self

    def delete(self) -> None:
        self._connection.delete(self._path)

    def _look(self, seconds: float) -> Progress:
        batch = self._connection.get(self._path, wait=seconds, limit=0)
        done = batch["total"] - batch["counts"]["queued"] - batch["counts"]["running"]
        return Progress(batch["ended"], done / max(1, batch["total"]), f"{done} of {batch['total']} jobs")
