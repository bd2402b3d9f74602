"""Tells a signal handler, which may run in the middle of any of our code, from that code itself."""

import sys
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
