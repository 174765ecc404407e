"""Using the dashboard as a person would, directly or through a proxy."""

import csv
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

EXAMPLES = Path(__file__).parents[2] / "examples"


def press(page, name):
    """A dialog's button comes last."""
    page.get_by_role("button", name=name, exact=True).last.click()


def shown_job(page):
    page.wait_for_url(re.compile(r"#/jobs/\w+$"))
    return page.url.rpartition("/")[2]


def status(page):
    return page.get_by_role("status")


def bars(page, title="Distribution"):
    return page.get_by_role("img", name=title).locator(".bars .point")


def downloaded(page, button):
    """The rows of the CSV file that a button gives."""
    with page.expect_download() as download:
        press(page, button)
    with download.value.path().open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@contextmanager
def proxy_to(server, prefix):
    """Serves `server` under `prefix`, and nothing else."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{prefix}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix(prefix)
            reply = server.client.request(self.command, path, content=body, headers=self.headers.items())
            self.send_response_only(reply.status_code)
            for name in reply.headers.keys() - {"transfer-encoding"}:
                self.send_header(name, reply.headers[name])
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(reply.content)
            return None

        do_GET = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{proxy.server_port}{prefix}")
        finally:
            proxy.shutdown()
