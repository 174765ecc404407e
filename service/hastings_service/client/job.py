"""One job on a server: waiting for it, steering it, and reading its draws."""

from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, TypedDict, Unpack, cast

import httpx
import numpy as np
from numpy.typing import NDArray

from hastings_service import schemas
from hastings_service.client.connection import Connection, as_columns, path_of
from hastings_service.client.errors import ClientError
from hastings_service.client.waiting import LONGEST_WAIT, Progress, wait_until_ended
from hastings_service.exports import FormatName, format_of
from hastings_service.files import replacing

if TYPE_CHECKING:
    import arviz
    import pandas as pd

    from hastings_sampler.diagnostics import Summary
    from hastings_sampler.posterior.records import Loo, Predictions, PredictiveCheck

STREAMED_VALUES = 1 << 21

Expiry = float | Literal["never"]


class Selection(TypedDict, total=False):
    """Which draws to read. An array's name stands for all its elements, and `log_density` is a column too."""

    columns: Sequence[str] | None
    chains: Sequence[int] | None
    offset: int
    limit: int
    phase: Literal["sampling", "burn_in"]
    # For netCDF: "log_likelihood" and "posterior_predictive".
    include: Sequence[str] | None


class Job:
    """`state` is the job as the server last showed it."""

    def __init__(self, connection: Connection, state: schemas.Job) -> None:
        self._connection = connection
        self._path = path_of("jobs", state["id"])
        self.state = state

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.status}>"

    @property
    def id(self) -> str:
        return self.state["id"]

    @property
    def status(self) -> schemas.Status:
        return self.state["status"]

    @property
    def columns(self) -> list[str]:
        return self.state["columns"]

    def refresh(self) -> Self:
        self.state = self._connection.get(self._path)
        return self

    def wait(self, timeout: float | None = None, *, progress: bool = True, check: bool = True) -> Self:
        """Wait until the job has ended and been checked. With `check`, raise unless it succeeded."""
        wait_until_ended(self._look, timeout, progress)
        if check and self.status != "succeeded":
            raise JobFailedError(self)
        return self

    def cancel(self) -> Self:
        """Stop the job. Its draws are kept."""
        self.state = self._connection.post(f"{self._path}/cancel")
        return self

    def extend(
        self, draws: int | None = None, *, until: Mapping[str, float] | None = None, key: str | None = None
    ) -> Self:
        """Go on with the same chains, for `draws` more of each or `until` a precision."""
        goal = {name: value for name, value in (("draws", draws), ("until", until)) if value is not None}
        self.state = self._connection.post(f"{self._path}/extend", goal, key=key)
        return self

    def expire(self, after: Expiry) -> Self:
        """Have the job deleted this many seconds from now or, if it has not ended, from its end."""
        self.state = self._connection.post(f"{self._path}/expire", after=after)
        return self

    def delete(self) -> None:
        self._connection.delete(self._path)

    def spec(self) -> dict[str, Any]:
        return cast("dict[str, Any]", self._connection.get(self._path, include="spec")["spec"])

    def summary(self, interval: float | None = None) -> "Summary":
        """With an `interval` such as 0.95, each column has its `lower` and `upper` ends too."""
        return cast("Summary", self._connection.get(f"{self._path}/summary", interval=interval))

    def derive(
        self,
        derived: Mapping[str, str] | None = None,
        *,
        wait: bool = True,
        key: str | None = None,
        expire_after: Expiry | None = None,
        **fields: Any,
    ) -> "Job":
        """A job of new columns for these draws. `fields` are `predict`, `groups`, `seed` and `labels`."""
        document = {"derived": derived, **fields, "predict": as_columns(fields.get("predict"))}
        state = self._connection.post(
            f"{self._ended(None)}/derive", document, key=key, expire_after=expire_after
        )
        return Job(self._connection, state).wait(progress=False) if wait else Job(self._connection, state)

    def predictions(self, interval: float = 0.9) -> "Predictions":
        """The rows that this job predicts, each with its predictions."""
        path = f"{self._ended(None)}/predictions"
        whole: Predictions = self._connection.get(path, interval=interval)
        while not whole["complete"]:
            page = self._connection.get(path, interval=interval, offset=whole["next_offset"])
            whole = page | {"offset": 0, "rows": whole["rows"] + page["rows"]}
        return whole

    def loo(self, *, timeout: float | None = None) -> "Loo":
        found = self._connection.get_when_done(f"{self._ended(timeout)}/loo", timeout)
        found["pareto_k"] = [np.inf if k is None else k for k in found["pareto_k"]]
        return cast("Loo", found)

    def ppc(self, *, prior: bool = False, timeout: float | None = None) -> "PredictiveCheck":
        """A posterior predictive check, or a prior one."""
        found = self._connection.get_when_done(f"{self._ended(timeout)}/ppc", timeout, prior=prior)
        return cast("PredictiveCheck", found)

    def plot_data(self, plot: str, **parameters: Any) -> Any:
        return self._connection.get(f"{self._path}/plots/{plot}", **parameters)

    def samples(self, **selection: Unpack[Selection]) -> NDArray[np.float64]:
        """The draws so far, as (chain, draw, column)."""
        return _as_array(self._in_memory("npy", selection))

    def sample_stats(self, **selection: Unpack[Selection]) -> dict[str, NDArray[np.float64]]:
        """(chain, draw) by name: `lp`, and what the sampler tells of each step, such as `diverging`."""
        names = np.atleast_1d(selection.get("columns") or self.refresh().state["sample_stats"]).tolist()
        if selection.get("phase") == "burn_in" and not selection.get("columns"):
            names = ["lp"]
        self._fetch("npy", {**selection, "columns": names}, file := BytesIO(), "sample-stats")
        return dict(zip(names, _as_array(file).transpose(2, 0, 1), strict=True))

    def stream(self, **selection: Unpack[Selection]) -> Iterator[NDArray[np.float64]]:
        """Arrays (chain, draw, column) of new draws as they come. Raises at the end if the job failed."""
        offset = selection.get("offset", 0)
        stop = offset + selection["limit"] if "limit" in selection else None
        step = max(1, STREAMED_VALUES // (self.state["chains"] * len(self.columns)))
        complete = False
        while not complete and offset != stop:
            page = {"offset": offset, "limit": step if stop is None else min(step, stop - offset)}
            headers = self._fetch("npy", {**selection, **page, "wait": LONGEST_WAIT}, file := BytesIO())
            offset, complete = int(headers["Hastings-Next-Offset"]), headers["Hastings-Complete"] == "true"
            if (block := _as_array(file)).size:
                yield block
        if complete and self.refresh().status == "failed":
            raise JobFailedError(self)

    def to_pandas(self, **selection: Unpack[Selection]) -> "pd.DataFrame":
        """A row for each draw, with the columns `chain`, `draw`, and then the job's."""
        import pandas as pd

        return pd.read_parquet(self._in_memory("parquet", selection))

    def to_arviz(self, **selection: Unpack[Selection]) -> "arviz.InferenceData":
        import arviz

        data = arviz.from_netcdf(self._in_memory("netcdf", selection))  # type: ignore[no-untyped-call]
        return cast("arviz.InferenceData", data.load())

    def download(self, path: str | PathLike[str], **selection: Unpack[Selection]) -> None:
        """Save the draws in the format that the extension names: .npy, .csv, .parquet or .nc."""
        format_name = format_of(Path(path).suffix)
        with replacing(Path(path)) as file:
            self._fetch(format_name, selection, file)

    def _ended(self, timeout: float | None) -> str:
        """Its path, once it has ended."""
        return self.wait(timeout, progress=False, check=False)._path

    def _look(self, seconds: float) -> Progress:
        self.state = state = self._connection.get(self._path, wait=seconds)
        ended = self.status not in ("queued", "running") and state["phase"] is None
        activity = state["waiting"]["message"] if state["waiting"] else state["phase"] or self.status
        return Progress(ended, state["progress"], activity)

    def _in_memory(self, format_name: FormatName, selection: Selection) -> BytesIO:
        self._fetch(format_name, selection, file := BytesIO())
        file.seek(0)
        return file

    def _fetch(
        self, format_name: FormatName, selection: Mapping[str, Any], sink: BinaryIO, route: str = "samples"
    ) -> httpx.Headers:
        parameters = {**selection, "format": format_name}
        for name in ("columns", "chains"):
            if parameters.get(name) is not None:
                # Left empty, a list would vanish from the query and so select everything.
                parameters[name] = np.atleast_1d(parameters[name]).tolist() or ""
        return self._connection.download(f"{self._path}/{route}", parameters, sink)


def _as_array(file: BytesIO) -> NDArray[np.float64]:
    """The array in an npy file, sharing its memory."""
    file.seek(0)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return np.frombuffer(file.getbuffer(), dtype, offset=file.tell()).reshape(shape)


class JobFailedError(ClientError):
    """A job failed or was cancelled. The draws that it made can still be read from `job`."""

    def __init__(self, job: Job) -> None:
        error = job.state["error"] or {"code": "cancelled", "message": "The job was cancelled."}
        super().__init__(f"{error['code']}: {error['message']} (job {job.id})")
        self.job = job
        self.code = error["code"]
