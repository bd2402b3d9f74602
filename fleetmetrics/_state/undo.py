"""Makes an update that a user wrote all or nothing, though it changes its counters one by one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

from .._errors import InputError
from .._signals import is_in_handler
from .change import LOCK, Change, atomically
from .pending import take_in
from .provenance import owners
from .store import Store, walk

T = TypeVar("T")


def all_or_nothing(
    stores: list[Store], update: Callable[[], T], rest: Change | None = None
) -> tuple[T, bool]:
    """Run `update` and commit `rest`, or undo both. Gives False, having undone both, if `rest` is out of date."""
    with LOCK:
        for store in stores:
            take_in(store)
        backups = atomically(lambda change: [store.copy(change) for store in stores])
        start, finish, undo, done = Change(), rest or Change(), Change(), list[bool]()
        for store, backup in zip(stores, backups, strict=True):
            backup.lent = store.lent
            start.do(setattr, store, "before", store.before or (backup, sys._getframe()))
            store.become(backup, undo)
            for change in (finish, undo):
                change.do(setattr, store, "before", store.before)
        finish.do(done.append, True)
        try:
            start.commit()
            return update(), finish.commit()
        finally:
            if not done:
                undo.commit()
                for store, backup in zip(stores, backups, strict=True):
                    if len(walk(store)) != len(walk(backup)):  # The update declared a counter.
                        atomically(lambda change: store.become(backup, change))  # noqa: B023


def settled(owner: Store) -> Store:
    """Give the store, or what it was before the update that a signal handler has interrupted."""
    return owner.before[0] if owner.before and is_in_handler(owner.before[1]) else owner


def refuse_while_updating(store: Store) -> None:
    if any(settled(owner) is not owner for _, owner in owners(store)):
        raise InputError(
            "A signal handler cannot reset or replace a metric in the middle of that metric's own update(). "
            "Let the handler set a flag, and act on it between batches."
        )
