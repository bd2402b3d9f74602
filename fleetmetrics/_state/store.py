"""What every store can do, and the branch that holds other stores by name.

A slot is an index on a store's leading axis. A plain metric has one, and a sliced metric one for each key.
Merging in memory, across ranks and across files is the one operation `add`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._errors import MismatchError, listed
from .._types import Array, Arrays
from .change import NOW, Change
from .packing import Stack, join, put, stack_of_one
from .pending import take_in

if TYPE_CHECKING:
    from .._inputs.keys import Keys

S = TypeVar("S", bound="Store")


class Provenance(NamedTuple):
    """Where a store's rows come from, as far as is needed to count none twice."""

    #: Random marks. Two stores that share a mark share rows.
    marks: frozenset[int] = frozenset()
    #: Whether it holds every rank's rows already.
    is_global: bool = False
    #: Digests of the saved states that were loaded into it, each with whether it must be on one rank only.
    loaded: frozenset[tuple[int, bool]] = frozenset()


class KeyUse(NamedTuple):
    """Keys that must fit with all the others that the store at `path` takes."""

    path: str
    keys: Keys
    limit: int


class Store:
    slots = 1
    provenance = Provenance()
    #: Rows that a call with reset=True has taken out, and would give back if it failed.
    lent: tuple[Store, ...] = ()
    #: While a user's own update runs: the store as it was before, and the frame that runs the update.
    before: tuple[Store, Any] | None = None

    def copy(self: S, change: Change = NOW, slots: int | None = None) -> S:
        """Give a store that holds the same once `change` is committed, with empty slots added or dropped."""
        raise NotImplementedError

    def empty(self, slots: int | None = None) -> Store:
        """Give an empty store of this kind: that of a plain metric, or one made for many `slots`."""
        raise NotImplementedError

    def add(self, other: Any, into: Array | None, change: Change) -> None:
        """Merge slot i of a like store into slot `into[i]`, or into slot i. A slot of -1 is left out."""
        raise NotImplementedError

    def become(self, other: Any, change: Change) -> None:
        """Take the contents of a like store, which must not be used again. Users hold on to this one."""
        for name in ("provenance", "lent"):
            if getattr(self, name) != getattr(other, name):
                change.do(setattr, self, name, getattr(other, name))

    def followed_by(self, later: Any) -> Store:
        """Give a store of these updates and then those of `later`."""
        both = self.copy()
        both.add(later, None, NOW)
        return both

    def is_empty(self) -> bool:
        raise NotImplementedError

    def nbytes(self) -> int:
        raise NotImplementedError

    def split(self) -> Iterator[Store]:
        """Yield each slot as the store of a plain metric."""
        raise NotImplementedError

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        return iter(())

    def to_stack(self, path: str) -> Stack:
        """Give the arrays of all slots, as a stat file holds them."""
        raise NotImplementedError

    def from_stack(self, stack: Stack, path: str, slots: int) -> Store:
        """Give a new store of this kind. Arrays that do not fit raise MismatchError."""
        raise NotImplementedError

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        """Put the arrays of a store of one slot in `arrays`. They may share its memory. Sparse ones are flat."""
        for name, (data, lengths) in self.to_stack(path).items():
            if lengths[0] >= 0:
                put(arrays, name, data)

    def imported(self, arrays: Mapping[str, Array], path: str) -> Store:
        """Give a new store of this kind, from what `export` gave."""
        return self.from_stack(stack_of_one(arrays, path), path, 1)

    def mapped(self, function: Callable[[Store], Store | None]) -> Store:
        """Give this tree with stores replaced by what `function` gives. On None it looks further in."""
        found = function(self)
        return self if found is None else found

    def inner_stores(self) -> list[Store]:
        """The stores directly within, in an order that is the same on every rank."""
        return []

    def __reduce_ex__(self, protocol: Any) -> Any:
        take_in(self)
        return super().__reduce_ex__(protocol)


