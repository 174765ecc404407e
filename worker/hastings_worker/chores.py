"""Work that is done again and again, beside a process's main task."""

import logging
import threading
from collections.abc import Callable

from hastings_worker.errors import STORE_TROUBLE

log = logging.getLogger(__name__)


def repeat(seconds: float, chore: Callable[[], object]) -> Callable[[], None]:
    """Call `chore` from a thread after each pause, whatever it raises. Gives a function that ends this."""
    stopped = threading.Event()

    def run() -> None:
        while not stopped.wait(seconds):
            try:
                chore()
            except STORE_TROUBLE:
                pass
            except Exception:
                if not stopped.is_set():
                    log.exception("a background task failed")

    threading.Thread(target=run, daemon=True).start()
    return stopped.set
