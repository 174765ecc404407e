"""The way in: submitting and finding jobs, batches and datasets."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import httpx

from hastings_service import schemas
from hastings_service.client.batch import Batch
from hastings_service.client.connection import Connection, as_sent, path_of
from hastings_service.client.errors import ClientError
from hastings_service.client.job import Expiry, Job
from hastings_service.tables import Reading

if TYPE_CHECKING:
    import pandas as pd

    from hastings_sampler.posterior.records import Comparison

Spec = Mapping[str, Any]

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 5.0


class Client:
    """`url` and `api_key` default to HASTINGS_URL and HASTINGS_API_KEY. Threads may share a client.

    `timeout` is the longest silence to bear, in seconds, and `retries` how often to repeat a request.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 5,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        http = httpx.Client(
            base_url=_address(url or os.environ.get("HASTINGS_URL") or DEFAULT_URL),
            headers=_authorization(api_key or os.environ.get("HASTINGS_API_KEY", "")),
            timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
            transport=transport,
        )
        self._connection = Connection(http, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def submit(self, spec: Spec, *, key: str | None = None, expire_after: Expiry | None = None) -> Job:
        """Queue a job. With a `key` of your own, submitting again gives the same job, from any process."""
        state = self._connection.post("/v1/jobs", as_sent(spec), key=key, expire_after=expire_after)
        return Job(self._connection, state)

    def run(
        self,
        spec: Spec,
        *,
        timeout: float | None = None,
        progress: bool = True,
        expire_after: Expiry | None = None,
    ) -> Job:
        """Submit a job and wait for it. Raises JobFailedError unless it succeeds."""
        return self.submit(spec, expire_after=expire_after).wait(timeout, progress=progress)

    def job(self, job_id: str) -> Job:
        return Job(self._connection, self._connection.get(path_of("jobs", job_id)))

    def jobs(
        self,
        *,
        status: schemas.Status | None = None,
        labels: Mapping[str, str] | None = None,
        batch: str | None = None,
        parent: str | None = None,
    ) -> Iterator[Job]:
        """Newest first, fetched a page at a time."""
        label = [f"{key}:{value}" for key, value in (labels or {}).items()]
        cursor = None
        while True:
            page = self._connection.get(
                "/v1/jobs", status=status, label=label, batch=batch, parent=parent, cursor=cursor
            )
            yield from (Job(self._connection, state) for state in page["jobs"])
            if (cursor := page["next_cursor"]) is None:
                return

    def compare(self, jobs: Iterable[Job | str], *, timeout: float | None = None) -> "Comparison":
        """Rank jobs of the same observations by LOO, once they have ended."""
        found = [job if isinstance(job, Job) else self.job(job) for job in jobs]
        ids = [job.wait(timeout, progress=False, check=False).id for job in found]
        return cast("Comparison", self._connection.get_when_done("/v1/compare", timeout, jobs=ids))

    def submit_batch(
        self,
        spec: Spec,
        variants: Iterable[Spec],
        *,
        key: str | None = None,
        expire_after: Expiry | None = None,
    ) -> Batch:
        """Queue a job for each variant, which is a JSON merge patch on `spec`."""
        document = {"spec": as_sent(spec), "variants": list(map(as_sent, variants))}
        return self.batch(
            self._connection.post("/v1/batches", document, key=key, expire_after=expire_after)["id"]
        )

    def batch(self, batch_id: str) -> Batch:
        return Batch(self._connection, batch_id)

    def upload(
        self,
        table: "str | PathLike[str] | bytes | pd.DataFrame",
        *,
        name: str | None = None,
        like: str | None = None,
        expire_after: Expiry | None = None,
        **options: Unpack[Reading],
    ) -> schemas.Dataset:
        """Store a CSV file, workbook or Parquet file, given by its path or its bytes, or a data frame.

        `like` is a dataset's id. This table is read as that one was, and gets its types and levels.
        """
        if isinstance(table, str | PathLike):
            body, name = Path(table).read_bytes(), name or Path(table).name
        else:
            body = table if isinstance(table, bytes) else _as_parquet(table)
        dataset = self._connection.upload(
            "/v1/datasets", body, name=name, like=like, expire_after=expire_after, **options
        )
        return cast("schemas.Dataset", dataset)

    def levels(self, dataset_id: str, column: str) -> list[str]:
        """All of a column's levels, in their order."""
        path, levels = f"{path_of('datasets', dataset_id)}/levels", list[str]()
        while True:
            page = self._connection.get(path, column=column, offset=len(levels))
            levels += page["levels"]
            if page["complete"]:
                return levels

    def dataset(self, dataset_id: str) -> schemas.Dataset:
        return cast("schemas.Dataset", self._connection.get(path_of("datasets", dataset_id)))

    def datasets(self) -> list[schemas.Dataset]:
        return cast("list[schemas.Dataset]", self._connection.get("/v1/datasets")["datasets"])

    def expire_dataset(self, dataset_id: str, after: Expiry) -> schemas.Dataset:
        """Have it deleted this many seconds from now or, if jobs use it then, with the last of them."""
        path = f"{path_of('datasets', dataset_id)}/expire"
        return cast("schemas.Dataset", self._connection.post(path, after=after))

    def delete_dataset(self, dataset_id: str) -> None:
        self._connection.delete(path_of("datasets", dataset_id))

    def webhooks(self, *, rotate: bool = False) -> schemas.Webhooks:
        """The origins that a spec's `webhook` may have, and your secret, which `rotate` first replaces."""
        found = (
            self._connection.post("/v1/webhooks/rotate") if rotate else self._connection.get("/v1/webhooks")
        )
        return cast("schemas.Webhooks", found)

    def usage(self) -> schemas.Usage:
        return cast("schemas.Usage", self._connection.get("/v1/usage"))


def _address(url: str) -> httpx.URL:
    fault = ClientError(f"The server's address must be like {DEFAULT_URL}, with http:// or https://.")
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        raise fault from None
    if address.scheme not in ("http", "https") or not address.host:
        raise fault
    return address


def _authorization(api_key: str) -> dict[str, str]:
    """The key is checked here because httpx would quote a bad one in its error."""
    if not (key := api_key.strip()):
        return {}
    if not re.fullmatch(r"[ -~]+", key):
        raise ClientError("The API key holds a character that is not printable ASCII.")
    return {"Authorization": f"Bearer {key}"}


def _as_parquet(frame: "pd.DataFrame") -> bytes:
    """Parquet keeps a categorical only if its categories are text."""
    from hastings_sampler.table import label_of

    named = frame.copy(deep=False)
    for name in frame.select_dtypes("category"):
        named[name] = frame[name].cat.rename_categories(label_of)
    return named.to_parquet()
