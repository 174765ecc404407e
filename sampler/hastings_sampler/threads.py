"""Holds NumPy's BLAS to one thread, as workers do: how it splits a sum changes the last bits of the draws."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np  # noqa: F401  # The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

_controller = ThreadpoolController()
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so it is put back only when the last holder is done."""
    global _holders
    with _lock:
        _holders += 1
        if _holders == 1:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
