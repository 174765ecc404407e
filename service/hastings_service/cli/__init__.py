"""The `hastings` command. A command's module is imported only when it runs, so that starting is quick."""

import importlib
import sys
from collections.abc import Sequence

from hastings_service.cli.errors import CommandError
from hastings_service.cli.parser import build_parser

INTERRUPTED = 130


def main(words: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(words)
    module, function = options.action
    try:
        getattr(importlib.import_module(f"{__name__}.{module}"), function)(options)
    except CommandError as error:
        print(f"hastings: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
