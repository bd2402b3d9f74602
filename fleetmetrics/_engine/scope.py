"""Named metrics, counters and scopes, which are fed, reduced and dumped together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from .._errors import InputError, listed
from .._inputs.batch import Batch
from .._state.change import Change, atomically
from .._state.pending import take_in
from .._state.provenance import refuse_aliases
from .._state.store import Branch, walk
from .counter import Counter
from .definition import Definition, feed
from .holder import Holder, definition_of, state_of
from .parts import Parts
from .tree import LAYOUTS, Tree, check_name


def observed(
    definition: Definition, pred: Any, label: Any, weight: Any, columns: dict[str, Any]
) -> dict[str, Any]:
    """Give the columns of an `observe` by name, once the names are seen to be right."""
    given, signature = {"pred": pred, "label": label, "weight": weight, **columns}, definition.signature()
    for name in tuple(given):
        if given[name] is None:
            del given[name]
    if not signature.names.issuperset(given):
        unknown = given.keys() - signature.names
        raise InputError(
            f"No metric takes the column {listed(sorted(unknown))}. "
            f"They take: {listed(sorted(signature.names)) or 'nothing'}."
        )
    if lacking := signature.required.difference(given):
        raise InputError(
            f"The metric needs {listed(sorted(lacking))}, and the columns given are {listed(given)}."
        )
    return given


def observe(holder: Holder, pred: Any, label: Any, weight: Any, columns: dict[str, Any]) -> None:
    definition, store = definition_of(holder), state_of(holder)
    given = observed(definition, pred, label, weight, columns)
    if not definition.has_distinct_stores:
        refuse_aliases(store)
        definition.has_distinct_stores = True
    feed(definition, store, Batch(given))


class Scope(Tree, MutableMapping[str, Any]):
    """A mapping of names to metrics, counters and scopes. Every rank has the same names, in any order."""

    _kept: tuple[int, Parts] | None = None

    def __init__(self, entries: Mapping[str, Any] | None = None) -> None:
        self._parts, self._live_store = {}, Branch(is_scope=True)
        self.update(entries or {})

    def observe(self, pred: Any = None, label: Any = None, weight: Any = None, **columns: Any) -> None:
        """Update every metric within, each with the columns that its `update` names: all of them, or none.

        A column may be a dict with a value for each entry of this scope, such as each task of a model.
        """
        observe(self, pred, label, weight, columns)

    def counter(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: Any = "float64", reduce: str = "sum"
    ) -> Counter:
        """Get or create a counter. `reduce` is "sum", "max" or "min"."""
        return self._counter(name, shape, dtype, reduce)

    def __getitem__(self, name: str) -> Any:
        return self._parts[name]

    def __setitem__(self, name: str, entry: Any) -> None:
        if not isinstance(entry, Holder):
            raise InputError(
                f"{name!r} is given {entry!r}, and a scope holds metrics, counters and scopes. "
                f"For a number, use scope.counter({name!r}) and change it with += or update(x)."
            )
        if any(store is self._live_store for store in walk(state_of(entry))):
            raise InputError(f"{name!r} would put this scope inside itself.")
        self._attach_part(check_name(name), entry)

    def __delitem__(self, name: str) -> None:
        take_in(state_of(self._parts[name]))

        def stage(change: Change) -> None:
            change.do(self._parts.__delitem__, name)
            change.do(self._live_store.children.__delitem__, name)
            change.writes(LAYOUTS)

        atomically(stage)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"Scope({self._parts!r})"

    def _engine_definition(self) -> Definition:
        version = LAYOUTS[0]
        if self._kept is None or self._kept[0] != version:
            self._kept = version, Parts(self._parts)
        return self._kept[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": None}


_GLOBAL = Scope()


def global_scope() -> Scope:
    """The scope in which `fleet` functions look up a name by default."""
    return _GLOBAL
