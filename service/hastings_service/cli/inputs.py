"""The files that a command reads and writes, checked before any time is spent on sampling."""

import json
import os
import sys
import tomllib
from argparse import Namespace
from pathlib import Path
from typing import Any

from hastings_service.cli.errors import CommandError
from hastings_service.exports import format_of

PLOT_EXTENSIONS = (".png", ".svg", ".pdf")


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CommandError(f"Can't read {path}: {error.strerror}.") from error


def read_spec(name: str) -> dict[str, Any]:
    body = sys.stdin.buffer.read() if name == "-" else read_file(Path(name))
    is_toml = Path(name).suffix.lower() == ".toml"
    try:
        spec = tomllib.loads(body.decode("utf-8-sig")) if is_toml else json.loads(body)
        # TOML has dates, and both readers take NaN. A spec means the same here as on a server.
        json.dumps(spec, allow_nan=False)
    except UnicodeError as error:
        raise CommandError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (json.JSONDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise CommandError(f"{name} is not {'TOML' if is_toml else 'JSON'}: {error}.") from error
    except (TypeError, ValueError) as error:
        raise CommandError(f"{name} holds a date, or a number that is not finite. A spec can't.") from error
    if not isinstance(spec, dict) or not isinstance(spec.get("target", {}), dict):
        raise CommandError(f'{name} must hold an object, such as {{"target": {{"name": "normal"}}}}.')
    return spec


def with_dataset(spec: dict[str, Any], dataset: str) -> dict[str, Any]:
    return {**spec, "target": {**spec.get("target", {}), "dataset": dataset}}


def check_destinations(options: Namespace, *sources: Path | None) -> None:
    if options.out:
        try:
            format_of(options.out.suffix)
        except ValueError as error:
            raise CommandError(f"--out {options.out}: {error}") from error
    if options.plot and options.plot.suffix.lower() not in PLOT_EXTENSIONS:
        raise CommandError(
            f"--plot {options.plot}: The name must end in one of {', '.join(PLOT_EXTENSIONS)}."
        )
    for path in filter(None, (options.out, options.plot)):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise CommandError(
                f"Can't write {path}: it must be a file in a folder that exists and is writable."
            )
        if path.exists() and any(source and source.exists() and path.samefile(source) for source in sources):
            raise CommandError(f"Saving to {path} would overwrite a file that this command reads.")
