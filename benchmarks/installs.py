"""Installs Hastings afresh in each way that a user might, and runs the README's job and a Stan program.

python -m benchmarks.installs [--rows wheel git lowest 3.11]

The Pythons come from conda-forge. What is installed is the last commit, and nothing runs in the checkout.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from hastings_worker.conda import install_package
from tests.support.servers import Server, environment_for

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = ("3.11", "3.14")
WAYS = ("wheel", "git", "lowest")
# These are only resolved for.
OTHER_PLATFORMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin")
UV = (sys.executable, "-m", "uv", "--quiet")
SHOWN = ("numpy", "scipy", "pydantic", "llvmlite")


def run(*command: object, folder: Path) -> str:
    words = list(map(str, command))
    return subprocess.run(
        words, cwd=folder, env=environment_for({}), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def install(way: str, python: Path, source: Path, folder: Path) -> Path:
    """Gives the new environment's folder of programs."""
    run(python, "-m", "venv", "venv", folder=folder)
    programs = folder / "venv" / "bin"
    if way == "lowest":
        lowest = ("--resolution", "lowest-direct", "--only-binary", ":all:", "-r", source / "pyproject.toml")
        run(*UV, "pip", "install", "--python", programs / "python", *lowest, folder=folder)
    wanted = f"git+{source.as_uri()}" if way == "git" else next(source.glob("dist/*.whl"))
    run(programs / "pip", "install", "--quiet", wanted, folder=folder)
    return programs


def use(programs: Path, source: Path, folder: Path) -> None:
    """Raises unless both jobs pass their checks, with the same draws on a server as without."""
    readme = re.search(r"-d '(.+?)'", (source / "README.md").read_text(encoding="utf-8"), re.S)
    (folder / "readme.json").write_text(readme[1])
    (folder / "seed.json").write_text('{"seed": 1}')
    stan = (source / "examples/laboratories.stan", "--data", source / "examples/laboratories.json")
    server = Server(folder / "server")
    server.command = [str(programs / "hastings"), "serve"]
    with server:
        for job in (("readme.json",), stan):
            command = (programs / "hastings", "run", *job, "--settings", "seed.json", "--json")
            here = run(*command, "--out", "here.nc", "--plot", "here.png", folder=folder)
            there = run(*command, "--out", "there.parquet", "--url", server.url, folder=folder)
            assert json.loads(here)["passed"], here
            assert json.loads(here)["columns"] == json.loads(there)["columns"]
        for page in ("/", "/openapi.json", "/metrics", "/static/libraries/plotly.min.js"):
            server.client.get(page).raise_for_status()


def main() -> None:
    rows = harness.chosen(
        [f"{version} {way}" for version in PYTHONS for way in WAYS], harness.options(__doc__).parse_args()
    )
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as name:
        top, source = Path(name), Path(name, "source")
        run("git", "clone", "--quiet", ROOT, source, folder=top)
        run(*UV, "build", "--python", sys.executable, folder=source)
        for platform in OTHER_PLATFORMS:
            resolve = ("pip", "compile", "pyproject.toml", "--only-binary", ":all:")
            run(*UV, *resolve, "--python", sys.executable, "--python-platform", platform, folder=source)
            print(f"{platform}: every dependency has a wheel", flush=True)
        for version, way in map(str.split, rows):
            if not (prefix := top / version).exists():
                install_package(f"python {version}.*", prefix)
            with tempfile.TemporaryDirectory(dir=top) as folder:
                programs = install(way, prefix / "bin" / "python", source, Path(folder))
                use(programs, source, Path(folder))
                frozen = run(programs / "pip", "freeze", folder=top).split()
                versions = [line for line in frozen if line.partition("==")[0] in SHOWN]
                print(f"Python {version}, {way}: passed, with {' '.join(versions)}", flush=True)


if __name__ == "__main__":
    main()
