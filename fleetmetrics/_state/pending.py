"""Batches that `Background` has accepted, and that are not yet in their stores.

Whatever reads or replaces a store first calls `take_in`, which adds those batches itself, under the one lock. So no
reader ever waits for the thread that would otherwise have added them.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING

from .._errors import FleetMetricsError, InputError, listed
from .._signals import is_in_handler
from .change import LOCK

if TYPE_CHECKING:
    from .store import Store


class Pending:
    store: Store
    number: int
    #: Why it was refused. It then stays in PENDING until a call has raised that.
    error: BaseException | None = None
    runs_own_update = False

    def add(self) -> None:
        """Add the batch and take it out of PENDING in one commit, or else set `error`. The lock is held."""
        raise NotImplementedError


#: Those of the whole process, oldest first. Each use of a dict is one step, which no thread or signal can split.
PENDING: dict[Pending, None] = {}


def add_in_order(batches: list[Pending]) -> None:
    with LOCK:
        for batch in batches:
            if batch in PENDING and batch.error is None:
                batch.add()


def frame_that_adds() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not add_in_order.__code__:
        frame = frame.f_back
    return frame


def _within(store: Store) -> set[int]:
    found = [store]
    for each in found:
        found += each.inner_stores()
    return set(map(id, found))


def _touching(store: Store) -> list[Pending]:
    batches, own = list(PENDING), _within(store)
    roots = {batch.store for batch in batches}
    touching = {root for root in roots if id(root) in own or not own.isdisjoint(_within(root))}
    return [batch for batch in batches if batch.store in touching]


def take_in(store: Store) -> None:
    """Add every pending batch that changes this store or one within it, and raise if any was refused."""
    if not PENDING:
        return
    with LOCK:
        adding = frame_that_adds()
        if adding and not is_in_handler(adding):  # A metric reads its own state while it takes a batch.
            return
        batches = _touching(store)
        if adding and any(batch.runs_own_update for batch in batches):
            raise InputError(
                "A signal handler cannot use a Background while the call that it interrupted runs the metric's "
                "own update(). Let the handler set a flag, and act on it between batches."
            )
        add_in_order(batches)
        raise_refusals(batches)


def raise_refusals(batches: Sequence[Pending], remark: str = "") -> None:
    """Raise the error of the first batch that was refused, and name the others. Each is raised only once."""
    refused = [batch for batch in batches if batch.error is not None and PENDING.pop(batch, True) is None]
    if not refused:
        return
    error = refused[0].error
    kind, cause = (
        (type(error), str(error)) if isinstance(error, FleetMetricsError) else (InputError, repr(error))
    )
    others = f" Also refused: {listed(batch.number for batch in refused[1:])}." if refused[1:] else ""
    raise kind(
        f"Background refused batch {refused[0].number}, counting from 0: {cause.rstrip('.')}.{others}{remark}"
    ) from error
