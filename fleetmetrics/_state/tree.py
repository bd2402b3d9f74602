"""What metrics and scopes have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from .._errors import InputError, MismatchError, listed
from .._inputs.arrays import to_numbers
from .._marks import new_mark
from .._specs import differences
from .._types import Arrays, Figures, Spec
from .counter import Counter, check_declaration
from .part import LOCK, Field, Part, all_or_nothing, export, fields, join, refuse_aliases

T = TypeVar("T", bound="Tree")

#: Merging marks the rows that it copies, until a state has this many marks. Memory must stay fixed.
_MOST_MARKS = 1024


class Tree(Part):
    _parts: dict[str, Part]

    def _figures(self, path: str) -> Figures:
        raise NotImplementedError

    def compute_local(self) -> Figures:
        """Give this rank's own figures. For the global ones, call `fleet.compute`."""
        return self._snapshot()._figures("")

    def reset(self) -> None:
        """Forget every row."""
        with LOCK:
            self._clear()

    def merge(self: T, other: T) -> T:
        """Add the rows of `other`, which must be built the same way, to this one. Gives this one."""
        if not isinstance(other, Tree):
            raise InputError(f"Only a metric or a scope can be merged, and this is a {type(other).__name__}.")
        require_alike({"this one": self._describe(), "the other": other._describe()})
        refuse_aliases(self)
        with all_or_nothing(self):
            self._absorb(export(other._clone()), "")
            for mine, theirs in zip(fields(self), fields(other), strict=True):
                mine._is_global |= theirs._is_global
            theirs_by_path = dict(owners(other))
            for path, owner in owners(self):
                if len(owner._origins) < _MOST_MARKS:
                    mark(theirs_by_path[path])
                owner._origins |= theirs_by_path[path]._origins
        return self

    def __add__(self: T, other: T) -> T:
        if not isinstance(other, Tree):
            return NotImplemented
        return self._clone(empty=True).merge(self).merge(other)

    def state_dict(self) -> Arrays:
        """Give copies of this rank's arrays, by name."""
        return export(self._snapshot())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace this rank's state with one that `state_dict` gave."""
        arrays = {name: to_numbers(value, f"The state's {name!r}") for name, value in state.items()}
        loaded = self._clone(empty=True)
        loaded._absorb(arrays, "")
        unused = sorted(arrays.keys() - export(loaded).keys())
        if unused:
            raise MismatchError(
                f"The state has arrays that this {type(self).__name__} lacks: {listed(unused)}."
            )
        self._become(loaded)

    def _snapshot(self: T) -> T:
        with LOCK:
            return self._clone()

    def _become(self: T, other: T) -> None:
        """Take the contents of a like tree, in place: users hold on to metrics and counters."""
        with LOCK:
            for mine, theirs in zip(fields(self), fields(other), strict=True):
                theirs._origins |= mine._origins
                mine._adopt(theirs)

    def __copy__(self: T) -> T:
        return self._snapshot()

    def __str__(self) -> str:
        figures = ", ".join(f"{name}={_short(value)}" for name, value in self.compute_local().items())
        scope = "global" if any(field._is_global for field in fields(self)) else "local"
        return f"{type(self).__name__}({scope}: {figures})"

    def _counter(self, name: str, shape: Any, dtype: Any, reduce: str) -> Counter:
        lengths, wide = check_declaration(shape, dtype, reduce)
        with LOCK:
            if check_name(name) not in self._parts:
                self._parts[name] = Counter(lengths, wide, reduce)
            found = self._parts[name]
        if not isinstance(found, Counter):
            raise InputError(f"{name!r} is a {type(found).__name__}, and not a counter.")
        asked = (lengths, wide.name, reduce)
        held = (found.shape, found.dtype.name, found.reduce)
        if any(
            a not in (h, default) for a, h, default in zip(asked, held, ((), "float64", "sum"), strict=True)
        ):
            raise InputError(f"Counter {name!r} has the shape, dtype and rule {held}, and not {asked}.")
        return found

    def _describe_parts(self) -> Spec:
        return {name: self._parts[name]._describe() for name in sorted(self._parts)}

    def _figures_of_parts(self, path: str) -> Figures:
        parts = self._parts.items()
        return combine(part._figures(join(path, n)) for n, part in parts if isinstance(part, (Tree, Counter)))


def _short(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} cannot be a name. A name is a string that is not empty and has no NUL.")
    return name


def combine(groups: Iterable[Figures]) -> Figures:
    figures: Figures = {}
    for group in groups:
        if not figures.keys().isdisjoint(group):
            name = next(name for name in group if name in figures)
            raise InputError(f"Two figures would be named {name!r}. Rename the entry or key that has a '/'.")
        figures.update(group)
    return figures


def require_alike(specs: Mapping[str, Spec]) -> None:
    if found := differences(specs):
        raise MismatchError(f"These states cannot be merged. Build both the same way.{found}")


def owners(part: Part, path: str = "") -> Iterable[tuple[str, Part]]:
    """The metrics and counters that users reset one by one. Each carries the marks of its own rows."""
    if isinstance(part, Field) or not isinstance(part, Mapping):
        yield path, part
    else:
        for name, child in part._parts.items():
            yield from owners(child, join(path, name))


def mark(owner: Part) -> None:
    """Marks are given late, so that copies of an empty metric, as ranks often start from, share none."""
    if not owner._origins and not owner._is_empty():
        owner._origins = frozenset([new_mark()])
