"""The part of a call in flight that the job waits for: it fixes the state that the call is about."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from .._engine.definition import Definition
from .._engine.holder import Holder, definition_of, holding, parts_of, plain, state_of
from .._engine.scope import Scope
from .._figures.selection import Selection
from .._state.change import LOCK
from .._state.pending import take_in
from .._state.scope_copier import ScopeCopier
from .._state.snapshots import Loan
from .._state.store import Branch, Store
from . import compute
from .compute import Taken

_known: weakref.WeakKeyDictionary[Store, tuple[ScopeCopier, Definition | None]] = weakref.WeakKeyDictionary()


def _has_users_code(x: Any) -> bool:
    x = plain(x)
    if isinstance(x, Scope):
        return any(map(_has_users_code, parts_of(x).values()))
    return type(x).__module__.partition(".")[0] != "fleetmetrics"


def _copier_of(scope: Scope) -> tuple[ScopeCopier, Definition | None]:
    """The definition is None if it may differ from call to call."""
    store = state_of(scope)
    if (known := _known.get(store)) is None or not known[0].fits():
        assert isinstance(store, Branch)
        known = _known[store] = ScopeCopier(store), None if _has_users_code(scope) else definition_of(scope)
    return known


def take_now(
    x: Any, name: str, wanted: Selection, loan: Loan | None, terms: dict[str, Any]
) -> Callable[[], Taken]:
    """As `compute.take`, in two steps. The job sees a reset at once, whenever the call ends."""
    with LOCK:
        if isinstance(x, Holder):
            take_in(state_of(x := plain(x)))
        copier, definition = _copier_of(x) if isinstance(x, Scope) else (None, None)
        if copier and definition and copier.is_ready():
            build = copier.take(loan)

            def complete() -> Taken:
                store = build()
                compute.require_own_rows(store, name)
                return Taken(
                    compute.call_of(name, definition, wanted, loan, terms), definition, store, wanted
                )

        else:
            taken = compute.take(x, name, wanted, loan, **terms)

            def complete() -> Taken:
                return taken

            if _has_users_code(x):  # It may read plain attributes, which the job goes on changing.
                taken = taken._replace(definition=definition_of(holding(x, taken.store)))
        if loan is not None:
            loan.hide()
    return complete
