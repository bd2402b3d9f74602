"""The calls of one link that are in flight. A thread of ours makes them in order, while the job goes on.

A blocking call first waits for them. So the link sees every call in the order in which the job made it, and its
checks hold for both kinds alike.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._base.errors import FleetMetricsError, InputError
from .._base.signals import SafeCondition
from .._storage.change import is_locked_here
from .threads import Caller, this_caller

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

MOST_IN_FLIGHT = 64
_IDLE_SECONDS, _SECONDS_AFTER_A_CRASH = 2.0, 1.0

_backlogs: weakref.WeakSet[Backlog] = weakref.WeakSet()


def require_free_to_wait() -> None:
    """A call in flight may need the state's lock, so a thread that holds it could wait for ever."""
    if is_locked_here():
        raise FleetMetricsError(
            "A call in flight cannot be waited for in the middle of an update or a read of a metric, as by a "
            "signal handler. Let the handler set a flag, and make the call between batches."
        )


def _attempt(work: Callable[[], object]) -> tuple[object, BaseException | None]:
    """A function of its own, so that the error's traceback does not keep the future alive."""
    try:
        return work(), None
    except BaseException as error:
        return None, error


def _settle(future: Future[Any] | None, result: object, error: BaseException | None) -> None:
    if future is None:
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


class _Queued(NamedTuple):
    work: Callable[[], object]
    future: Future[Any] | None
    caller: Caller


class Backlog:
    def __init__(self) -> None:
        self.forget()
        _backlogs.add(self)

    def forget(self) -> None:
        self._changed = SafeCondition()
        #: The first is in progress. It leaves once its callbacks have run.
        self._calls: deque[_Queued] = deque()
        self._thread: threading.Thread | None = None
        self._is_in_callbacks = False
        self._stuck: _Queued | None = None
        self._moved_at = 0.0

    @property
    def is_own_thread(self) -> bool:
        return self._thread is threading.current_thread()

    def wait_for_room(self) -> None:
        self._refuse_callback()
        if len(self._calls) >= MOST_IN_FLIGHT:
            require_free_to_wait()
        with self._changed:
            self._changed.wait_for(lambda: len(self._calls) < MOST_IN_FLIGHT)

    def add(self, work: Callable[[], T], future: Future[T], in_background: bool) -> None:
        call = _Queued(work, future, this_caller())
        with self._changed:
            if in_background and (self._thread or self._start_thread()):
                self._calls.append(call)
                self._changed.notify_all()
                return
        self.finish()
        result, error = _attempt(work)
        if error is not None and not isinstance(error, Exception):  # Such as Ctrl-C.
            raise error
        _settle(future, result, error)

    def holds(self, future: Future[T]) -> bool:
        with self._changed:
            return any(call.future is future for call in self._calls)

    @property
    def caller(self) -> Caller:
        """Who made the call in progress. Only for the backlog's own thread."""
        return self._calls[0].caller

    def callers(self) -> list[Caller]:
        with self._changed:
            return [call.caller for call in self._calls]

    def add_if_busy(self, work: Callable[[], None]) -> bool:
        """Let `work` follow the calls in flight, if there are any."""
        with self._changed:
            if self._calls:
                self._calls.append(_Queued(work, None, this_caller()))
            return bool(self._calls)

    def give_way(self) -> None:
        """Before a blocking call."""
        if self._calls:
            self._refuse_callback()
            self.finish()

    def finish(self) -> None:
        """Each call has its own time-out, so this needs none."""
        if self._calls and not self.is_own_thread:
            require_free_to_wait()
            with self._changed:
                self._changed.wait_for(lambda: not self._calls)

    def finish_while_moving(self, failed_at: float) -> None:
        """After a failure the others may never come, so stop at the first call that is stuck."""
        with self._changed:
            while self._calls and self._calls[0] is not self._stuck and not self.is_own_thread:
                self._stuck = self._calls[0]
                left = max(failed_at, self._moved_at) + _SECONDS_AFTER_A_CRASH - time.monotonic()
                self._changed.wait_for(lambda: not self._calls or self._calls[0] is not self._stuck, left)

    def is_stuck(self) -> bool:
        """Whether `finish_while_moving` has given up on the next call."""
        with self._changed:
            return bool(self._calls) and self._calls[0] is self._stuck

    def _refuse_callback(self) -> None:
        if self._is_in_callbacks and self.is_own_thread:
            raise InputError(
                "A future's callback made a collective call. Callbacks run at different moments on each rank, so "
                "the calls could pair wrongly. Make the call from the job's own loop."
            )

    def _start_thread(self) -> bool:
        thread = threading.Thread(target=self._work, name="fleetmetrics", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # Python is exiting.
            return False
        self._thread = thread
        return True

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self.is_own_thread:  # Its start was interrupted, so another takes its place.
                    return
                if not self._changed.wait_for(lambda: self._calls, _IDLE_SECONDS):
                    self._thread = None
                    return
            result, error = _attempt(self._calls[0].work)
            self._is_in_callbacks = True
            # Future logs what a callback raises, but for the likes of SystemExit, which must not end this thread.
            _attempt(partial(_settle, self._calls[0].future, result, error))
            self._is_in_callbacks = False
            del result, error
            with self._changed:
                self._calls.popleft()
                self._moved_at = time.monotonic()
                self._changed.notify_all()


def finish_all(has_crashed: bool) -> None:
    now = time.monotonic()  # One moment for all, so that the waits for stuck calls overlap.
    for backlog in list(_backlogs):
        if has_crashed:
            backlog.finish_while_moving(now)
        else:
            backlog.finish()


def seconds_waited_in_vain() -> float:
    return _SECONDS_AFTER_A_CRASH * any(backlog.is_stuck() for backlog in list(_backlogs))


def _after_fork() -> None:
    for backlog in _backlogs:
        backlog.forget()


os.register_at_fork(after_in_child=_after_fork)
