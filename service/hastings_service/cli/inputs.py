"""The files that a command reads and writes, checked before any time is spent on sampling."""

import datetime
import json
import math
import os
import sys
import tomllib
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hastings_service.cli.errors import CommandError
from hastings_service.exports import format_of, included_groups

PLOT_EXTENSIONS = (".png", ".svg", ".pdf")


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CommandError(f"Can't read {path}: {error.strerror}.") from error


def _read_text(name: str) -> str:
    try:
        return (sys.stdin.buffer.read() if name == "-" else read_file(Path(name))).decode("utf-8-sig")
    except UnicodeError as error:
        raise CommandError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error


def _read_object(name: str, example: str, constants: Callable[[str], object] = float) -> dict[str, Any]:
    """`constants` reads JSON's bare NaN and Infinity."""
    is_toml = Path(name).suffix.lower() == ".toml"
    try:
        if is_toml:
            found = tomllib.loads(_read_text(name))
        else:
            body = sys.stdin.buffer.read() if name == "-" else read_file(Path(name))
            found = json.loads(body, parse_constant=constants)
        _check_values(found, name)
    except UnicodeError as error:
        raise CommandError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{name} is not {'TOML' if is_toml else 'JSON'}: {error}.") from error
    if not isinstance(found, dict):
        raise CommandError(f"{name} must hold an object, such as {example}.")
    return found


def read_spec(name: str | None, settings: Path | None) -> dict[str, Any]:
    """A spec or a Stan program, with the fields of `settings` in place of its own."""
    example = '{"target": {"name": "normal"}}'
    if name and Path(name).suffix.lower() == ".stan":
        spec: dict[str, Any] = {"target": {"stan": _read_text(name)}}
    else:
        spec = {} if name is None else _read_object(name, example)
    if settings:
        spec |= _read_object(str(settings), '{"seed": 1}')
    if not isinstance(spec.get("target", {}), dict):
        raise CommandError(f"{name} must hold an object, such as {example}.")
    return spec


def with_data(spec: dict[str, Any], path: Path) -> dict[str, Any]:
    """With the values in a JSON file, as CmdStan reads them, added to the target's data."""
    target, data = spec.get("target", {}), _read_object(str(path), '{"N": 2, "y": [0.5, 1]}', str)
    own = target.get("data") or {}
    return {**spec, "target": {**target, "data": own | data if isinstance(own, dict) else own}}


def read_rows(path: Path) -> dict[str, Any] | None:
    """New rows by column, if the file is JSON and not a table."""
    return _read_object(str(path), '{"x": [0.5, 1]}') if path.suffix.lower() == ".json" else None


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
            included_groups([options.include] if options.include else [], format_of(options.out.suffix))
        except ValueError as error:
            raise CommandError(f"--out {options.out}: {error}") from error
    elif options.include:
        raise CommandError("--include is for a netCDF file. Give one with --out.")
    predictions = getattr(options, "predictions", None)
    if predictions and not (options.predict and predictions.suffix.lower() == ".csv"):
        raise CommandError("--predictions takes a name that ends in .csv, and goes with --predict.")
    if options.plot and options.plot.suffix.lower() not in PLOT_EXTENSIONS:
        raise CommandError(
            f"--plot {options.plot}: The name must end in one of {', '.join(PLOT_EXTENSIONS)}."
        )
    for path in filter(None, (options.out, options.plot, predictions)):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise CommandError(
                f"Can't write {path}: it must be a file in a folder that exists and is writable."
            )
        if path.exists() and any(source and source.exists() and path.samefile(source) for source in sources):
            raise CommandError(f"Saving to {path} would overwrite a file that this command reads.")
