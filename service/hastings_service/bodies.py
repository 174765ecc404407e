"""Request bodies: read up to a limit, and parsed as JSON whatever their content type."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BytesIO
from typing import TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from hastings_sampler.errors import Problem, suggest
from hastings_service.checking import release_after
from hastings_service.problems import ProblemError, invalid, unprocessable

Parsed = TypeVar("Parsed", bound=BaseModel)


# How long a body may pause, so that a client that has vanished doesn't keep its part of the allowance.
PAUSE_SECONDS = 60


class BodyReader:
    """Reads bodies, and bounds the bytes of them that each owner has in memory at once."""

    def __init__(self, allowance: int, pause_seconds: float = PAUSE_SECONDS) -> None:
        self._allowance = allowance
        self._pause_seconds = pause_seconds
        self._held = Counter[str]()

    @asynccontextmanager
    async def read(self, request: Request, owner: str, limit: int, advice: str) -> AsyncIterator[bytes]:
        """The whole body, which counts until the block ends. One that declares too much is refused unread."""
        if int(request.headers.get("content-length", 0)) > limit:
            raise _too_large(limit, advice)
        body, size, chunks = BytesIO(), 0, request.stream()
        try:
            while chunk := await self._next(chunks):
                size += len(chunk)
                self._held[owner] += len(chunk)
                if size > limit:
                    raise _too_large(limit, advice)
                if self._held[owner] > self._allowance:
                    detail = f"Your open requests are over {self._allowance:,} bytes. Send fewer at once."
                    raise ProblemError(429, "too_many_bodies", detail, headers={"Retry-After": "1"})
                body.write(chunk)
            yield body.getvalue()
        finally:
            self._held[owner] -= size
            body.close()
            release_after(size)

    async def _next(self, chunks: AsyncIterator[bytes]) -> bytes:
        try:
            async with asyncio.timeout(self._pause_seconds):
                return await anext(chunks, b"")
        except TimeoutError:
            detail = f"No more of the body came for {self._pause_seconds:g} s."
            raise ProblemError(408, "incomplete_body", detail, headers={"Connection": "close"}) from None


def _too_large(limit: int, advice: str) -> ProblemError:
    return ProblemError(413, "body_too_large", f"The body is over the limit of {limit:,} bytes. {advice}")


def parse_json(body: bytes) -> object:
    if not body:
        raise invalid(("body",), "The body is empty. Send a JSON object.", "invalid_json")
    try:
        return orjson.loads(body.decode(json.detect_encoding(body)))
    except UnicodeDecodeError as error:
        message = f"The body is not {error.encoding.upper()} text: see byte {error.start}."
        raise invalid(("body",), message, "invalid_json") from None
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20]
        where = f"line {error.lineno}, column {error.colno}" + (f", at {near!r}" if near else "")
        message = f"The body is not JSON: {error.msg} ({where})."
        raise unprocessable("invalid_json", Problem(("body",), message, error.lineno, error.colno)) from None


def parse_model(model: type[Parsed], raw: object) -> Parsed:
    """Check the outer fields of a body. What they hold of a spec is for the sampler to check."""
    if not isinstance(raw, dict):
        raise invalid(("body",), f"The body must be a JSON object with {' and '.join(model.model_fields)}.")
    for name in raw:
        if name not in model.model_fields:
            raise invalid((name,), f"There is no field {name!r}.{suggest(name, model.model_fields)}")
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        problems = [Problem(fault["loc"], fault["msg"]) for fault in error.errors(include_input=False)]
        raise unprocessable("invalid_request", *problems) from None
