"""The files that a command reads and writes, checked before any time is spent on sampling."""

import datetime
import json
import math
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
        _check_values(spec, name)
    except UnicodeError as error:
        raise CommandError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{name} is not {'TOML' if is_toml else 'JSON'}: {error}.") from error
    if not isinstance(spec, dict) or not isinstance(spec.get("target", {}), dict):
        raise CommandError(f'{name} must hold an object, such as {{"target": {{"name": "normal"}}}}.')
    return spec


def _check_values(value: object, *where: object) -> None:
    """TOML has dates, and both readers take NaN. A spec must mean the same here as sent to a server."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(item, *where, key)
    elif isinstance(value, datetime.date | datetime.time) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        file, *path = map(str, where)
        raise CommandError(
            f"{file}: {'.'.join(path)} is {value}. A spec holds only finite numbers, and no dates."
        )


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
