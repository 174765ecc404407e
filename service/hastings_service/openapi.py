"""The OpenAPI document.

Handlers read their own bodies, to take JSON of any content type and to check it off the event loop. FastAPI
therefore doesn't see them, and their schemas are added here.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from hastings_service.schemas import ProblemDocument

_REFERENCE = "#/components/schemas/{model}"


def json_body(model: type[BaseModel], examples: Mapping[str, object]) -> dict[str, Any]:
    """A route's `openapi_extra`. The model must also be given to `add_schemas`."""
    content = {
        "schema": {"$ref": _REFERENCE.format(model=model.__name__)},
        "examples": {title: {"summary": title, "value": value} for title, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def add_schemas(document: dict[str, Any], bodies: Sequence[type[BaseModel]]) -> None:
    mode: JsonSchemaMode = "validation"
    inputs = [(kind, mode, TypeAdapter[Any](kind)) for kind in (*bodies, ProblemDocument)]
    _, definitions = TypeAdapter.json_schemas(inputs, ref_template=_REFERENCE)
    document["components"]["schemas"].update(definitions["$defs"])
