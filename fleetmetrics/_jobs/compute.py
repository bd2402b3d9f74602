"""The global figures of a metric or a scope, and its global copy.

A compute has two halves. `take` is local, and fixes what the call is about. `finish` meets the other ranks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._engine.counter import Counter
from .._engine.definition import Definition, prepared, table_of
from .._engine.holder import definition_of, holding, state_of
from .._engine.tree import Tree
from .._errors import FleetMetricsError, InputError, MismatchError, name_ranks, warn
from .._figures.selection import EVERYTHING, Selection, selection_of
from .._figures.table import Table
from .._reduce.stores import reduce_for_figures, reduce_whole
from .._state.change import LOCK
from .._state.pending import take_in
from .._state.provenance import is_global, owners
from .._state.snapshots import Loan, snapshot
from .._state.store import Store
from .._transport import wire
from .._transport.agreement import Call, describe, plain_call
from .._transport.link import Link
from .._types import Figures
from .checking import ALREADY_GLOBAL, checked

T = TypeVar("T")
X = TypeVar("X", bound=Tree)
#: Runs as soon as the ranks have met and agree, on this rank's own store. It may use collectives.
OnMeeting = Callable[[Store, Link], None]


class Taken(NamedTuple):
    """One rank's side of a call, which no later update changes."""

    call: Call
    definition: Definition
    store: Store
    wanted: Selection


def require_local(x: Any, name: str) -> None:
    if not isinstance(x, Tree):
        cure = "Put it in a fm.Scope." if isinstance(x, (dict, Counter)) else "For a number, use fleet.sum."
        raise InputError(f"{name} takes a metric or a scope, and was given a {type(x).__name__}. {cure}")
    take_in(state_of(x))
    require_own_rows(state_of(x), name)


def require_own_rows(store: Store, name: str) -> None:
    if is_global(store):
        raise InputError(f"What {name} was given {ALREADY_GLOBAL}")


def call_of(
    name: str, definition: Definition, wanted: Selection, loan: Loan | None, terms: dict[str, Any]
) -> Call:
    return describe(name, {**definition.spec(), "reset": loan is not None, **wanted.describe(), **terms})


def take(x: Tree, name: str, wanted: Selection = EVERYTHING, loan: Loan | None = None, **terms: Any) -> Taken:
    """With a loan, the rows move into it, and the caller must see that they are kept or given back.

    `terms` are the call's other arguments on which the ranks must agree.
    """
    require_local(x, name)
    with LOCK:
        definition = definition_of(x)
        call = call_of(name, definition, wanted, loan, terms)
        return Taken(
            call, definition, snapshot(state_of(x)) if loan is None else loan.take(state_of(x)), wanted
        )


def _meet(taken: Taken, link: Link, notes: list[str]) -> None:
    loaded = [[path, *each] for path, owner in owners(taken.store) for each in owner.provenance.loaded]
    if link.meet(taken.call, (bool(loaded), 0, 0, 0))[0] < 2:
        return
    holders = defaultdict(list)
    for rank, parcel in enumerate(link.all_gather(wire.from_json(loaded))):
        for each in wire.to_json(parcel):
            holders[tuple(each)].append(rank)
    for (path, _, is_whole), ranks in sorted(holders.items()):
        what = f"{name_ranks(ranks)} loaded the same state{f' into {path!r}' if path else ''}"
        if len(ranks) > 1 and is_whole:
            raise MismatchError(
                f"{what}. It comes from fleet.merged or fm.load and holds a whole job's rows, which would count "
                "once for each rank. Load it on one rank, and reset the others."
            )
        if len(ranks) > 1:
            notes.append(f"{what}. If that is one rank's saved state, its rows count once for each of them.")


def reduced(link: Link, name: str, find: Callable[[], Taken], on_meeting: OnMeeting | None = None) -> Taken:
    """Give what `find` takes, with a store that is global enough to give its figures."""

    def read() -> tuple[Taken, Store]:
        taken = find()
        return taken, prepared(taken.definition, taken.store, taken.wanted)

    notes: list[str] = []
    with link:
        taken, needed = checked(link, name, read)
        _meet(taken, link, notes)
        if on_meeting is not None:
            on_meeting(needed, link)
        store = reduce_for_figures(needed, link)
    for note in notes[:1]:  # Only now: a filter may turn a warning into an exception on this rank alone.
        warn(note)
    return taken._replace(store=store)


def finish(
    link: Link,
    name: str,
    find: Callable[[], Taken],
    loan: Loan | None,
    present: Callable[[Table], T],
    on_meeting: OnMeeting | None = None,
) -> T:
    """Give the global figures in the form that `present` gives them. All ranks keep their loans, or none does."""
    refused: Exception | None = None
    try:
        _, definition, store, wanted = reduced(link, name, find, on_meeting)
        try:
            figures = present(table_of(definition, store, wanted))
        except Exception as error:
            if loan is not None:
                with link:
                    link.refuse(name, error)
                    refused = error
            raise
        if loan is not None:
            with link:
                link.meet(plain_call(f"the end of {name}(reset=True)"))
                loan.keep()
        return figures
    except BaseException as error:
        if loan is not None:
            loan.give_back()
            if error is not refused:
                _leave_step(link, error)
        raise


def _leave_step(link: Link, error: BaseException) -> None:
    """A rank that is interrupted cannot know whether the others have reset, so no later call may work."""
    if link.failure is None and not isinstance(error, FleetMetricsError):
        with link:  # It fails, and tells the others, when any error but our own passes through.
            raise error


def compute(x: Tree, reset: bool, only: Any, min_count: int, link: Link) -> Figures:
    name, loan = "fleet.compute", Loan() if reset else None
    return finish(link, name, lambda: take(x, name, selection_of(only, min_count), loan), loan, Table.flat)


def merged(x: X, link: Link) -> X:
    notes: list[str] = []
    with link:
        taken = checked(link, "fleet.merged", take, x, "fleet.merged")
        _meet(taken, link, notes)
        store = reduce_whole(taken.store, link)
    for note in notes[:1]:
        warn(note)
    return holding(x, store)
