"""Refusals, as RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from hastings_sampler.errors import Location, Problem, SpecError
from hastings_service.replies import JsonReply
from hastings_service.schemas import FieldError, ProblemDocument

MEDIA_TYPE = "application/problem+json"
# A message may quote the input, so both are bounded to keep a refusal small.
MAX_ERRORS = 20
MAX_MESSAGE = 2000

_MEANINGS = {
    401: "The API key is missing or wrong.",
    403: "The request comes from another site, or names another host.",
    404: "There is no such thing, or it belongs to another key.",
    408: "The body stopped coming.",
    409: "The request doesn't fit the state of what it names.",
    413: "The body is over its limit.",
    422: "A parameter or the body is refused. `errors` names each field and the cause.",
    429: "Too many requests, uploads or queued jobs. Retry after `Retry-After` seconds.",
    503: "Redis can't be reached. Retry after `Retry-After` seconds.",
    507: "The store has no room.",
}
_ANYWHERE = (401, 403, 422, 429, 503)
# The HTTP parser's own refusal, which never reaches the application.
_NOT_HTTP = {
    "description": "The request is not HTTP, or its headers are too long.",
    "content": {"text/plain": {}},
}


class ProblemError(Exception):
    """Ends a request with a problem document. `code` is for programs, and `detail` for people."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        errors: Sequence[Problem] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.errors = errors
        self.headers = headers

    def document(self) -> ProblemDocument:
        document = ProblemDocument(
            type="about:blank",
            title=HTTPStatus(self.status).phrase,
            status=self.status,
            detail=_shorten(self.detail),
            code=self.code,
        )
        if self.errors:
            document["errors"] = [_field_error(problem) for problem in self.errors[:MAX_ERRORS]]
        return document

    def reply(self) -> JsonReply:
        return JsonReply(self.document(), self.status, self.headers, MEDIA_TYPE)


def unprocessable(code: str, *problems: Problem) -> ProblemError:
    return ProblemError(422, code, str(SpecError(*problems[:MAX_ERRORS])), errors=problems)


def invalid(loc: Location, msg: str, code: str = "invalid_request") -> ProblemError:
    return unprocessable(code, Problem(loc, msg))


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's refusals for OpenAPI: these, and the ones that any route may give."""
    content = {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{ProblemDocument.__name__}"}}}
    responses: dict[int | str, dict[str, Any]] = {400: _NOT_HTTP}
    for status in sorted({*statuses, *_ANYWHERE}):
        responses[status] = {"description": _MEANINGS[status], "content": content}
    return responses


def _field_error(problem: Problem) -> FieldError:
    loc = [_shorten(part) if isinstance(part, str) else part for part in problem.loc]
    error = FieldError(loc=loc, msg=_shorten(problem.msg))
    if problem.line is not None:
        error["line"] = problem.line
    if problem.column is not None:
        error["column"] = problem.column
    return error


def _shorten(text: str) -> str:
    """Cut the middle out of a long text, since a message ends with the fix."""
    if len(text) <= MAX_MESSAGE:
        return text
    return f"{text[: MAX_MESSAGE // 2]} ... {text[-MAX_MESSAGE // 2 :]}"
