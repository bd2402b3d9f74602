"""What metrics and scopes have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from .._errors import InputError, MismatchError, listed
from .._figures.selection import selection_of
from .._inputs.arrays import to_numbers
from .._specs import obstacles_to_merging
from .._state import provenance
from .._state.change import LOCK, Change, Version, atomically
from .._state.pending import take_in
from .._state.snapshots import replace, snapshot
from .._state.store import export
from .._types import Figures
from .counter import Counter, check_declaration
from .definition import local_table
from .holder import Holder, definition_of, holding, state_of

T = TypeVar("T", bound="Tree")

#: In a state_dict, follows the path of a metric that holds the rows of every rank.
_MERGED = ":merged"
#: Changes whenever any metric or scope gains or loses a part. Until then, a scope keeps its definition.
LAYOUTS: Version = [0]


class Tree(Holder):
    def compute_local(self, *, only: str | Iterable[str] | None = None, min_count: int = 0) -> Figures:
        """Give this rank's own figures. For the global ones, call `fleet.compute`.

        `only` is a glob or a list of them. `min_count` leaves out slices with fewer rows.
        """
        return local_table(
            self._engine_definition(), snapshot(self._live_store), selection_of(only, min_count)
        ).flat()

    def reset(self) -> None:
        """Forget every row."""
        with LOCK:
            replace(self._live_store, self._live_store.empty())

    def merge(self: T, other: T) -> T:
        """Add the rows of `other`, which must be built the same way, to this one. Gives this one."""
        if not isinstance(other, Tree):
            raise InputError(f"Only a metric or a scope can be merged, and this is a {type(other).__name__}.")
        take_in(self._live_store)
        take_in(state_of(other))
        if found := obstacles_to_merging(
            {"this one": self._engine_definition().spec(), "the other": definition_of(other).spec()}
        ):
            raise MismatchError(f"These states cannot be merged. Build both the same way.{found}")
        provenance.refuse_aliases(self._live_store)

        def stage(change: Change) -> None:
            provenance.mark_for_merge(self._live_store, state_of(other))
            theirs = snapshot(state_of(other))
            self._live_store.add(theirs, None, change)
            provenance.inherit(self._live_store, theirs, change)

        atomically(stage)
        return self

    def __add__(self: T, other: T) -> T:
        if not isinstance(other, Tree):
            return NotImplemented
        return empty_copy(self).merge(self).merge(other)

    def __radd__(self: T, other: int) -> T:
        """`sum` starts from 0."""
        return empty_copy(self).merge(self) if type(other) is int and not other else NotImplemented

    def state_dict(self, *, tensors: bool = False) -> dict[str, Any]:
        """Give copies of this rank's arrays, by name. With `tensors`, as PyTorch's, which plain `torch.load` reads."""
        store = state_of(self.__copy__())
        merged = {
            path + _MERGED: np.ones(1, bool)
            for path, own in provenance.owners(store)
            if provenance.is_global(own)
        }
        arrays = {**export(store), **merged}
        if not tensors:
            return arrays
        import torch

        return {name: torch.tensor(array) for name, array in arrays.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace this rank's state with one that `state_dict` gave."""
        arrays = {name: to_numbers(value, f"The state's {name!r}") for name, value in state.items()}
        loaded = self._live_store.imported(arrays, "")
        held = dict(provenance.owners(self._live_store))
        if unused := sorted(arrays.keys() - export(loaded).keys() - {path + _MERGED for path in held}):
            raise MismatchError(
                f"The state has arrays that this {type(self).__name__} lacks: {listed(unused)}."
            )
        provenance.note_loaded(loaded, (path for path in held if path + _MERGED in arrays))
        for path, owner in provenance.owners(loaded):  # It may be a state that this one has dumped.
            owner.provenance = owner.provenance._replace(marks=held[path].provenance.marks)
        replace(self._live_store, loaded)

    def __copy__(self: T) -> T:
        with LOCK:
            return holding(self, snapshot(self._live_store))

    def __str__(self) -> str:
        table = local_table(self._engine_definition(), snapshot(self._live_store))
        figures = ", ".join(f"{name}={_short(value)}" for name, value in table.flat().items())
        reach = "global" if provenance.is_global(self._live_store) else "local"
        return f"{type(self).__name__}({reach}: {'; '.join([figures, *table.notes()])})"

    def _repr_html_(self) -> str:
        from .._figures.notebook import as_html

        title = type(self).__name__ if isinstance(self, Mapping) else repr(self)
        table = local_table(self._engine_definition(), snapshot(self._live_store))
        return as_html(title, provenance.is_global(self._live_store), table)

    def _attach_part(self, name: str, part: Holder) -> None:
        if self._parts.get(name, part) is not part:
            take_in(state_of(self._parts[name]))

        def stage(change: Change) -> None:
            change.do(self._parts.__setitem__, name, part)
            change.do(self._live_store.children.__setitem__, name, state_of(part))
            change.writes(LAYOUTS)

        atomically(stage)

    def _counter(self, name: str, shape: Any, dtype: Any, reduce: str) -> Counter:
        lengths, wide = check_declaration(shape, dtype, reduce)
        with LOCK:
            if check_name(name) not in self._live_store.children:
                self._attach_part(name, Counter(lengths, wide, reduce))
            found = self._parts.get(name)
        if not isinstance(found, Counter):
            raise InputError(
                f"{name!r} is a {'field' if found is None else type(found).__name__}, and not a counter."
            )
        asked = (lengths, wide.name, reduce)
        held = (found.shape, found.dtype.name, found.reduce)
        if any(
            a not in (h, default) for a, h, default in zip(asked, held, ((), "float64", "sum"), strict=True)
        ):
            raise InputError(f"Counter {name!r} has the shape, dtype and rule {held}, and not {asked}.")
        return found


def empty_copy(tree: T) -> T:
    with LOCK:
        return holding(tree, state_of(tree).empty())


def _short(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} cannot be a name. A name is a string that is not empty and has no NUL.")
    return name
