"""The base of what users hold: metrics, scopes and counters.

They show only their public methods. The rest of the package gets at what is behind them through this module.
"""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from .._errors import InputError
from .._state.store import Branch, Store
from .definition import Definition

H = TypeVar("H", bound="Holder")


class Holder:
    #: The live store. It is changed in place, and never replaced.
    _state: Any
    #: The metrics, scopes and counters within, whose stores are the children of this one's.
    _parts: dict[str, Holder]

    def _definition(self) -> Definition:
        raise NotImplementedError

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if "_state" not in attributes:
            raise InputError(
                f"This {type(self).__name__} was pickled by release 0.1. Save it there with state_dict() or "
                "fleet.dump(), which every later release reads."
            )
        self.__dict__.update(attributes)
        if isinstance(self._state, Branch):
            self._state.arrays = ()


def state_of(holder: Holder) -> Store:
    store: Store = holder._state
    return store


def definition_of(holder: Holder) -> Definition:
    return holder._definition()


def parts_of(holder: Holder) -> dict[str, Holder]:
    return holder._parts


def holding(holder: H, store: Store) -> H:
    """Give a copy of a metric, scope or counter, with a private store as its state."""
    memo: dict[int, Any] = {}
    made: list[Holder] = []

    def rebuild(each: Any, own: Any) -> Any:
        # Through the memo, since a user's metric may refer to its state from anywhere, such as a list.
        parts = {name: rebuild(part, own.children[name]) for name, part in each._parts.items()}
        memo.pop(id(each), None)  # One object under two names becomes two.
        memo.update({id(each._state): own, id(each._parts): parts})
        made.append(copy.deepcopy(each, memo))
        return made[-1]

    twin: H = rebuild(holder, store)
    declared = set(map(id, made))
    if any(isinstance(found, Holder) and id(found) not in declared for found in memo.values()):
        raise InputError(
            f"{type(holder).__name__} holds a metric or a counter inside another object, where no other "
            "rank would see it. Assign it to an attribute, or put several in a Scope and assign that."
        )
    return twin
