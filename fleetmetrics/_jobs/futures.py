"""The future of a call in flight. An error that nobody reads is raised by a later call, or fails the job."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future

from .._base.errors import FleetMetricsError, tell
from .._base.signals import SafeCondition
from .._base.types import Figures
from .._launch.exits import is_in_exit_hook
from .._transport import world
from .._transport.backlog import require_free_to_wait

#: A job that records at every step may fail at every step, so only this many different errors are printed.
_MOST_PRINTED = 10
#: A job may read a future a call or two later. One that lets more entries of a run fail is not looking.
_MOST_UNREAD_RECORDS = 3

#: The futures that have failed, and that the job may yet read, by their ids.
_failed: dict[int, weakref.ref[FiguresFuture]] = {}
#: The first call that failed and can no longer be read, and its error.
_dropped: list[tuple[str, BaseException]] = []
_printed: set[str] = set()
os.register_at_fork(after_in_child=_failed.clear)
os.register_at_fork(after_in_child=_dropped.clear)


class FiguresFuture(Future[Figures]):
    # For __del__, should __init__ be interrupted.
    _unread_in = 0
    _error: BaseException | None = None

    def __init__(self, call: str, rank: int) -> None:
        super().__init__()
        self._condition = SafeCondition()
        self.call = call
        self._about, self._unread_in = f"{call} on rank {rank}", os.getpid()
        self.set_running_or_notify_cancel()  # The other ranks count on this call, so it cannot be cancelled.

    def result(self, timeout: float | None = None) -> Figures:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if timeout is None and not self.done():
            require_free_to_wait()
        error = super().exception(timeout)
        self.mark_read()
        return error

    def mark_read(self) -> None:
        self._unread_in = 0
        _failed.pop(id(self), None)

    def set_exception(self, exception: BaseException | None) -> None:
        self._error = exception
        if self._unread_in:
            _failed[id(self)] = weakref.ref(self)
        super().set_exception(exception)

    def add_done_callback(self, fn: Callable[[Future[Figures]], object]) -> None:
        def call(future: Future[Figures]) -> None:
            try:
                fn(future)
            except BaseException as error:
                # It has read the error and not caught it, and Future would only log that.
                if isinstance(future, FiguresFuture) and error is Future.exception(future):
                    future.report(error)
                raise

        super().add_done_callback(call)

    def report(self, error: BaseException) -> None:
        """It takes no lock, since the garbage collector may call it anywhere."""
        if not _dropped:
            _dropped.append((self._about, error))
        if is_in_exit_hook():
            world.WORLD.hooks.fail_at_exit(_cause(self._about, error))
        message = f"{self._about} failed, and nothing caught the error. {type(error).__name__}: {error}"
        if message not in _printed and len(_printed) < _MOST_PRINTED:
            _printed.add(message)
            tell(message + " Further errors are not printed." * (len(_printed) == _MOST_PRINTED))

    def give_up(self) -> None:
        # A forked child holds copies of its parent's futures.
        if self._unread_in == os.getpid() and self._error is not None:
            self.mark_read()
            self.report(self._error)

    def __del__(self) -> None:
        self.give_up()


def _cause(about: str, error: BaseException) -> str:
    return f"did not catch the {type(error).__name__} of {about}: {str(error)[:500]}".rstrip(".")


def _unread() -> list[FiguresFuture]:
    return [future for each in list(_failed.values()) if (future := each()) is not None]


def _give_up_all() -> None:
    for future in _unread():
        future.give_up()


def raise_unread(even_if_kept: bool = False) -> None:
    """Raise the error of an earlier call whose future was dropped unread. The job has then been told."""
    if even_if_kept or (
        _failed and sum(each.call == "fleet.record" for each in _unread()) > _MOST_UNREAD_RECORDS
    ):
        _give_up_all()
    if _dropped:
        about, error = _dropped.pop()
        kind = type(error) if type(error).__module__ == FleetMetricsError.__module__ else FleetMetricsError
        raise kind(f"An earlier {about} failed, and nothing read its future. {error}") from error


def unread_failure() -> str | None:
    """At the end of a job or a run, when no future will be read any more."""
    _give_up_all()
    return _cause(*_dropped[0]) if _dropped else None
