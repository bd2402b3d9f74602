"""Private copies of live state, which are the one input of figures, ranks and files."""

from __future__ import annotations

from collections.abc import Callable

from .change import Change, atomically
from .pending import take_in
from .provenance import joined, owners
from .store import Branch, Store
from .undo import refuse_while_updating, settled


def _with_lent(lent: tuple[Store, ...], held: Store) -> Store:
    for earlier in reversed(lent):
        provenance = joined(earlier.provenance, held.provenance)
        held = earlier.followed_by(held)
        held.provenance = provenance
    return held


def _copy(store: Store, lent: dict[int, tuple[Store, tuple[Store, ...]]], change: Change) -> Store:
    if isinstance(store, Branch) and store.is_scope:
        return store.like({name: _copy(child, lent, change) for name, child in store.children.items()})
    twin = (settled(store) if store.before else store).copy(change)
    if store.lent:
        lent[id(twin)] = twin, store.lent
    return twin


def snapshot(store: Store) -> Store:
    """Give a copy as of one moment. It has the rows that a call which may yet fail has taken to reset."""
    take_in(store)
    lent: dict[int, tuple[Store, tuple[Store, ...]]] = {}
    twin = atomically(lambda change: _copy(store, lent, change))
    if not lent:
        return twin
    return twin.mapped(lambda each: _with_lent(lent[id(each)][1], each) if id(each) in lent else None)


def replace(store: Store, contents: Store) -> None:
    """Make `store` hold the contents of a private store."""
    refuse_while_updating(store)
    take_in(store)
    atomically(lambda change: store.become(contents, change))


class Loan:
    """The rows that a call with reset=True takes out of a store at once, and gives back if it fails.

    Taking them at the start keeps the rows that threads add while the call waits.
    """

    def __init__(self) -> None:
        #: Each owner with its rows, while they are out.
        self._out: list[tuple[Store, Store]] = []
        self._adopted: list[Callable[[], list[tuple[Store, Store]]]] = []

    def take(self, store: Store) -> Store:
        """Empty the store, and give its rows, which must not be changed. Snapshots still show them."""
        refuse_while_updating(store)

        def stage(change: Change) -> Store:
            taken = store.copy(change)
            pairs = zip(owners(store), owners(taken), strict=True)
            out = list({id(owner): (owner, rows) for (_, owner), (_, rows) in pairs}.values())
            for owner, rows in out:
                emptied = owner.empty()
                emptied.lent = (*owner.lent, rows)
                owner.become(emptied, change)
            change.do(self._out.extend, out)
            return taken

        return atomically(stage)

    def adopt(self, find: Callable[[], list[tuple[Store, Store]]], change: Change) -> None:
        """Answer for the rows that `change` takes out itself. `find` gives each owner with its rows, if need be."""
        change.do(self._adopted.append, find)

    def hide(self) -> None:
        """Let snapshots no longer show the rows. They can still be given back."""
        if self._out:
            atomically(self._hide)

    def _hide(self, change: Change) -> None:
        for owner, rows in self._out:
            change.do(setattr, owner, "lent", tuple(each for each in owner.lent if each is not rows))

    def keep(self) -> None:
        """The call has worked, so the rows are gone for good."""
        atomically(self._close)

    def _close(self, change: Change) -> None:
        self._hide(change)
        change.do(self._out.clear)
        change.do(self._adopted.clear)

    def give_back(self) -> None:
        """Put the rows back, unless they were never taken or have been kept."""

        def stage(change: Change) -> None:
            for owner, rows in [*self._out, *(pair for find in self._adopted for pair in find())]:
                owner.become(_with_lent((rows,), atomically(owner.copy)), change)
            self._close(change)

        atomically(stage)
