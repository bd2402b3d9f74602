"""Keeps a data loader's forked workers alive through a SIGTERM that the job handles.

torchrun and Slurm signal every process of a rank. A worker that died would make the loader raise, before the job
could finish its step and save.
"""

from __future__ import annotations

import _thread
import os
import signal
import sys
from types import FrameType


def _is_loaders_worker() -> bool:
    """PyTorch's, torchdata's and Paddle's loaders all fork from a module with this word in its name."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package, _, rest = frame.f_globals.get("__name__", "").partition(".")
        if package in ("torch", "torchdata", "paddle") and "dataloader" in rest:
            return True
        frame = frame.f_back
    return False


def _obey_only(parent: int) -> None:
    """The loader itself ends its workers with SIGTERM, and then expects status 0."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
        pass
    os._exit(0)


def after_fork() -> None:
    if callable(signal.getsignal(signal.SIGTERM)) and hasattr(signal, "sigwaitinfo") and _is_loaders_worker():
        # Blocked and not ignored, since the worker goes on to set a handler of its own.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        _thread.start_new_thread(_obey_only, (os.getppid(),))
