"""`hastings serve` and `hastings worker`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from hastings_service.cli.errors import FAILED, CommandError
from hastings_worker import supervision
from hastings_worker.errors import StartupError
from hastings_worker.settings import PREFIX, Settings

API_COMMAND = (sys.executable, "-m", "hastings_service.server")


def serve(options: Namespace) -> None:
    with _starting():
        supervision.serve(read_settings(options), API_COMMAND)


def worker(options: Namespace) -> None:
    with _starting():
        supervision.run_workers(read_settings(options))


def read_settings(options: Namespace) -> Settings:
    given = {name: getattr(options, name, None) for name in Settings.model_fields}
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = (f"{_source(str(fault['loc'][0]), options)}: {fault['msg']}." for fault in error.errors())
        raise CommandError("\n".join(faults)) from error


def _source(setting: str, options: Namespace) -> str:
    """The option or variable that a setting came from."""
    if getattr(options, setting, None) is None:
        return PREFIX + setting.upper()
    return "--" + setting.replace("_", "-")


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        raise CommandError(str(error), FAILED) from error
