"""The future of a call in flight, whose error is printed if nobody reads it."""

from __future__ import annotations

import os
import sys
import weakref
from concurrent.futures import Future
from contextlib import suppress

from .._signals import SafeCondition
from .._transport.backlog import require_free_to_wait
from .._types import Figures

#: A job that records at every step may fail at every step, so only this many different errors are printed.
_MOST_PRINTED = 10

_living: weakref.WeakSet[FiguresFuture] = weakref.WeakSet()
_printed: set[str] = set()


def tell(message: str) -> None:
    """Not a warning: a filter could hide that, or raise it in a thread where nothing catches it."""
    with suppress(OSError, ValueError):  # The log may be on the disk that is full.
        sys.stderr.write(f"fleetmetrics: {message}\n")
        sys.stderr.flush()


class FiguresFuture(Future[Figures]):
    # For __del__, should __init__ be interrupted.
    _unread_in = 0
    _error: BaseException | None = None

    def __init__(self, call: str, rank: int) -> None:
        super().__init__()
        self._condition = SafeCondition()
        self._about, self._unread_in = f"{call} on rank {rank}", os.getpid()
        self.set_running_or_notify_cancel()  # The other ranks count on this call, so it cannot be cancelled.
        _living.add(self)

    def result(self, timeout: float | None = None) -> Figures:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if timeout is None and not self.done():
            require_free_to_wait()
        error = super().exception(timeout)
        self._unread_in = 0
        return error

    def set_exception(self, exception: BaseException | None) -> None:
        self._error = exception
        super().set_exception(exception)

    def report_if_unread(self) -> None:
        """It takes no lock, since the garbage collector may call it anywhere."""
        # A forked child holds copies of its parent's futures.
        if self._unread_in == os.getpid() and (error := self._error) is not None:
            self._unread_in = 0
            message = f"{self._about} failed, and nothing read its future. {type(error).__name__}: {error}"
            if message not in _printed and len(_printed) < _MOST_PRINTED:
                _printed.add(message)
                tell(message + " Further errors are not printed." * (len(_printed) == _MOST_PRINTED))

    def __del__(self) -> None:
        self.report_if_unread()


def report_unread() -> None:
    for future in list(_living):
        future.report_if_unread()
