"""What a path must be, and what to do when the file system behind it falters."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._base.errors import InputError, StatFileError

T = TypeVar("T")

#: One slash is enough, since `Path` makes one of two.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
#: Errors of a network file system that may be gone a moment later.
PASSING = (errno.ESTALE, errno.EIO, errno.ETIMEDOUT, errno.EAGAIN)
_PAUSES = (0.01, 0.1, 0.5)
NO_OBJECT_STORE = "If this is a mount of an object store, use a local disk or NFS, and copy the folder later."


def refuse_url(path: object) -> None:
    if isinstance(path, (str, os.PathLike)) and _URL.match(text := os.fsdecode(path)):
        raise InputError(
            f"{text!r} is a URL, and only folders of a file system can be used. Name a folder, and copy it to or "
            "from the store."
        )


class UnreadableError(StatFileError):
    """The system would not give a file's bytes. That says nothing about the bytes, so it is no sign of damage."""


def retried(read: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return read()
        except UnreadableError as error:
            if getattr(error.__cause__, "errno", None) not in PASSING:
                raise
        time.sleep(pause)
    return read()


def unreadable(path: Path, error: OSError) -> UnreadableError:
    return UnreadableError(f"{path} cannot be read: {error.strerror}.")
