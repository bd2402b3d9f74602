"""Follows rows through copies, merges and saved states, so that none is counted twice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from hashlib import blake2b

from .._errors import InputError
from .._marks import new_mark
from .._types import Arrays
from .change import Change
from .packing import join
from .store import Branch, Provenance, Store, export, walk

#: Merging marks the rows that it copies, until a state has this many marks. Memory must stay fixed.
_MOST_MARKS = 1024


def owners(store: Store, path: str = "") -> Iterator[tuple[str, Store]]:
    """The stores of the metrics and counters that users reset one by one. Each has its own provenance."""
    if isinstance(store, Branch) and store.is_scope:
        for name, child in store.children.items():
            yield from owners(child, join(path, name))
    else:
        yield path, store


def mark(owner: Store) -> None:
    """Marks are given late, so that copies of an empty metric, as ranks often start from, share none."""
    for each in (*owner.lent, owner):
        if not each.provenance.marks and not each.is_empty():
            each.provenance = each.provenance._replace(marks=frozenset([new_mark()]))


def joined(a: Provenance, b: Provenance) -> Provenance:
    return Provenance(a.marks | b.marks, a.is_global or b.is_global, a.loaded | b.loaded)


def mark_for_merge(store: Store, other: Store) -> None:
    theirs = dict(owners(other))
    for path, owner in owners(store):
        if len(owner.provenance.marks) < _MOST_MARKS:
            mark(theirs[path])


def inherit(store: Store, other: Store, change: Change) -> None:
    """Note that `store` now holds the rows of `other` too."""
    theirs = dict(owners(other))
    for path, owner in owners(store):
        for each in walk(owner)[1:] if is_global(theirs[path]) else ():
            change.do(setattr, each, "provenance", each.provenance._replace(is_global=True))
        change.do(setattr, owner, "provenance", joined(owner.provenance, theirs[path].provenance))


def is_global(store: Store) -> bool:
    return any(each.provenance.is_global for each in walk(store))


def as_global(store: Store) -> Store:
    """Mark a private store, and all within it, as holding every rank's rows."""
    for each in walk(store):
        each.provenance = each.provenance._replace(is_global=True)
    return store


def note_loaded(store: Store, whole_paths: Iterable[str]) -> None:
    """Remember what a private store was loaded from. Those at `whole_paths` hold the rows of a whole job."""
    whole = set(whole_paths)
    for path, owner in owners(store):
        arrays = export(owner, sparse=True)
        if not owner.is_empty() and (path in whole or _is_distinctive(arrays)):
            digest = blake2b(b"".join(arrays[name].tobytes() for name in sorted(arrays)), digest_size=8)
            loaded = frozenset([(int.from_bytes(digest.digest(), "little"), path in whole)])
            owner.provenance = owner.provenance._replace(loaded=loaded)


def _is_distinctive(arrays: Arrays) -> bool:
    """Two ranks may well hold the same few counts by chance."""
    sums = [array for array in arrays.values() if array.dtype.kind == "f"]
    return (
        sum(array.size for array in sums) > 16
        or sum(int((array != array.round()).sum()) for array in sums) > 3
    )


def refuse_aliases(store: Store, path: str = "", seen: dict[int, str] | None = None) -> None:
    """A store that stands in the tree twice would take every row twice."""
    seen = {} if seen is None else seen
    if seen.setdefault(id(store), path) != path:
        raise InputError(f"{seen[id(store)]!r} and {path!r} are one object. Give each name its own.")
    for name, child in store.children.items() if isinstance(store, Branch) else ():
        refuse_aliases(child, join(path, name), seen)
