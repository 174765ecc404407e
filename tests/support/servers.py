"""Real processes: Redis alone, `hastings worker` and `hastings serve`."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import redis

from hastings_worker.settings import Settings
from hastings_worker.supervision.private_redis import SOCKET, redis_command, redis_options, short_path
from tests.support.waiting import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment_for(settings):
    """This process's variables, with `settings` as the only HASTINGS_* ones."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HASTINGS_")}
    return inherited | {f"HASTINGS_{name.upper()}": str(value) for name, value in settings.items()}


class Process:
    """A command that runs in a folder, logs to a file there, and can be started again."""

    def __init__(self, folder, command, environment=None, prefix=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [*prefix, *command]
        self.environment = environment
        self.process = None
        self._log = self.folder / "output.log"
        self._cleanup = ExitStack()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._cleanup.close()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def is_ready(self):
        return True

    def launch(self):
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self.command, env=self.environment, cwd=self.folder, stdout=log, stderr=log
            )

    def start(self):
        """Launch it, and wait until it is ready."""
        self.launch()
        wait_for(lambda: self.process.poll() is not None or self.is_ready())
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command} exited with status {self.process.returncode}:\n{self.log}")

    def stop(self):
        """Send SIGTERM, and give the exit status."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        return self.kill()

    def kill(self):
        self.process.kill()
        return self.process.wait()


class RedisServer(Process):
    """Set up as the private Redis is, but for `options`."""

    def __init__(self, folder, prefix=(), program=None, **options):
        options = (
            redis_options(Settings())
            | {"logfile": ""}
            | {name.replace("_", "-"): str(value) for name, value in options.items()}
        )
        usual, *arguments = redis_command(options)
        super().__init__(folder, [program or usual, *arguments], prefix=prefix)
        self.url = f"unix://{self._cleanup.enter_context(short_path(self.folder)) / SOCKET}"
        self.client = self._cleanup.enter_context(
            redis.Redis.from_url(self.url, password=options.get("requirepass"))
        )

    def is_ready(self):
        with suppress(redis.ConnectionError):
            return self.client.info("persistence")["loading"] == 0


class Supervised(Process):
    """A `hastings` command that supervises children."""

    def __init__(self, folder, subcommand, prefix, settings):
        self.settings = {"workers": 1, "log_format": "json", **settings}
        command = [sys.executable, "-m", "hastings_service.cli", subcommand]
        super().__init__(folder, command, environment_for(self.settings), prefix)

    def events(self):
        """The structured log since the last launch."""
        lines = self._log.read_bytes()[self._log_start :].splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith(b'{"time"') and line.endswith(b"}\n")]

    def children(self, role=None):
        """The process ids of the live children; `role` is "api", "worker" or "redis"."""
        started = [event for event in self.events() if "role" in event and role in (None, event["role"])]
        return [event["pid"] for event in started if is_alive(event["pid"])]

    def is_ready(self):
        ready = {event["process"] for event in self.events() if event["message"] == "worker ready"}
        return len(ready.intersection(self.children("worker"))) == int(self.settings["workers"])


class Workers(Supervised):
    def __init__(self, folder, redis_url, prefix=(), **settings):
        super().__init__(folder, "worker", prefix, {"redis_url": redis_url, **settings})


class Server(Supervised):
    """`hastings serve`, with a private Redis unless `redis_url` is among the settings."""

    def __init__(self, folder, prefix=(), **settings):
        defaults = {"port": free_port(), "data_dir": Path(folder, "data")}
        super().__init__(folder, "serve", prefix, defaults | settings)
        self.data_dir = Path(self.settings["data_dir"])
        host = self.settings.get("host", "127.0.0.1").replace("0.0.0.0", "127.0.0.1")
        self.url = f"http://{host}:{self.settings['port']}"
        self.client = self._cleanup.enter_context(
            httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        )

    @property
    def redis_url(self):
        private = (event["redis_url"] for event in self.events() if "redis_url" in event)
        return self.settings.get("redis_url") or next(private)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return super().is_ready() and self.client.get("/healthz").is_success


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
