"""A new data folder, from a snapshot of a running Redis and a copy of its archive."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import redis
from pydantic import SecretStr

from hastings_worker import disk
from hastings_worker.errors import StartupError
from hastings_worker.settings import ARCHIVE, SOCKET, Settings
from hastings_worker.store import Store
from hastings_worker.store.connection import translated_errors
from hastings_worker.supervision.private_redis import short_path
from hastings_worker.supervision.redis_program import find_redis_client

_SNAPSHOT = "appendonly.aof.1.base.rdb"
# The options of redis-cli, by the names that a connection has for them.
_OPTIONS = {
    "path": "-s",
    "host": "-h",
    "port": "-p",
    "username": "--user",
    "ca_certs": "--cacert",
    "ca_path": "--cacertdir",
    "certfile": "--cert",
    "keyfile": "--key",
}


def back_up(settings: Settings, folder: Path) -> None:
    """The folder appears only when it is whole."""
    if folder.exists() and any(folder.iterdir()):
        raise StartupError(f"{folder} is not empty. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if settings.redis_url is None:
            settings = settings.model_copy(update={"redis_url": _private_url(settings.data_dir, stack)})
        store = stack.enter_context(closing(Store(settings)))
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory(".partial", folder.name, folder.parent)))
        with store.archive.copying((draft / ARCHIVE).absolute().as_uri()):
            _snapshot(store.redis, draft / "appendonlydir")
        disk.sync(draft)
        draft.replace(folder)
    disk.sync(folder.parent)


def _private_url(data_dir: Path, stack: ExitStack) -> SecretStr:
    if not (data_dir / SOCKET).exists():
        raise StartupError(
            f"No `hastings serve` is using {data_dir}. While none is, a copy of it is a backup."
        )
    return SecretStr(f"unix://{quote(str(stack.enter_context(short_path(data_dir.absolute())) / SOCKET))}")


def _snapshot(client: redis.Redis, logs: Path) -> None:
    """As the base of an append-only log, since a Redis that keeps one reads no other snapshot."""
    logs.mkdir()
    with translated_errors(), client.client() as single:
        single.ping()
        link = single.connection
        words = [
            word
            for name, flag in _OPTIONS.items()
            if (value := getattr(link, name, None))
            for word in (flag, str(value))
        ]
        words += ["--tls"] * hasattr(link, "ca_certs")
        login = {"REDISCLI_AUTH": password} if (password := getattr(link, "password", None)) else {}
    command = [str(find_redis_client()), *words, "--rdb", str(logs / _SNAPSHOT)]
    outcome = subprocess.run(command, env=os.environ | login, capture_output=True, text=True, check=False)
    if outcome.returncode:
        raise StartupError(f"Redis gave no snapshot: {outcome.stderr.strip()}")
    (logs / "appendonly.aof.manifest").write_text(f"file {_SNAPSHOT} seq 1 type b\n")
    for path in (*logs.iterdir(), logs):
        disk.sync(path)
