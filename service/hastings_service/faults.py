"""Turns what the sampler, the store and the framework raise into problem documents."""

from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hastings_sampler.errors import Problem, SpecError
from hastings_service.problems import ProblemError, invalid, unprocessable
from hastings_service.replies import JsonReply
from hastings_worker import errors

_STORE_REFUSALS: dict[type[Exception], tuple[int, str]] = {
    errors.NotFoundError: (404, "not_found"),
    errors.BlobGoneError: (404, "not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.ParentDeletedError: (409, "parent_deleted"),
    errors.QueueFullError: (429, "queue_full"),
    errors.UnavailableError: (503, "store_unavailable"),
    errors.ArchiveGapError: (503, "missing_from_archive"),
    errors.FormatError: (503, "unknown_format"),
    errors.StoreFullError: (507, "store_full"),
}


def as_problem(error: Exception) -> ProblemError:
    match error:
        case ProblemError():
            return error
        case SpecError() if error.problems[0].loc[:1] in (("query",), ("points",)):
            return unprocessable("invalid_request", *error.problems)
        case SpecError():
            return unprocessable("invalid_spec", *error.problems)
        case RequestValidationError():
            # The input is left out: it may be huge, or not be JSON.
            problems = [Problem(tuple(fault["loc"]), fault["msg"]) for fault in error.errors()]
            return unprocessable("invalid_request", *problems)
        case errors.IdempotencyError():
            return invalid(("header", "Idempotency-Key"), str(error), "idempotency_key_reused")
        case errors.LimitError():
            return ProblemError(422, "invalid_request", str(error), errors=[Problem((), str(error))])
        case errors.StoreError() if type(error) in _STORE_REFUSALS:
            status, code = _STORE_REFUSALS[type(error)]
            headers = {"Retry-After": "1"} if status in (429, 503) else None
            return ProblemError(status, code, str(error), headers=headers)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return ProblemError(error.status_code, code, f"{error.detail}. See /docs.", headers=error.headers)
        case ClientDisconnect():
            return ProblemError(400, "incomplete_body", "The connection closed before the body ended.")
        case _:
            return ProblemError(500, "internal_error", "The service failed. Its log has the cause.")


def add_fault_handlers(app: FastAPI) -> None:
    async def reply(_: Request, error: Exception) -> JsonReply:
        return as_problem(error).reply()

    expected = (
        ProblemError,
        SpecError,
        RequestValidationError,
        errors.StoreError,
        HTTPException,
        ClientDisconnect,
    )
    # Starlette raises again what only the handler of Exception catches, so that the server logs it.
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, reply)
