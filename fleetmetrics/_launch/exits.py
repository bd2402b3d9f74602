"""Ends the whole job when this rank crashes, and keeps a forked child's exit from touching it."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, NoReturn

from . import launchers, slurm
from .frameworks import running_mpi, torch_world
from .variables import HYDRA, PMI

#: After a crash, the job ends by force this much later, even if this process cannot exit.
_FORCE_AFTER_SECONDS = 3.5
#: An abort cuts off output that the launcher has not yet passed on.
OUTPUT_SECONDS = 0.5


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def is_in_exit_hook() -> bool:
    """Not by `is_alive`, which marks a thread as ended if a signal handler raises inside it."""
    is_exiting: bool = threading._SHUTTING_DOWN  # type: ignore[attr-defined]  # noqa: SLF001
    return is_exiting and threading.current_thread() is threading.main_thread()


def end_job(mpi: Any = None) -> NoReturn:
    flush()
    if mpi:
        mpi.COMM_WORLD.Abort(1)
    if slurm.started(launchers.detect()):
        slurm.end_step()
    os.kill(os.getpid(), signal.SIGKILL)  # Every other launcher ends the job when a rank dies of a signal.
    os._exit(1)


def await_abort_after_python() -> None:
    """Let Python finish its exit hooks and flush its files, then wait where mpi4py would finalize MPI."""
    import ctypes

    ctypes.pythonapi.Py_AtExit(ctypes.CDLL(None).pause)
    signal.alarm(int(_FORCE_AFTER_SECONDS))  # In case the abort never comes.


def _others_may_wait() -> bool:
    if launchers.is_forked() or sys.flags.inspect or hasattr(sys, "ps1"):
        return False
    if mpi := running_mpi():
        return bool(mpi.COMM_WORLD.size > 1)
    started, mpi = launchers.detect(), sys.modules.get("mpi4py.MPI")
    if started is None or started.size == 1 or launchers.parent_rank():
        return False
    if (mpi and mpi.Is_finalized()) or os.environ.get(launchers.WORLD_VARIABLE):
        return False
    if slurm.started(started):  # Tasks with neither PMI nor a torch group can never meet.
        return started.joined_by == "mpi" or torch_world() is not None
    # MPICH's launcher ignores the exit of a rank that never started MPI, and the rest wait in MPI_Init.
    return started.launcher in (HYDRA, PMI)


def _raised(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {str(error)[:500]}".rstrip(": .")


def _is_uncaught(trace: TracebackType | None) -> bool:
    """Programs also call the hook, and set `sys.last_value`, for exceptions that they caught."""
    if trace is None or sys.exc_info()[0] is not None:
        return False
    frame = trace.tb_frame
    is_program = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
    return is_program or frame.f_code.co_name == "_run_module_as_main"


def _leave_forked_child(status: int) -> NoReturn:
    """Exit before mpi4py's own hook, which would finalize the parent's MPI."""
    for stream in gc.get_objects():
        if issubclass(type(stream), io.IOBase):
            with suppress(Exception):
                stream.flush()
    os._exit(status)


class ExitHooks:
    def __init__(self) -> None:
        #: Each is called with the cause of the crash, or with None on a normal exit. The last comes first.
        self.farewells: list[Callable[[str | None], None]] = []
        self._crash: str | None = None
        self._child_status = 0

    def install(self) -> None:
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._after_fork)
        started = launchers.detect()
        if started and started.size != 1:
            launchers.claim()
            if started.joined_by in ("mpi", "either"):
                self.watch()

    def note_crash(self, cause: str) -> None:
        self._crash = self._crash or cause

    def crash(self) -> str | None:
        """At exit, why this process is failing, if it is known to be."""
        if self._crash is None and _is_uncaught(getattr(sys, "last_traceback", None)):
            return _raised(sys.last_value or Exception())
        return self._crash

    def watch(self) -> None:
        """Chain a hook behind the current `sys.excepthook`."""
        previous = sys.excepthook
        if getattr(previous, "__module__", None) == __name__:
            return

        def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
            try:
                previous(kind, error, trace)
            finally:
                if self._crash is None and _is_uncaught(trace) and _others_may_wait():
                    self.note_crash(_raised(error))
                    flush()
                    timer = threading.Timer(_FORCE_AFTER_SECONDS, lambda: end_job(running_mpi()))
                    timer.daemon = True
                    timer.start()
                    self._say_farewell()  # Now, since a thread that never ends would hold up the exit hooks.

        sys.excepthook = hook

    def _say_farewell(self) -> None:
        while self.farewells:
            self.farewells.pop()(self._crash)

    def _at_exit(self) -> None:
        # The job may have replaced our hook with its own, but Python records the exception either way.
        crashed = _is_uncaught(getattr(sys, "last_traceback", None))
        if launchers.is_forked():
            if running_mpi():
                _leave_forked_child(1 if crashed else self._child_status)
            return
        if crashed and _others_may_wait():
            self.note_crash(_raised(sys.last_value or Exception()))
        flush()
        self._say_farewell()
        if self._crash is not None:
            time.sleep(OUTPUT_SECONDS)
            if not running_mpi():
                end_job()
            from mpi4py.run import set_abort_status

            set_abort_status(1)  # mpi4py aborts after the job's other exit hooks have run.

    def _after_fork(self) -> None:
        if not running_mpi():
            return
        usual_exit = sys.exit

        def noting_exit(status: Any = None) -> NoReturn:  # Exit hooks are not told the status.
            self._child_status = status if isinstance(status, int) else int(status is not None)
            usual_exit(status)

        sys.exit = noting_exit
