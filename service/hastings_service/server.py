"""The API process: `python -m hastings_service.server`, set up by the HASTINGS_* variables."""

import asyncio
import gc
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvicorn
from pydantic import ValidationError
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hastings_sampler.allocator import share_one_heap
from hastings_service.app import create_app
from hastings_service.dependencies import ServiceState
from hastings_worker.errors import StartupError
from hastings_worker.logs import configure_logging
from hastings_worker.settings import Settings

# How long a download or a check may hold up a shutdown.
GRACE_SECONDS = 2
# Longer than clients and proxies keep an idle connection, so that they close it first and lose no request.
KEEP_ALIVE_SECONDS = 75
# How long a thread that checks a spec may keep the interpreter from the event loop.
SWITCH_SECONDS = 0.001
# Changes hold a thread each while they wait for Redis's disk, and must leave some for reads.
STORE_THREADS = 256
MAX_HEADER_BYTES = 128 << 10


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn's fast parser keeps headers of any size, and they arrive before any key is checked."""

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


class Server(uvicorn.Server):
    def __init__(self, service: ServiceState) -> None:
        config = uvicorn.Config(
            create_app(service),
            host=service.settings.host,
            port=service.settings.port,
            http=BoundedProtocol,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._waiting = service.waiting

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(STORE_THREADS))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiting.close()
        await super().shutdown(sockets)


def main() -> None:
    share_one_heap()
    try:
        settings = Settings()
        settings.check_listening()
        service = ServiceState(settings)
    except (StartupError, ValidationError) as error:
        sys.exit(str(error))
    configure_logging(settings)
    server = Server(service)
    sys.setswitchinterval(SWITCH_SECONDS)
    # What exists by now lasts as long as the process, so collections needn't pause to look through it.
    gc.freeze()
    with suppress(KeyboardInterrupt):
        server.run()


if __name__ == "__main__":
    main()
