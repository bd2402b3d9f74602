"""Moves the state of a metric or a scope into the arrays of a stat file, and back."""

from __future__ import annotations

import json
from typing import NamedTuple

from .._base.errors import MismatchError, StatFileError
from .._base.types import Arrays, Spec
from .._core.plan import Plan
from .._reduce.replicas import only_extremes, rows_held
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header
from .._storage.change import NOW
from .._storage.origin import saved_only
from .._storage.snapshots import replace
from .._storage.store import Store
from .._transport import world
from .compute import local_plan


class Saved(NamedTuple):
    spec: Spec
    arrays: Arrays
    origins: dict[str, list[int]]
    #: In a job with replicas, the rows of each store. They stand in an order that all ranks share.
    rows: list[int]


def saved(x: object, call: str, has_replicas: bool = False, is_spare: bool = False) -> Saved:
    """A later replica saves no sums, so that the files of all ranks add up."""
    plan = local_plan(x, call)
    stores = plan.copies() if is_spare else plan.saved()
    rows = list(map(rows_held, stores)) if has_replicas else []
    stores = list(map(only_extremes, stores)) if is_spare else stores
    kept = saved_only if world.WORLD.counts_equal_rows else frozenset
    origins = {path: sorted(kept(marks)) for path, marks in plan.marks_of(stores).items()}
    return Saved(plan.layout.spec, plan.export(stores), origins, rows)


def absorb(plan: Plan, totals: list[list[Store]], header: Header) -> None:
    """Add a file to each list of private stores."""
    arrays = statfile.read_arrays(header)
    try:
        held = plan.imported(arrays)
        for stores in totals:
            for store, own in zip(stores, held, strict=True):
                store.add(own, NOW)
    except (ValueError, TypeError, IndexError, MismatchError) as error:
        raise StatFileError(f"{header.path} cannot be added: {error}") from error


def take_marks(plan: Plan, stores: list[Store], headers: list[Header]) -> None:
    """Give private stores the marks of the files that they hold."""
    for path, own in plan.layout.owners:
        stores[own.start].origin.marks = frozenset(
            mark for each in headers for mark in each.origins.get(path, ())
        )


def load_into(x: object, call: str, example: Header, own: list[Header]) -> None:
    """Replace the state of `x` with the sum of the files `own`, whose metrics are those of `example`."""
    plan = local_plan(x, call)
    plan.refuse_aliases()
    survey.require_same_spec(
        {example.path: json.loads(example.spec), f"this {type(x).__name__}": plan.layout.spec}
    )
    loaded = [store.empty() for store in plan.stores]
    for header in own:
        absorb(plan, [loaded], header)
    take_marks(plan, loaded, own)
    # The files' rows have been compared. Their marks would pile up with each resume, and crowd out the new one.
    for store in loaded:
        store.origin.marks = saved_only(store.origin.marks)
    replace(plan.stores, loaded)
