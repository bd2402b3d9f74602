"""The base of what users hold: metrics, scopes and counters.

They show only their public methods. The rest of the package gets at what is behind them through this module.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import InputError
from .._state.store import Branch, Store
from .definition import Definition

H = TypeVar("H", bound="Holder")
#: Holds the function that fills a holder from the attributes that release 0.1 pickled. It knows every class.
CONVERTERS: list[Callable[[Any, dict[str, Any]], None]] = []


class Holder:
    #: The live store. It is changed in place, and never replaced.
    _live_store: Any
    #: The metrics, scopes and counters within, whose stores are the children of this one's.
    _parts: dict[str, Holder]

    def _engine_definition(self) -> Definition:
        raise NotImplementedError

    def _has_own_code(self) -> bool:
        """Whether a user's code may refer to its state from anywhere, such as a list."""
        return False

    def _without_background(self) -> Any:
        return self

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if not isinstance(attributes.get("_live_store"), Store):
            CONVERTERS[0](self, attributes)
            return
        self.__dict__.update(attributes)
        if isinstance(self._live_store, Branch):
            self._live_store.arrays = ()


def state_of(holder: Holder) -> Store:
    store: Store = holder._live_store
    return store


def definition_of(holder: Holder) -> Definition:
    return holder._engine_definition()


def plain(holder: H) -> H:
    """Give what a Background wraps, and any other holder as it is."""
    found: H = holder._without_background()
    return found


def parts_of(holder: Holder) -> dict[str, Holder]:
    return holder._parts


def _copied(holder: H, memo: dict[int, Any]) -> H:
    """`memo` gives the copy's store and parts. Other attributes are shared, but for those of a user's metric."""
    if holder._has_own_code():
        return copy.deepcopy(holder, memo)
    twin: H = object.__new__(type(holder))
    twin.__setstate__(
        {name: memo.get(id(value), value) for name, value in vars(holder).items() if name != "_kept"}
    )
    memo[id(holder)] = twin
    return twin


def _rebuilt(holder: Any, store: Any, memo: dict[int, Any], made: list[Holder]) -> Any:
    parts = {name: _rebuilt(part, store.children[name], memo, made) for name, part in holder._parts.items()}
    memo.pop(id(plain(holder)), None)  # One object under two names becomes two.
    memo.update({id(holder._live_store): store, id(holder._parts): parts})
    made.append(_copied(plain(holder), memo))
    memo[id(holder)] = made[-1]
    return made[-1]


def holding(holder: H, store: Store) -> H:
    """Give a copy of a metric, scope or counter, with a private store as its state. It is in no Background."""
    memo: dict[int, Any] = {}
    made: list[Holder] = []
    twin: H = _rebuilt(holder, store, memo, made)
    declared = set(map(id, made))
    if any(isinstance(found, Holder) and id(found) not in declared for found in memo.values()):
        raise InputError(
            f"{type(holder).__name__} holds a metric or a counter inside another object, where no other "
            "rank would see it. Assign it to an attribute, or put several in a Scope and assign that."
        )
    return twin
