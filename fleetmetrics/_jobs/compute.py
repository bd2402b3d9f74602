"""The global figures of a metric or a scope, and its global copy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np

from .._base.errors import FleetMetricsError, InputError, MismatchError, listed
from .._base.types import Figures
from .._core.counter import Counter
from .._core.metric_or_scope import MetricOrScope
from .._core.part import empty_copy, holding, plain, plan_of
from .._core.plan import Plan
from .._core.query import Query
from .._figures.expected_counts import read_expected, refuse_other_counts
from .._figures.selection import Selection, selection_of
from .._figures.table import Table
from .._reduce import repeats, replicas
from .._reduce.keys import AgreedKeys
from .._reduce.stores import gathered, reduce_sums, summarised
from .._storage.origin import Origin, saved_only
from .._storage.snapshots import Snapshot
from .._storage.store import Store
from .._transport import wire, world
from .._transport.agreement import Call, describe, plain_call
from .._transport.link import Link
from .checking import ALREADY_GLOBAL, checked

X = TypeVar("X", bound=MetricOrScope)
#: Runs as soon as the ranks have met and agree, with this rank's rows. It may use collectives.
OnMeeting = Callable[[float, Link], None]


def local_plan(x: object, name: str) -> Plan:
    """Give the plan of what a call was given, if that holds this rank's own rows."""
    if not isinstance(x, MetricOrScope):
        cure = "Put it in a fm.Scope." if isinstance(x, (dict, Counter)) else "For a number, use fleet.sum."
        raise InputError(f"{name} takes a metric or a scope, and was given a {type(x).__name__}. {cure}")
    plan = plan_of(x)
    if plan.is_global():
        raise InputError(f"What {name} was given {ALREADY_GLOBAL}")
    return plan


def _marks_that_count(marks: repeats.Marks, link: Link) -> repeats.Marks:
    if link.is_spare:
        return [(path, frozenset()) for path, _ in marks]
    return [(path, saved_only(each)) for path, each in marks] if world.WORLD.counts_equal_rows else marks


def _add_up(
    plan: Plan,
    call: Call,
    stores: list[Store],
    marks: repeats.Marks,
    keys: AgreedKeys,
    link: Link,
    then: Callable[[], None],
) -> list[Store]:
    """Meet the ranks, and give the sums of their stores. Kept rows and windows stay as they are."""
    claims = link.meet(call, (*keys.claim(stores), 0, 0))
    then()
    if link.size == 1:
        return stores
    if link.firsts or world.WORLD.counts_equal_rows:
        marks = _marks_that_count(marks, link)
    if link.firsts:
        replicas.refuse_lost_rows(stores, link)
        stores = list(map(replicas.only_extremes, stores)) if link.is_spare else stores
    stores, present = keys.aligned(stores, claims[:2], link)
    cells = repeats.cells(marks, len(plan.layout.owners), link)
    stores, sums = reduce_sums(stores, np.concatenate([cells, *present]) if present else cells, link)
    repeats.refuse_repeats(marks, sums[: len(cells)], link)
    if not present:
        return stores
    return keys.without_absent(stores, np.split(sums, np.cumsum([len(cells), *map(len, present)]))[1:-1])


