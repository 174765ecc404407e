"""Waiting for work to end, by requests that the server holds until it has."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from hastings_service.progress import progress_bar

# The longest that the server is asked to hold a reply.
LONGEST_WAIT = 30.0
REDRAW_SECONDS = 0.25


class Progress(NamedTuple):
    ended: bool
    fraction: float
    activity: str


def wait_until_ended(look: Callable[[float], Progress], timeout: float | None, shown: bool) -> None:
    """`look` asks the server, which may hold its reply for the seconds given."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    longest = REDRAW_SECONDS if shown else LONGEST_WAIT
    with progress_bar(shown) as report:
        while not (progress := look(max(0, min(longest, deadline - time.monotonic())))).ended:
            if time.monotonic() >= deadline:
                raise TimeoutError(f"The work has not ended after {timeout} s. It goes on.")
            report(progress.fraction, progress.activity)
