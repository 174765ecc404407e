"""A server on loopback that records the webhooks that it is sent."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_for


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def job(self):
        return json.loads(self.body)["data"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append(Received(self.path, dict(self.headers), body))
        planned = self.server.replies.get(self.path)
        status, headers = planned.pop(0) if planned else (204, {})
        if status is None:
            self.server.released.wait()
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`replies` has a list of statuses and headers for a path, and then 204. None never answers."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.received, self.replies, self.released = [], {}, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def at(self, path, count=0):
        """What came to the path, once there is at least this much."""
        wait_for(lambda: sum(each.path == path for each in self.received) >= count)
        return [each for each in self.received if each.path == path]
