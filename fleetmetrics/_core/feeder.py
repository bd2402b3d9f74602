"""The half of a plan that takes batches: it reads one for every entry, and then adds it to every store at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from .. import _kernels
from .._base.errors import InputError, listed
from .._base.paths import join
from .._base.types import Array
from .._inputs.batch import Batch
from .._inputs.columns import Reading
from .._inputs.shapes import Shape
from .._inputs.slice_keys import SliceKeys
from .._inputs.units import InFolds, Units
from .._kernels.twin_sample import IS_DONE
from .._storage.addition import Addition, Delta, RowKeys
from .._storage.change import Change
from .._storage.scratch import RUNNING, scratches_of
from .._storage.store import Store
from .._storage.window import Window
from . import deltas, own_update
from .layout import Entry, Layout
from .own_update import OwnShare, OwnUpdate
from .steps import Branch, Folding, Slicing, Step

Path = tuple[Step, ...]
Read = Delta | OwnUpdate


class Route(NamedTuple):
    """How a batch reaches one store. Wrappers are known by the numbers of their paths, and 0 is none."""

    store: int
    folding: int
    slicing: int
    #: For each metric: the number of its entry, which of its own stores this is, and its prefix here.
    feeds: list[tuple[int, int, str]]
    #: The same for each tally of units: the number of its wrapper, and its prefix.
    tallies: list[tuple[int, str]]


class Feeder:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.entries = [entry for entry in layout.entries if entry.signature is not None]
        #: Each distinct run of steps from the top, after the one that it extends. The first is empty.
        numbers: dict[Path, int] = {(): 0}
        for entry in self.entries:
            for end in range(1, len(entry.steps) + 1):
                numbers.setdefault(entry.steps[:end], len(numbers))
        self._paths = [(path, numbers[path[:-1]]) for path in numbers if path]
        self._ends = [numbers[entry.steps] for entry in self.entries]
        #: For each wrapper, the entries within it.
        self._within: dict[int, list[int]] = {}
        self.tally_homes: dict[int, tuple[Store, str, Store]] = {}
        routes: dict[int, Route] = {}
        for index, entry in enumerate(self.entries):
            folding, slicing = (
                numbers[entry.steps[: entry.steps.index(step) + 1]] if step else 0
                for step in (entry.folding, entry.slicing)
            )
            for wrapper in filter(None, (folding, slicing)):
                self._within.setdefault(wrapper, []).append(index)
            for homes, keys in ((entry.homes, 0), (entry.slice_homes, slicing)):
                for own, (store, prefix) in enumerate(homes if entry.own_update else homes[:1]):
                    routes.setdefault(store, Route(store, folding, keys, [], [])).feeds.append(
                        (index, own, prefix)
                    )
            if folding and entry.tally_home and folding not in self.tally_homes:
                store, prefix = entry.tally_home
                routes.setdefault(store, Route(store, 0, 0, [], [])).tallies.append((folding, prefix))
                self.tally_homes[folding] = layout.stores[store], prefix, layout.stores[entry.homes[0].store]
        self.routes = list(routes.values())
        owners = {store: layout.stores[own.start] for _, own in layout.owners for store in own}
        sampled: dict[tuple[Store, tuple[str, ...]], int] = {}
        for index, entry in sorted(enumerate(self.entries), key=lambda each: each[1].path):
            assert entry.signature is not None
            sampled.setdefault((owners[entry.homes[0].store], entry.signature.positional), index)
        #: The entries whose rows go into their owner's mark. Of those that take the same columns, one is enough.
        self.samples = [(store, index) for (store, _), index in sampled.items()]

    def read(self, batch: Batch) -> tuple[list[Addition], list[Read]]:
        """Check a batch, and work out what it adds to the store of each route. Nothing changes yet."""
        batches, read = [batch], list[Read]()
        columns: dict[int, SliceKeys | Units] = {}
        keys: dict[int, RowKeys] = {}
        folds: dict[int, InFolds] = {}
        at: Path = ()
        try:
            for number, (at, parent) in enumerate(self._paths, 1):
                own = at[-1].passed_on(batches[parent])
                if isinstance(at[-1], (Slicing, Folding)):
                    columns[number] = at[-1].column(own, partial(self._row_shape, number, len(at), own))
                    own = own.demanding(columns[number].demands())
                batches.append(own)
            for entry, end in zip(self.entries, self._ends, strict=True):
                at = entry.steps
                read.append(_read(entry, batches[end]))
            for number, column in columns.items():  # Only now, since padding may hold anything.
                at, touched = self._paths[number - 1][0], partial(self._touched, number, read)
                if isinstance(column, Units):
                    folds[number] = column.in_folds(
                        touched, partial(_first_number, *self.tally_homes[number])
                    )
                else:
                    keys[number] = RowKeys(column.shape, *column.checked(touched(column.shape)))
        except InputError as error:
            names = [step.name for step in at if step.name]
            if type(error) is _ColumnsError:
                raise InputError(": ".join([*names[:-1], str(error)])) from None
            if type(error) is InputError:
                error.args = (": ".join([*names, str(error)]),)
            raise
        additions = []
        for _, folding, slicing, feeds, tallies in self.routes:
            shares: list[tuple[str, Delta]] = []
            for index, store, prefix in feeds:
                each = read[index]
                shares.append(
                    (prefix, OwnShare(each, store, bool(slicing)) if isinstance(each, OwnUpdate) else each)
                )
            for wrapper, prefix in tallies:
                shares.append((prefix, deltas.Amounts(folds[wrapper].tally)))
            slots, units = folds[folding][:2] if folding else (None, None)
            additions.append(Addition(shares, slots, keys.get(slicing), units))
        return additions, read

    def _row_shape(self, wrapper: int, depth: int, batch: Batch) -> Shape:
        shapes = []
        for entry in map(self.entries.__getitem__, self._within[wrapper]):
            own = _passed(batch, entry.steps[depth:])
            assert entry.signature is not None
            _require_columns(entry, own)
            if entry.own_update:
                shapes.append(own_update.row_shape(entry.signature, own))
            elif entry.declaration:
                shapes.append(entry.declaration.shape_of(own))
        return min(shapes, key=len)

    def _touched(self, wrapper: int, read: list[Read], shape: Shape) -> Array | None:
        """Mark the rows that count for some metric within a wrapper. None means all."""
        touched: Array | None = None
        for index in self._within[wrapper]:
            if (own := read[index].touched(shape)) is None:
                return None
            touched = own if touched is None else touched | own
        return touched

    def stage(self, additions: list[Addition], stores: Sequence[Store], change: Change) -> None:
        window_bytes: dict[str, int] = {}
        for route, addition in zip(self.routes, additions, strict=True):
            store = stores[route.store]
            if type(store) is Window and self._keeps_updates(route):
                path = self.layout.paths[route.store]
                window_bytes[path] = window_bytes.get(path, 0) + store.append(addition, change)
                store.require_room(window_bytes[path])
            else:
                addition.stage(store, change)

    def _keeps_updates(self, route: Route) -> bool:
        """A window that is a part of a user's metric has had its update from that metric's own."""
        if not route.feeds:
            return True
        index, own, _ = route.feeds[0]
        return type(self.entries[index].stores[own]) is not Window

    def sample(self, read: list[Read]) -> None:
        """Let each metric's first rows go into its mark. Call it under the lock."""
        before = None
        for store, index in self.samples:
            sample = store.origin.sample
            if type(store) is Window and store is not before and not RUNNING:
                before = store
                if (store.appended - 1) % store.size == 0:
                    sample.fill(0)  # The rows that it stood for have just left the window.
            if not (sample.item(IS_DONE) or RUNNING):
                _kernels.active.sample_rows(sample, *read[index].sample())

    def readings(self, batch: Batch) -> Iterator[Reading]:
        """Say how `read` would use each column, without looking at any."""
        for entry in self.entries:
            own, declared = _passed(batch, entry.steps), None if entry.own_update else entry.declaration
            assert entry.signature is not None
            for name in own.given:
                if declared and name in declared.columns:
                    yield Reading(own, name, declared.columns[name], declared.lead)
                elif name in entry.signature.names or name[0] == "*" or _is_a_wrappers(name, entry):
                    yield Reading(own, name)


