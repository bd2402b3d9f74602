"""Counts the Python functions that some work calls. That shows overhead with no clock."""

import sys


def python_calls(work):
    """Those made while waiting for a slower rank are left out, since they depend on the clock."""
    callers = []

    def note(frame, event, argument):
        if event == "call":
            callers.append(_names_up_from(frame))

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return sum("_wait_long" not in names for names in callers) - 1


def _names_up_from(frame):
    return [frame.f_code.co_name, *_names_up_from(frame.f_back)] if frame else []
