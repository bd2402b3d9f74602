"""`fleet.finish`: ends a run, and lets go of a folder."""

from __future__ import annotations

import os

from . import checkpoint, dumps, recorder


def finish(directory: object, error: object) -> None:
    folder = os.path.realpath(dumps.as_path(directory))
    if isinstance(error, BaseException):
        error = f"raised {type(error).__name__}: {error}"
    recorder.finish(folder, None if error is None else str(error)[:500] or "failed")
    dumps.HOLDS.release(folder)
    checkpoint.HOLDS.release(folder)