def _is_a_wrappers(name: str, entry: Entry) -> bool:
    return name in ("by", "unit", "group") or any(name in s.by for s in entry.steps if isinstance(s, Slicing))


def _passed(batch: Batch, steps: Path) -> Batch:
    for step in steps:
        batch = step.passed_on(batch)
    return batch


def _first_number(tally: Store, prefix: str, folded: Store) -> int:
    """Rows with no unit are numbered on from the earlier ones. A window forgets those, so it counts its updates."""
    if isinstance(folded, Window):
        return (sum(each.appended for each in (folded, *scratches_of(folded))) % 2**30) << 32  # type: ignore[attr-defined]
    return sum(
        int(each.accumulators[join(prefix, "unnamed")].array.sum()) for each in (tally, *scratches_of(tally))
    )


def _read(entry: Entry, batch: Batch) -> Read:
    signature = entry.signature
    assert signature is not None
    if not ("weight" in signature.names and signature.required <= batch.given.keys()):
        _require_columns(entry, batch)
    if entry.own_update:
        return OwnUpdate(entry, batch)
    assert entry.declaration is not None
    if entry.from_terms:
        return entry.from_terms(deltas.read_terms(entry.metric(), *entry.declaration.form_of(batch)), batch)
    return deltas.read(entry.metric(), *entry.declaration.form_of(batch))


def _require_columns(entry: Entry, batch: Batch) -> None:
    assert entry.signature is not None
    name = next((step.name for step in reversed(entry.steps) if isinstance(step, Branch)), "")
    if lacking := entry.signature.required - batch.given.keys():
        raise _ColumnsError(
            f"The metric {name!r} needs {listed(sorted(lacking))}, and the columns given are "
            f"{listed(batch.given) or 'none'}."
        )
    if "weight" not in entry.signature.names and batch.given.get("weight") is not None:
        raise _ColumnsError(
            f"The update of {name!r} takes no weight, so it would count every row fully, padding too. Give it the "
            "argument weight, or give weight as a dict of the entries that take it."
        )


class _ColumnsError(InputError):
    """It names its metric itself."""
