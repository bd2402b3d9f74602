"""Makes an update that a user wrote all or nothing, though it changes its counters one by one.

While it runs, whatever it adds goes to empty scratch stores. Those are added to the live ones afterwards, in one
commit. So nothing is ever undone, and a signal handler that dumps meanwhile finds the state from before the batch.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import NamedTuple, TypeVar

from .._base.errors import InputError
from .._base.signals import is_in_handler
from .change import LOCK
from .store import Store

T = TypeVar("T")


class _Running(NamedTuple):
    scratch: dict[Store, Store]
    frame: FrameType


#: The updates that are running, innermost last. Only the thread that holds the lock finds any.
RUNNING: list[_Running] = []


def run_apart(stores: Iterable[Store], update: Callable[[], T]) -> tuple[T, dict[Store, Store]]:
    """Give what `update` gives, and for each live store what it would have added."""
    with LOCK:
        scratch = {store: store.empty() for store in stores}
        return _run(update, scratch), scratch


def _run(update: Callable[[], T], scratch: dict[Store, Store]) -> T:
    depth = len(RUNNING)
    try:
        RUNNING.append(_Running(scratch, sys._getframe()))
        return _then_forget(update, depth)
    finally:
        del RUNNING[depth:]  # A signal handler may have raised just before the first time.


def _then_forget(update: Callable[[], T], depth: int) -> T:
    try:
        return update()
    finally:
        del RUNNING[depth:]


def _running_on(store: Store) -> _Running | None:
    return next((each for each in reversed(RUNNING) if store in each.scratch), None)


def target(store: Store) -> Store:
    """Give the store that takes this one's rows now. Call it under the lock."""
    return running.scratch[store] if RUNNING and (running := _running_on(store)) else store


def scratches_of(store: Store) -> list[Store]:
    return [each.scratch[store] for each in list(RUNNING) if store in each.scratch]


def join_update(owner: Store, new: Iterable[Store]) -> None:
    """Let stores that a metric declares in the middle of its update take part in that."""
    for running in RUNNING:
        if owner in running.scratch:
            running.scratch.update({store: store.empty() for store in new})


def is_being_updated(stores: Iterable[Store]) -> bool:
    return bool(RUNNING) and any(map(_running_on, stores))


def refuse_read(stores: Iterable[Store]) -> None:
    """Call it under the lock. A signal handler that interrupts the update may read the state from before it."""
    for running in filter(None, map(_running_on, stores)) if RUNNING else ():
        if not is_in_handler(running.frame):
            raise InputError(
                "A metric's update() cannot read its own state, since ranks, slices and windows each add up "
                "batches apart. Keep sums, and work out the rest in calculate(). For recent figures use "
                "fm.Windowed, and for one batch's own call the inner metric, as in self.inner(pred, label)."
            )


def refuse_reset(stores: Iterable[Store]) -> None:
    if is_being_updated(stores):
        raise InputError(
            "A metric cannot be reset or replaced in the middle of its own update(), nor by a signal handler that "
            "interrupts that. Let a handler set a flag, and act on it between batches."
        )
