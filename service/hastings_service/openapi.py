"""The OpenAPI document.

Handlers read their own bodies, to take JSON of any content type and to check it off the event loop. FastAPI
therefore doesn't see them, and their schemas are added here.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from hastings_service.schemas import ProblemDocument, WebhookMessage

_REFERENCE = "#/components/schemas/{model}"
_JOB_ENDED = {
    "operationId": "job_ended",
    "summary": "What a job's `webhook` is sent, with the headers of Standard Webhooks",
    "requestBody": {
        "content": {
            "application/json": {"schema": {"$ref": _REFERENCE.format(model=WebhookMessage.__name__)}}
        }
    },
    "responses": {"2XX": {"description": "Delivered."}, "410": {"description": "Don't try again."}},
}


def json_body(model: type[BaseModel], examples: Mapping[str, object]) -> dict[str, Any]:
    """A route's `openapi_extra`. The model must also be given to `complete`."""
    content = {
        "schema": {"$ref": _REFERENCE.format(model=model.__name__)},
        "examples": {title: {"summary": title, "value": value} for title, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def complete(document: dict[str, Any], bodies: Sequence[type[BaseModel]]) -> None:
    mode: JsonSchemaMode = "validation"
    inputs = [(kind, mode, TypeAdapter[Any](kind)) for kind in (*bodies, ProblemDocument, WebhookMessage)]
    _, definitions = TypeAdapter.json_schemas(inputs, ref_template=_REFERENCE)
    schemas = document["components"]["schemas"]
    schemas.update(definitions["$defs"])
    document["webhooks"] = {"jobEnded": {"post": _JOB_ENDED}}
    # Generators would name this field's type JobSpec, which is taken.
    schemas["Job"]["properties"]["spec"]["title"] = "Submitted spec"
    for name in ("TargetRequest", "LogDensityRequest"):
        schemas[name]["properties"]["target"] = {"$ref": _REFERENCE.format(model="TargetSpec")}
    for node in _objects([schemas, document["paths"]]):
        _make_portable(node)


def _objects(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = [child for name, child in value.items() if name != "examples"]
    for child in value if isinstance(value, list) else ():
        yield from _objects(child)


def _make_portable(node: dict[str, Any]) -> None:
    """Keep to OpenAPI 3.1, and to what generators of clients can give a type."""
    # No `schema` takes its place: some tools would hold the whole stream to it, and others each event.
    node.pop("itemSchema", None)
    if isinstance(node.get("type"), list):
        node["description"] = (
            f"{node.get('description', '')} In JSON: {' or '.join(node.pop('type'))}.".lstrip()
        )
    if "default" in node and (node["default"] is None or isinstance(node["default"], dict)):
        del node["default"]