class Computation:
    """One rank's side of a compute. `take` is local, and fixes what the call is about. `finish` meets the ranks."""

    query: Query
    #: Global enough to give the figures, once the ranks have met.
    stores: list[Store]
    _snapshot: Snapshot | None = None

    def __init__(self, x: MetricOrScope, name: str, reset: bool = False) -> None:
        self._x, self._name, self._reset = x, name, bool(reset)

    def take(self, wanted: Selection, terms: Mapping[str, Any] = {}, is_in_flight: bool = False) -> None:
        """With a reset the rows move out now, and the caller must see that they are kept or given back.

        `terms` are the call's other arguments on which the ranks must agree.
        """
        self._plan = local_plan(self._x, self._name)
        self.query, self._terms = self._plan.query(wanted), terms
        self._snapshot = Snapshot(self.query.copier, stays_in_view=not is_in_flight)
        self.query.copier.take(self._snapshot, self._reset)
        if (
            is_in_flight and self._plan.has_own_code
        ):  # It may read plain attributes, which the job goes on changing.
            self._x = empty_copy(self._x)
            self.query = plan_of(self._x).query(wanted)

    def give_back(self) -> None:
        if self._snapshot is not None and self._snapshot.is_out:
            self._snapshot.give_back()

    def _call(self) -> Call:
        key = (self._name, self._reset)
        if (call := self.query.calls.get(key)) is None:
            spec = {**self._plan.layout.spec, "reset": self._reset, **self.query.wanted.describe()}
            call = self.query.calls[key] = describe(self._name, spec)
        if not self._terms:
            return call
        return Call(
            call.name,
            {**call.spec, **self._terms},
            describe(call.name, {"": call.digest, **self._terms}).digest,
        )

    def reduce(self, link: Link, take: Callable[[], None], on_meeting: OnMeeting | None = None) -> None:
        """`take` calls the method of that name, or raises what it raised earlier."""

        def read() -> list[Store]:
            take()
            assert self._snapshot is not None
            return self.query.needed(self._snapshot)

        with link:
            needed = checked(link, self._name, read)
            assert self._snapshot is not None
            query = self.query
            marks = list(zip(query.owner_paths, self._snapshot.marks, strict=True))

            def then() -> None:
                if on_meeting is not None:
                    on_meeting(query.rows(needed), link)

            stores = _add_up(self._plan, self._call(), needed, marks, query.agreed_keys, link, then)
            self.stores = summarised(stores, query.requests, link)

    def table(self) -> Table:
        return self.query.table(self.stores)

    def global_copy(self) -> Any:
        """Give a copy for its curves, in which kept rows are only summaries. Every figure must have been wanted."""
        return holding(self._x, self.query.in_layout_order(self.stores))

    def finish(
        self,
        link: Link,
        take: Callable[[], None],
        present: Callable[[Table], Figures] = Table.flat,
        on_meeting: OnMeeting | None = None,
    ) -> Figures:
        """Give the global figures. With a reset, all ranks forget their rows, or none does."""
        refused, meets_again = None, self._reset
        try:
            self.reduce(link, take, on_meeting)
            meets_again = self._reset or (self._plan.has_own_code and link.size > 1)
            try:
                figures = present(self.table())
            except Exception as error:
                if meets_again:
                    with link:
                        link.refuse(self._name, error)
                        refused = error
                raise
            if meets_again:
                with link:
                    self._meet_again(figures, link)
            return figures
        except BaseException as error:
            self.give_back()
            if meets_again and error is not refused:
                _leave_step(link, self._name, error)
            raise

    def _meet_again(self, figures: Figures, link: Link) -> None:
        """A user's code may have read something that is not state, and so differs by rank."""
        text = ascii(sorted(figures.items())) if self._plan.has_own_code else ""
        digest = int.from_bytes(blake2b(text.encode(), digest_size=4).digest(), "little")
        call = plain_call(f"the end of {self._name}{'(reset=True)' * self._reset}")
        if link.meet(call, (digest, 0, 0, 0))[0] != digest * link.size:
            everyones = [wire.to_json(each) for each in link.all_gather(wire.from_json(figures))]
            names = dict.fromkeys(name for own in everyones for name in own)
            differing = [name for name in names if len({ascii(own.get(name)) for own in everyones}) > 1]
            raise MismatchError(
                f"The ranks got different values for {listed(differing)}. A metric's figures may depend only on its "
                "state, and a plain attribute stays on its rank. Keep what an update finds in self.counter(...), or in "
                "a field of a fm.RowMetric."
            )
        if self._reset and self._snapshot is not None:
            self._snapshot.keep()


def _leave_step(link: Link, call: str, error: BaseException) -> None:
    """A rank that is interrupted cannot know how far the others have come, so no later call may work."""
    if link.failure is None and not isinstance(error, FleetMetricsError):
        with suppress(FleetMetricsError):  # It must not take the place of an exit.
            link.end(f"rank {link.rank} raised {error!r} inside {call}")


def compute(
    x: MetricOrScope, reset: bool, only: object, min_count: int, expect_count: object, link: Link
) -> Figures:
    computation = Computation(x, "fleet.compute", reset)
    if expect_count is None:
        return computation.finish(link, lambda: computation.take(selection_of(only, min_count)))

    def take() -> None:
        wanted = selection_of(only, min_count).and_always("count")
        computation.take(wanted, {"expect_count": repr(read_expected(expect_count))})

    def present(table: Table) -> Figures:
        refuse_other_counts(table, read_expected(expect_count), "expect_count")
        return table.flat()

    return computation.finish(link, take, present)


def reduced(x: MetricOrScope, name: str, wanted: Selection, link: Link) -> Computation:
    computation = Computation(x, name)
    computation.reduce(link, lambda: computation.take(wanted))
    return computation


def merged(x: X, link: Link, name: str = "fleet.merged") -> X:
    with link:
        plan, own = checked(link, name, lambda: (plan := local_plan(x, name), plan.saved()))
        paths = [path for path, stores in plan.layout.owners for _ in stores]
        marks = [(path, store.origin.marks) for path, store in zip(paths, own, strict=True)]
        stores = _add_up(plan, describe(name, plan.layout.spec), own, marks, AgreedKeys(), link, lambda: None)
        stores = gathered(stores, link) if link.size > 1 else stores
        counted = wire.from_json([sorted(each) for _, each in _marks_that_count(marks, link)])
        everyones = [wire.to_json(each) for each in link.all_gather(counted)]
    for store, *of_ranks in zip(stores, *everyones, strict=True):
        store.origin = Origin(frozenset[int]().union(*of_ranks), is_global=True)
    return holding(plain(x), stores)
