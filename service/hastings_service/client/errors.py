"""What the client raises."""

from hastings_service.schemas import ProblemDocument


class ClientError(Exception):
    """The base of the client's errors."""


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
