"""Batches that `Background` has accepted, and that are not yet in their stores.

Whatever reads or replaces a store first calls `take_in`, which adds those batches itself, under the one lock. So no
reader ever waits for the thread that would otherwise have added them.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._base.errors import FleetMetricsError, InputError, listed
from .change import LOCK
from .scratch import is_being_updated
from .store import Store


class Pending:
    stores: frozenset[Store]
    number: int
    #: Why it was refused. It then stays in PENDING until a call has raised that.
    error: BaseException | None = None

    def add(self) -> None:
        """Add the batch and take it out of PENDING in one commit, or else set `error`. The lock is held."""
        raise NotImplementedError

    def is_in_own_update(self) -> bool:
        """Whether this thread is in the middle of an update that a user wrote, for this batch."""
        raise NotImplementedError


#: Those of the whole process, oldest first. Each use of a dict is one step, which no thread or signal can split.
PENDING: dict[Pending, None] = {}


def add_in_order(batches: list[Pending]) -> None:
    with LOCK:
        for batch in batches:
            if batch in PENDING and batch.error is None:
                batch.add()


def take_in(stores: Sequence[Store], to_read: bool = True) -> None:
    """Add every pending batch that changes one of these stores, and raise if any was refused."""
    if not PENDING:
        return
    with LOCK:
        if not to_read and is_being_updated(stores):  # A user's update feeds a part of its metric.
            return
        batches = [batch for batch in list(PENDING) if not batch.stores.isdisjoint(stores)]
        if any(batch.is_in_own_update() for batch in batches):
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
