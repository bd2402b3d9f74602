"""Learns the status that this process is about to exit with, and can change it. Python tells exit hooks neither."""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
from collections.abc import Callable
from typing import NoReturn


def watch(note: Callable[[object], None]) -> None:
    """Have `note` called with the code of the SystemExit that ends the program, and of none that is caught.

    Python reads `code` from that one with no frame running. So this sees `raise SystemExit` and `exit` too.
    """
    attributes = gc.get_referents(SystemExit.__dict__)[0]
    slot, current_frame = attributes["code"], sys._getframe

    def read(error: SystemExit) -> object:
        code = slot.__get__(error)
        if current_frame().f_back is None:
            note(code)
        return code

    attributes["code"] = property(read, slot.__set__, slot.__delete__, slot.__doc__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):
        usual_exit = sys.exit

        @functools.wraps(usual_exit)
        def exit_with_an_object(status: str | int | None = None, /) -> NoReturn:
            try:
                usual_exit(status)
            except SystemExit:  # These releases make the exception's object only when something catches it.
                raise

        sys.exit = exit_with_an_object


def status_of(code: object) -> int:
    """Give the status that the shell sees after `sys.exit(code)`."""
    return code % 256 if isinstance(code, int) else int(code is not None)


def replace_with(status: int) -> None:
    """End with this status, once Python has run its exit hooks, flushed its files and finalized MPI."""
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)
