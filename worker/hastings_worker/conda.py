"""Installs a package from conda-forge, in a process of its own. As a program it takes PACKAGE and PREFIX."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from hastings_worker.errors import StartupError


def install_package(wanted: str, prefix: Path) -> None:
    command = [sys.executable, "-m", __name__, wanted, str(prefix)]
    ended = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    if ended.returncode:
        raise StartupError(f"Could not install {wanted} from conda-forge: {ended.stderr.strip()}")


async def _install(wanted: str, prefix: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [wanted], virtual_packages=VirtualPackage.detect())
    await install(records, Path(prefix).absolute(), show_progress=False)


if __name__ == "__main__":
    # rattler's threads can't be joined, and crash an interpreter that shuts down under them, so it doesn't.
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
