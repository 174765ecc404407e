"""Request bodies: read up to a limit, and parsed as JSON whatever their content type."""

import json
from typing import TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from hastings_sampler.errors import Problem, suggest
from hastings_service.problems import ProblemError, invalid, unprocessable

Model = TypeVar("Model", bound=BaseModel)


async def read_body(request: Request, limit: int, advice: str) -> bytes:
    """The whole body. One that declares more than `limit` bytes is refused unread."""
    too_large = ProblemError(
        413, "body_too_large", f"The body is over the limit of {limit:,} bytes. {advice}"
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise too_large
        chunks.append(chunk)
    return b"".join(chunks)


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


def parse_model(model: type[Model], raw: object) -> Model:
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
