"""Keeping BLAS threads, which spin after each call, off the cores that the sweep needs."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController


class _Limit:
    """One limit for all the fits now running, since BLAS has one setting for the whole process."""

    def __init__(self) -> None:
        self.lock, self.users, self.restore = threading.Lock(), 0, contextlib.ExitStack()


_limits: dict[int, _Limit] = {}  # by process, so that a forked child inherits no held lock
_controller = functools.cache(lambda: ThreadpoolController().select(user_api="blas"))


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    limit = _limits.setdefault(os.getpid(), _Limit())
    with limit.lock:
        if not limit.users:
            limit.restore.enter_context(_controller().limit(limits=1))
        limit.users += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.users -= 1
            if not limit.users:
                limit.restore.close()
