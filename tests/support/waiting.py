"""Waiting for something to happen, patiently enough for a loaded machine."""

import time


def wait_for(condition, seconds=120):
    """Give the first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s: {condition}")
        time.sleep(pause)
        pause = min(0.1, pause * 1.5)
    return value
