"""Takes snapshots of one scope again and again, and keeps the caller for as short a time as it can.

Most metrics are only a few dense arrays, which never move. The caller copies those in one loop written in C, and
another thread later builds the stores around the copies. That is most of what `snapshot` costs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import repeat
from operator import attrgetter

import numpy as np

from .._types import Array
from .change import Change, atomically
from .counts import Dense, identity
from .provenance import is_global, owners
from .snapshots import Loan, snapshot
from .store import Branch, Provenance, Store

_IS_IN_USE, _PROVENANCE = attrgetter("lent", "before"), attrgetter("provenance")


def _dense_leaves(owner: Store) -> list[Dense]:
    """Gives none unless the store is a counter, or a metric of nothing but dense arrays."""
    stores = list(owner.children.values()) if type(owner) is Branch else [owner]
    leaves = [each for each in stores if type(each) is Dense]
    return leaves if len(leaves) == len(stores) and not is_global(owner) else []


def _inner_scopes(scope: Branch) -> Iterator[Branch]:
    for child in scope.children.values():
        if isinstance(child, Branch) and child.is_scope:
            yield child
            yield from _inner_scopes(child)


class ScopeCopier:
    """It does not refer to the scope itself, so that a cache can let both go together."""

    def __init__(self, scope: Branch) -> None:
        self._entries = [each.children for each in (scope, *_inner_scopes(scope))]
        self._entries_then = [list(entries.items()) for entries in self._entries]
        self._outline = self._outline_of(scope)
        leaves = {id(owner): (owner, _dense_leaves(owner)) for _, owner in owners(scope)}
        self._dense = [owner for owner, own in leaves.values() if own]
        self._others = Branch(
            {str(key): owner for key, (owner, own) in leaves.items() if not own}, is_scope=True
        )
        self._arrays = [leaf.array for _, own in leaves.values() for leaf in own]
        self._identities = [
            identity(leaf.rule, leaf.array.dtype) for _, own in leaves.values() for leaf in own
        ]
        self._unused = [((), None)] * len(self._dense)

    @classmethod
    def _outline_of(cls, scope: Branch) -> Branch:
        is_scope = {name: isinstance(each, Branch) and each.is_scope for name, each in scope.children.items()}
        return scope.like(
            {n: cls._outline_of(each) if is_scope[n] else each for n, each in scope.children.items()}
        )

    def fits(self) -> bool:
        """Whether the scope still has the same entries."""
        return [list(entries.items()) for entries in self._entries] == self._entries_then

    def is_ready(self) -> bool:
        """Whether no other call or update is in the middle of changing the dense stores."""
        return list(map(_IS_IN_USE, self._dense)) == self._unused

    def take(self, loan: Loan | None) -> Callable[[], Store]:
        """Call it under the lock. Gives a function that builds the snapshot, in any thread."""
        others = self._others
        if others.children:
            others = snapshot(others) if loan is None else loan.take(others)  # type: ignore[assignment]
        copies: list[Array] = []
        provenances: list[Provenance] = []

        def dense_twins() -> list[tuple[Store, Store]]:
            arrays = iter(copies)
            twins = [_holding(owner, arrays) for owner in self._dense]
            for twin, provenance in zip(twins, provenances, strict=True):
                twin.provenance = provenance
            return list(zip(self._dense, twins, strict=True))

        def stage(change: Change) -> None:
            change.do(copies.extend, map(np.ndarray.copy, self._arrays))
            change.do(provenances.extend, map(_PROVENANCE, self._dense))
            if loan is not None:
                change.do(deque, map(np.ndarray.fill, self._arrays, self._identities), 0)
                change.do(deque, map(setattr, self._dense, repeat("provenance"), repeat(Store.provenance)), 0)
                loan.adopt(dense_twins, change)

        def build() -> Store:
            twins = {id(owner): twin for owner, twin in dense_twins()}
            twins.update((int(key), twin) for key, twin in others.children.items())
            return self._outline.mapped(lambda each: twins.get(id(each)))

        atomically(stage)
        return build


def _holding(owner: Store, arrays: Iterator[Array]) -> Store:
    if isinstance(owner, Dense):
        return owner.holding(next(arrays))
    assert isinstance(owner, Branch)
    return owner.like({name: leaf.holding(next(arrays)) for name, leaf in owner.children.items()})
