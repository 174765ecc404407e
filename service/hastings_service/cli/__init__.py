"""The `hastings` command. A command's module is imported only when it runs, so that starting is quick."""

import importlib
import os
import sys
from collections.abc import Sequence

from hastings_service.cli.errors import FAILED, INTERRUPTED, CommandError
from hastings_service.cli.output import as_flags, say
from hastings_service.cli.parser import build_parser


def main(words: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(words)
    try:
        if sys.platform == "win32" and options.module in ("service", "operating"):
            raise CommandError("The service needs a POSIX system, such as Linux under WSL.")
        getattr(importlib.import_module(f"{__name__}.{options.module}"), options.function)(options)
        sys.stdout.flush()
    except CommandError as error:
        say(f"hastings: {as_flags(str(error))}")
        return error.status
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would try to flush once more on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        say(f"hastings: {error}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