class Branch(Store):
    def __init__(self, children: dict[str, Store] | None = None, is_scope: bool = False) -> None:
        self.children: dict[str, Any] = children or {}
        self.is_scope = is_scope
        #: The arrays of the fields, in their order, for a fused kernel.
        self.arrays: tuple[Array, ...] = ()

    def like(self: B, children: dict[str, Store]) -> B:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, children=children, arrays=(), lent=(), before=None)
        return twin

    def field_arrays(self) -> tuple[Array, ...]:
        self.arrays = self.arrays or tuple(getattr(child, "array", None) for child in self.children.values())  # type: ignore[misc]
        return self.arrays

    def copy(self: B, change: Change = NOW, slots: int | None = None) -> B:
        twin = self.like({name: child.copy(change, slots) for name, child in self.children.items()})
        twin.slots = self.slots if slots is None else slots
        return twin

    def empty(self, slots: int | None = None) -> Branch:
        twin = self.like({name: child.empty(slots) for name, child in self.children.items()})
        twin.slots, twin.provenance = 1 if slots is None else slots, Store.provenance
        return twin

    def add(self, other: Branch, into: Array | None, change: Change) -> None:
        if self.children.keys() != other.children.keys():
            raise MismatchError(
                f"Only one of two states has {listed(sorted(self.children.keys() ^ other.children.keys()))}. "
                "Declare every counter of a metric in its __init__."
            )
        for name, child in self.children.items():
            child.add(other.children[name], into, change)

    def become(self, other: Branch, change: Change) -> None:
        super().become(other, change)
        for name, child in self.children.items():
            child.become(other.children[name] if name in other.children else child.empty(), change)

    def followed_by(self, later: Branch) -> Branch:
        both = {name: child.followed_by(later.children[name]) for name, child in self.children.items()}
        return self.like({**later.children, **both})

    def is_empty(self) -> bool:
        return all(child.is_empty() for child in self.children.values())

    def nbytes(self) -> int:
        return sum([child.nbytes() for child in self.children.values()])

    def split(self) -> Iterator[Store]:
        each = zip(
            repeat(None, self.slots), *(child.split() for child in self.children.values()), strict=False
        )
        for _, *children in each:
            one = self.like(dict(zip(self.children, children, strict=True)))
            one.slots = 1
            yield one

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        for name, child in self.children.items():
            yield from child.key_uses(join(path, name))

    def to_stack(self, path: str) -> Stack:
        stack: Stack = {}
        for name, child in self.children.items():
            for array_name, array in child.to_stack(join(path, name)).items():
                put(stack, array_name, array)
        return stack

    def from_stack(self, stack: Stack, path: str, slots: int) -> Branch:
        twin = self.like(
            {n: child.from_stack(stack, join(path, n), slots) for n, child in self.children.items()}
        )
        twin.slots, twin.provenance = slots, Store.provenance
        return twin

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        for name, child in self.children.items():
            child.export(arrays, join(path, name), sparse)

    def imported(self, arrays: Mapping[str, Array], path: str) -> Branch:
        twin = self.like(
            {name: child.imported(arrays, join(path, name)) for name, child in self.children.items()}
        )
        twin.provenance = Store.provenance
        return twin

    def mapped(self, function: Callable[[Store], Store | None]) -> Store:
        found = function(self)
        if found is not None:
            return found
        return self.like({name: child.mapped(function) for name, child in self.children.items()})

    def inner_stores(self) -> list[Store]:
        return [self.children[name] for name in sorted(self.children)]


B = TypeVar("B", bound=Branch)


def walk(store: Store) -> list[Store]:
    """Give a store and all within it, in an order that is the same on every rank."""
    found = [store]
    for each in found:
        found += each.inner_stores()
    return found


def export(store: Store, sparse: bool = False) -> Arrays:
    arrays: Arrays = {}
    store.export(arrays, "", sparse)
    return arrays


def regrouped(store: Store, into: Array | None, slots: int) -> Store:
    """Give a store in which slot j is the sum of the slots i whose `into[i]` is j."""
    total = store.empty(slots)
    total.add(store, into, NOW)
    return total
