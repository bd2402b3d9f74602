"""Takes the batches of a `Background`, and has one thread add them. None is lost at a fork or at exit."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from queue import SimpleQueue

from .._base.errors import FleetMetricsError
from .._base.signals import is_interruption
from .._inputs.ahead import with_scores_reduced
from .._inputs.parcel import Parcel
from .._launch.exits import is_in_exit_hook
from .._storage.change import Change, is_locked_here
from .._storage.pending import PENDING, Pending, add_in_order, raise_refusals
from .._storage.scratch import is_being_updated
from .._transport import world
from .meshes import DTENSORS
from .plan import Plan

_SECONDS_AFTER_A_CRASH = 0.5


class Intake:
    """Numbers the batches of a Background and of its entries, and bounds how many are pending."""

    def __init__(self, max_pending: int) -> None:
        self.max_pending, self._next_number = max_pending, count().__next__

    def _batches(self) -> list[_Accepted]:
        return [each for each in list(PENDING) if isinstance(each, _Accepted) and each.intake is self]

    def accept(self, plan: Plan, given: dict[str, object]) -> None:
        number = self._next_number()
        # The shards of a DTensor meet in the caller's thread, in step with the job's own collectives.
        if (own := plan.own_columns(given) if DTENSORS in sys.modules else given) is None:
            return
        given = own
        if is_locked_here():  # The thread could not get the lock, and a user's update may yet be undone.
            plan.add(given)
            return
        while len(ahead := [each for each in self._batches() if each.error is None]) >= self.max_pending:
            _wake_worker()
            ahead[0].wait_until_done()
        earlier = self._batches()
        batch = _Accepted(self, number, plan)
        batch.pack(given)
        PENDING[batch] = None
        if not _wake_worker():  # There may be no later call.
            raise_refusals([batch])
        raise_refusals(earlier, f" The batch of this call, number {number}, is kept.")


class _Accepted(Pending):
    def __init__(self, intake: Intake, number: int, plan: Plan) -> None:
        self.intake, self.number, self._plan, self.stores = intake, number, plan, frozenset(plan.stores)
        self._parcel: Parcel | None = None
        #: 0 until the batch has been added or refused. The lock is held until then too.
        self._version, self._undone = [0], threading.Lock()
        self._undone.acquire()

    def pack(self, given: dict[str, object]) -> None:
        self._attempt(
            lambda: setattr(self, "_parcel", Parcel(with_scores_reduced(given, self._plan.feeder.readings)))
        )

    def wait_for_device(self) -> None:
        with suppress(Exception):  # `add` meets the same error.
            if parcel := self._parcel:
                parcel.wait()

    def wait_until_done(self) -> None:
        """It may return early, since another waiter that is interrupted can leave the lock held."""
        if self._undone.acquire(timeout=1):
            self._undone.release()

    def add(self) -> None:
        self._attempt(self._feed)

    def _feed(self) -> None:
        if parcel := self._parcel:
            self._plan.add(parcel.columns(), self._stage_added)

    def _stage_added(self, change: Change) -> bool:
        """A batch leaves PENDING in the commit that adds it, so no interruption can drop it or count it twice."""
        if is_due := self.stage_end(change):
            change.do(PENDING.pop, self)
        return is_due

    def is_in_own_update(self) -> bool:
        return is_being_updated(store for entry in self._plan.layout.entries for store in entry.stores)

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            is_interrupted = not isinstance(error, Exception) or is_interruption(error)
            if is_interrupted and not isinstance(threading.current_thread(), _Worker):
                raise
            change = Change()
            if self.stage_end(change):
                change.do(setattr, self, "error", error)
                change.commit()

    def stage_end(self, change: Change) -> bool:
        """Gives False if a signal handler has dealt with the batch already."""
        change.reads(self._version)
        if self._version[0]:
            return False
        change.writes(self._version)
        change.do(setattr, self, "_parcel", None)
        change.do(self._undone.release)
        return True


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="fleetmetrics-background", daemon=True)
        #: True asks it to add what is pending, and False to do that and end. A signal handler may use this queue.
        self.calls: SimpleQueue[bool] = SimpleQueue()

    def run(self) -> None:
        goes_on = True
        while goes_on:
            goes_on = self.calls.get()
            while _add_oldest():
                pass


def _add_oldest() -> bool:
    batch = next((each for each in list(PENDING) if each.error is None), None)
    if not isinstance(batch, _Accepted):
        return False
    batch.wait_for_device()  # Not under the lock, so that the job's other metrics go on.
    add_in_order([batch])
    return True


_worker: _Worker | None = None


def _wake_worker() -> bool:
    """Once Python is exiting there may be no thread, and the caller then does the work. That gives False."""
    global _worker
    worker = _worker
    if not is_in_exit_hook():
        with suppress(RuntimeError):
            if not (worker and worker.is_alive()):
                worker = _worker = _Worker()
                worker.start()
            worker.calls.put(True)
            if worker is _worker:  # Otherwise it may have been told to end first.
                return True
    _add_all()
    return False


def _add_all() -> None:
    if PENDING and not any(batch.is_in_own_update() for batch in list(PENDING)):
        add_in_order(list(PENDING))


def _wind_up() -> None:
    """End the thread, which Python would freeze wherever it is, and print the refusals that no call has raised."""
    global _worker
    worker, _worker = _worker, None
    if worker and worker.is_alive():
        worker.calls.put(False)
        # After a crash the device may never answer.
        worker.join(_SECONDS_AFTER_A_CRASH if world.WORLD.hooks.crash() else None)
    try:
        raise_refusals(list(PENDING))
    except FleetMetricsError as error:
        print(f"fleetmetrics: {error} No later call raised this.", file=sys.stderr)


_inherited: list[Pending] = []


def _after_fork() -> None:
    # What is left are the parent's refusals, and batches that other threads gave during the fork. A child may not
    # call CUDA, even to free their events.
    _inherited.extend(PENDING)
    PENDING.clear()


os.register_at_fork(before=_add_all, after_in_child=_after_fork)
atexit.register(_wind_up)
with suppress(RuntimeError):  # Python is exiting already.
    # This one also runs in multiprocessing's children, which skip the other.
    threading._register_atexit(_wind_up)  # type: ignore[attr-defined]  # noqa: SLF001
