"""Knows how this rank ends, ends the whole job when it fails, and keeps a forked child's exit out of that."""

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
from types import ModuleType, TracebackType
from typing import NoReturn

from . import exit_status, launchers, slurm
from .frameworks import is_multiprocessing_child, running_mpi, torch_world
from .variables import HYDRA, PMI, number

#: After a crash, the job ends by force this much later, even if this process cannot exit.
_FORCE_AFTER_SECONDS = 3.5
#: How long a failing rank lets the others finish, print and save, before it ends the job.
_GRACE_SECONDS = 2.5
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


def end_job(mpi: ModuleType | None = None) -> NoReturn:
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


def _abort_hydra_later(status: int) -> None:
    """Have MPICH's launcher end the job, unless every rank has exited by then. This rank does not wait for that."""
    import subprocess

    started, channel = launchers.detect(), number("PMI_FD")
    if started and started.launcher == HYDRA and channel is not None:
        script = f"sleep {_GRACE_SECONDS}; echo cmd=abort exitcode={status}"  # As MPI_Abort does, in PMI-1.
        with suppress(OSError):
            subprocess.Popen(
                ["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=channel, stderr=subprocess.DEVNULL
            )


def _raised(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {str(error)[:500]}".rstrip(": .")


def _is_uncaught(trace: TracebackType | None) -> bool:
    """Programs also call the hook, and set `sys.last_value`, for exceptions that they caught."""
    if trace is None or sys.exc_info()[0] is not None:
        return False
    frame = trace.tb_frame
    is_program = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
    return is_program or frame.f_code.co_name == "_run_module_as_main"


def _uncaught() -> str | None:
    is_uncaught = _is_uncaught(getattr(sys, "last_traceback", None))
    return _raised(sys.last_value or Exception()) if is_uncaught else None


def _leave_forked_child(status: int) -> NoReturn:
    """Exit before mpi4py's own hook, which would finalize the parent's MPI."""
    for stream in gc.get_objects():
        if issubclass(type(stream), io.IOBase):
            with suppress(Exception):
                stream.flush()
    os._exit(status)


class ExitHooks:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        #: Each takes leave of other ranks. The last comes first.
        self.farewells: list[Callable[[], None]] = []
        #: Whether the job is to be aborted, since other ranks may be waiting for this one.
        self.must_abort = False
        #: Whether every rank of the job is known to have reached its exit.
        self.all_are_leaving = False
        self._listeners: list[Callable[[str | None], None]] = []
        self._has_ended = self._wraps_child_exit = False
        self._exit_code: object = None
        self._crash: str | None = None
        self._failure: str | None = None
        self._peer_failure: str | None = None
        self._deadline: float | None = None

    def install(self) -> None:
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._forget)
        exit_status.watch(self.note_exit)
        started = launchers.detect()
        if started and started.size != 1:
            launchers.claim()
            if started.joined_by in ("mpi", "either"):
                self.watch()

    def note_exit(self, code: object) -> None:
        self._exit_code = code

    def crash(self) -> str | None:
        """At exit, say what ends this process badly: an uncaught exception, or an exit status other than 0."""
        if self._crash is None and (status := exit_status.status_of(self._exit_code)):
            words = "" if isinstance(self._exit_code, int) else f": {str(self._exit_code)[:500]}"
            return f"exited with status {status}{words}".rstrip(": .")
        return self._crash or _uncaught()

    def fail_at_exit(self, cause: str) -> None:
        """Let the job run on, but end this process with status 1 where it would have ended with 0.

        `cause` reads on from "rank 3", as "left a failed fleet.record unread" does. It takes no lock.
        """
        is_first, self._failure = self._failure is None, self._failure or cause
        self._wrap_child_exit()
        if is_first and self._has_ended:
            self._replace_status()

    def failure(self) -> str | None:
        """At exit, say why this process ends with a status other than 0, if it does."""
        return self.crash() or self._failure

    def on_end(self, listener: Callable[[str | None], None]) -> None:
        """At exit, call `listener` once with this rank's failure, or else another rank's, or else None.

        The calls in flight have finished by then. If that moment has passed, it is called at once.
        """
        self._listeners.append(listener)
        self._wrap_child_exit()
        if self._has_ended:
            self._tell_listeners()

    def note_peer_failure(self, cause: str) -> None:
        """Tell the listeners now, since the launcher may soon end this rank."""
        self._peer_failure = self._peer_failure or cause
        self._tell_listeners()

    def _tell_listeners(self) -> None:
        while self._listeners:
            self._listeners.pop(0)(self.failure() or self._peer_failure)

    def grace(self, spent: float = 0) -> float:
        """Give the seconds that this failing rank may still wait. They run from `spent` before the first asking."""
        self._deadline = self._deadline or time.monotonic() + _GRACE_SECONDS - spent
        return max(self._deadline - time.monotonic(), 0)

    def watch(self) -> None:
        """Chain a hook behind the current `sys.excepthook`."""
        previous = sys.excepthook
        if getattr(previous, "__module__", None) == __name__:
            return

        def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
            try:
                previous(kind, error, trace)
            finally:
                if not self.must_abort and _is_uncaught(trace) and _others_may_wait():
                    self._crash, self.must_abort = _raised(error), True
                    flush()
                    timer = threading.Timer(_FORCE_AFTER_SECONDS, lambda: end_job(running_mpi()))
                    timer.daemon = True
                    timer.start()
                    self._say_farewell()  # Now, since a thread that never ends would hold up the exit hooks.

        sys.excepthook = hook

    def _say_farewell(self) -> None:
        try:
            if self.failure():
                self._tell_listeners()
        finally:
            while self.farewells:
                self.farewells.pop()()

    def _end(self) -> None:
        flush()
        self._say_farewell()
        self._has_ended = True
        self._tell_listeners()

    def _status(self) -> int:
        return exit_status.status_of(self._exit_code) or int(bool(self.failure()))

    def _replace_status(self) -> None:
        if self._failure and not self.crash():
            exit_status.replace_with(1)

    def _at_exit(self) -> None:
        # The job may have replaced our hook with its own, but Python records the exception either way.
        self.must_abort = self.must_abort or bool(_uncaught() and _others_may_wait())
        try:
            self._end()
        finally:
            if launchers.is_forked() and running_mpi():
                _leave_forked_child(self._status())
            self._replace_status()
            self._abort_if_others_wait()

    def needs_abort(self) -> bool:
        """An exit status other than 0 ends the job too, unless all ranks are leaving anyway."""
        is_alone = not self.all_are_leaving and running_mpi() and _others_may_wait()
        return self.must_abort or bool(is_alone and self.crash())

    def _abort_if_others_wait(self) -> None:
        if not self.needs_abort():
            if self.crash() and not running_mpi() and _others_may_wait():
                _abort_hydra_later(self._status())
            return
        time.sleep(OUTPUT_SECONDS + (0 if self.must_abort else self.grace()))
        if not running_mpi():
            end_job()
        from mpi4py.run import set_abort_status

        set_abort_status(self._status() or 1)  # mpi4py aborts after the job's other exit hooks have run.

    def _wrap_child_exit(self) -> None:
        """A forked child of multiprocessing runs no exit hook, and ends with `os._exit`."""
        if self._wraps_child_exit or not is_multiprocessing_child():
            return
        self._wraps_child_exit, usual_exit, child = True, os._exit, os.getpid()

        def ending(status: int) -> NoReturn:
            try:
                if os.getpid() == child:
                    self.note_exit(status)
                    self._end()
                    status = self._status()
            finally:
                usual_exit(status)

        os._exit = ending
