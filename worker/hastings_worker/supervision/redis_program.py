"""Finding a Redis server to run: on the PATH, or installed from conda-forge into the user's cache."""

import fcntl
import logging
import re
import shutil
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

from hastings_worker.conda import install_package
from hastings_worker.errors import StartupError

log = logging.getLogger(__name__)

_OLDEST_VERSION = 7
# Redis can't open the files of a later series, so every installation gets the same one.
_INSTALLED = "redis-server 8.8.*"


def find_redis_server() -> Path:
    for name in ("redis-server", "valkey-server"):
        if (program := shutil.which(name)) and _major_version(program) >= _OLDEST_VERSION:
            return Path(program).absolute()
    return _installed_copy(user_cache_path("hastings", ensure_exists=True))


def find_redis_client() -> Path:
    """The command-line client that came with that server."""
    server = find_redis_server()
    return server.with_name(server.name.replace("-server", "-cli"))


def _major_version(program: str) -> int:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    return int(match[1]) if (match := re.search(r"v=(\d+)", banner)) else 0


def _installed_copy(cache: Path) -> Path:
    prefix = cache / "redis"
    complete = prefix / "complete"
    with (cache / "redis.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            log.warning(f"No Redis {_OLDEST_VERSION}+ is on the PATH. Installing conda-forge's in {prefix}.")
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                install_package(_INSTALLED, prefix)
            except StartupError as error:
                raise StartupError(f"{error}\nPut redis-server on the PATH, or pass --redis-url.") from error
            complete.touch()
    return prefix / "bin" / "redis-server"
