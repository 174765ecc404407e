"""JSON replies, written by orjson: NumPy arrays need no lists, and a number that is not finite is null."""

import orjson
from starlette.responses import JSONResponse


def to_json(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


class JsonReply(JSONResponse):
    """Any array in the document must be C-contiguous."""

    def render(self, content: object) -> bytes:
        return to_json(content)
