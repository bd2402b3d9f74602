"""Named metrics, counters and scopes, which reduce and dump together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ._errors import InputError
from ._state.counter import Counter
from ._state.part import LOCK, walk
from ._state.tree import Tree, check_name
from ._types import Figures, Spec


class Scope(Tree, MutableMapping[str, Any]):
    """A mapping of names to metrics, counters and scopes. Every rank has the same names, in any order."""

    def __init__(self, entries: Mapping[str, Any] | None = None) -> None:
        self._parts = {}
        self.update(entries or {})

    def counter(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: Any = "float64", reduce: str = "sum"
    ) -> Counter:
        """Get or create a counter. `reduce` is "sum", "max" or "min"."""
        return self._counter(name, shape, dtype, reduce)

    def __getitem__(self, name: str) -> Any:
        return self._parts[name]

    def __setitem__(self, name: str, entry: Any) -> None:
        if not isinstance(entry, (Tree, Counter)):
            raise InputError(
                f"{name!r} is given {entry!r}, and a scope holds metrics, counters and scopes. "
                f"For a number, use scope.counter({name!r}) and change it with += or update(x)."
            )
        if any(part is self for _, part in walk(entry)):
            raise InputError(f"{name!r} would put this scope inside itself.")
        with LOCK:
            self._parts[check_name(name)] = entry

    def __delitem__(self, name: str) -> None:
        with LOCK:
            del self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"Scope({self._parts!r})"

    def _figures(self, path: str) -> Figures:
        return self._figures_of_parts(path)

    def _describe(self) -> Spec:
        return {"kind": "Scope", "parts": self._describe_parts()}

    def _clone(self, empty: bool = False) -> Scope:
        twin = object.__new__(type(self))
        clones = {id(part): part._clone(empty) for part in self._parts.values()}
        twin.__dict__.update({name: clones.get(id(value), value) for name, value in self.__dict__.items()})
        twin._parts = {}
        for name, part in self._parts.items():  # One object under two names becomes two.
            twin._parts[name] = clones.pop(id(part)) if id(part) in clones else part._clone(empty)
        return twin


_GLOBAL = Scope()


def global_scope() -> Scope:
    """The scope in which `fleet` functions look up a name by default."""
    return _GLOBAL
