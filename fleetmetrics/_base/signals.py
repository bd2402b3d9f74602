"""Copes with signal handlers, which may run, and raise, in the middle of any of our code."""

import _thread
import os
import sys
import threading
from operator import attrgetter
from types import FrameType


def is_handler(frame: FrameType) -> bool:
    """Python calls a handler with the frame that it interrupted, which is also the handler's caller."""
    code, values = frame.f_code, frame.f_locals
    given = [values.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]]
    given += [item for value in given if type(value) is tuple for item in value]
    return frame.f_back is not None and any(value is frame.f_back for value in given)


def is_in_handler(below: FrameType) -> bool:
    """Whether a handler has been called since the frame `below`, which is one of the caller's callers."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not below:
        if is_handler(frame):
            return True
        frame = frame.f_back
    return False


def is_interruption(error: BaseException) -> bool:
    """Whether an error says nothing about the work in hand, and so must not be taken for a fault of the input."""
    trace = error.__traceback__
    while trace and not is_handler(trace.tb_frame):
        trace = trace.tb_next
    return trace is not None or isinstance(error, MemoryError)


class _LockSafeToEnter(_thread.RLock):  # type: ignore[misc]
    """From Python 3.14, a signal can raise between a C `__enter__` and its block, which would leave the lock held."""

    def __enter__(self) -> bool:  # type: ignore[override]
        depth = self._recursion_count()  # type: ignore[attr-defined]
        try:
            return self.acquire()
        except BaseException:
            if self._recursion_count() > depth:  # type: ignore[attr-defined]
                self.release()
            raise


def reentrant_lock() -> _thread.RLock:
    """Give a lock that `with` releases wherever a handler raises."""
    return _LockSafeToEnter() if sys.version_info >= (3, 14) else threading.RLock()


class SafeCondition(threading.Condition):
    """`with` goes straight to the lock. A handler could raise inside Condition's own methods, and leave it held.

    All share one lock, which a wait lets go of. So a handler may wait on one while the code below it is in another.
    """

    shared_lock = reentrant_lock()

    def __init__(self) -> None:
        self._safe_lock = self.shared_lock
        super().__init__(self._safe_lock)

    __enter__ = property(attrgetter("_safe_lock.__enter__"))
    __exit__ = property(attrgetter("_safe_lock.__exit__"))


# A thread that held the lock is not there in the child.
os.register_at_fork(after_in_child=lambda: setattr(SafeCondition, "shared_lock", reentrant_lock()))
