"""What needs no server imports on Windows."""

import subprocess
import sys
from types import SimpleNamespace

from hastings_service.cli import main

WITHOUT_UNIX = """
import importlib, pkgutil, sys

sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios", "uvloop", "hastings_worker"]))
import hastings_sampler

for module in pkgutil.walk_packages(hastings_sampler.__path__, "hastings_sampler."):
    importlib.import_module(module.name)
for name in ("client", "cli.run", "cli.local", "cli.jobs", "cli.posterior", "cli.tables"):
    importlib.import_module(f"hastings_service.{name}")
"""


def test_the_sampler_the_client_and_their_commands_import_nothing_that_only_unix_has():
    subprocess.run([sys.executable, "-c", WITHOUT_UNIX], check=True)


def test_serving_on_windows_is_refused_with_the_cause(monkeypatch, capsys):
    monkeypatch.setattr("hastings_service.cli.sys", SimpleNamespace(platform="win32"))
    assert main(["worker"]) == 2
    assert "POSIX" in capsys.readouterr().err
