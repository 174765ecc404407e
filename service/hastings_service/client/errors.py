"""What the client raises."""

from typing import TYPE_CHECKING

from hastings_service.schemas import ProblemDocument

if TYPE_CHECKING:
    from hastings_service.client.job import Job


class ClientError(Exception):
    """The base of the errors below."""


class UnreachableError(ClientError):
    """No whole reply came, even after the retries."""


class ApiError(ClientError):
    """The server refused a request. For a bad spec, `errors` names each field and the cause."""

    def __init__(self, problem: ProblemDocument) -> None:
        self.status = problem["status"]
        self.code = problem["code"]
        self.errors = problem.get("errors", [])
        causes = [f"{'.'.join(map(str, error['loc'])) or 'spec'}: {error['msg']}" for error in self.errors]
        super().__init__("\n".join(causes).removeprefix("body: ") or problem["detail"])


class JobFailedError(ClientError):
    """A job failed or was cancelled. The draws that it made can still be read from `job`."""

    def __init__(self, job: "Job") -> None:
        error = job.state["error"] or {"code": "cancelled", "message": "The job was cancelled."}
        super().__init__(f"{error['code']}: {error['message']} (job {job.id})")
        self.job = job
        self.code = error["code"]
