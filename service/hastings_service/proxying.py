"""Serving under a sub-path of a proxy."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class SubPath:
    """ASGI middleware that puts the sub-path before each `Location`, which routes give from the root."""

    def __init__(self, app: ASGIApp, path: str) -> None:
        self._app, self._path = app, path.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def relocate(message: Message) -> None:
            if "headers" in message:
                message["headers"] = [
                    (name, self._path + value if name == b"location" else value)
                    for name, value in message["headers"]
                ]
            await send(message)

        # The dashboard's links are relative, so its address must end in a slash.
        is_bare = scope.get("raw_path") == self._path
        await (RedirectResponse("/") if is_bare else self._app)(scope, receive, relocate)
