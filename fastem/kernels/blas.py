"""Keeping BLAS threads, which spin after each call, off the cores that the sweep needs."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

# BLAS has one setting for the process, and only the thread that changed it can change it back.
_owner = threading.Lock()
_controller = functools.cache(lambda: ThreadpoolController().select(user_api="blas"))


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if _owner.acquire(blocking=False):
            stack.callback(_owner.release)
            stack.enter_context(_controller().limit(limits=1))
        yield
