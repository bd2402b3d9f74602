"""A metric for each key, beside the metric of all rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._errors import InputError, listed
from .._figures.reasons import of_slots
from .._figures.selection import Selection
from .._figures.table import Block
from .._inputs.arrays import whole_number
from .._inputs.batch import Batch
from .._inputs.keys import Keys
from .._inputs.shapes import Shape
from .._inputs.slots import Slots
from .._state.cells import scatter
from .._state.change import Change
from .._state.counts import Dense
from .._state.delta import Delta
from .._state.folds import FoldStore
from .._state.key_table import KeyTable
from .._state.packing import Stack, join
from .._state.provenance import as_global, is_global
from .._state.slices import DEFAULT_BYTES, Limits, SliceStore
from .._state.snapshots import snapshot
from .._state.store import Branch, KeyUse, Store, walk
from .._state.window import WindowStore
from .._types import Array, Spec
from .definition import unwanted
from .holder import holding, state_of
from .metric import built_in
from .signature import Signature
from .slice_keys import SliceKeys
from .wrapper import T, Wrapper, WrapperDefinition, byte_limit

DEFAULT_KEYS = 1_000_000
#: The limit on memory where `max_keys` is given and `max_bytes` is not.
_BYTES_WITH_MAX_KEYS = 64 * 2**30
#: The children of a slice store: the metric's own, and each slice's rows if the metric has no count of them.
_METRIC, _ROWS = "", ":rows"


@built_in
class Sliced(Wrapper[T]):
    """The figures of a metric or a scope for each key, and over all rows.

    `by` names the column that holds the keys, or several, which are crossed. Without it, `update` takes `by=`.
    """

    _is_final = True

    def __init__(
        self,
        metric: T,
        *,
        by: str | Sequence[str] | None = None,
        max_keys: int | None = None,
        max_bytes: int | None = None,
    ) -> None:
        self._options["max_keys"] = keys = (
            DEFAULT_KEYS if max_keys is None else whole_number(max_keys, "max_keys", 1)
        )
        limits = Limits(
            keys, byte_limit(max_bytes, DEFAULT_BYTES if max_keys is None else _BYTES_WITH_MAX_KEYS)
        )
        definition = _SlicedDefinition(metric, _column_names(by), keys)
        plain = state_of(definition.template)
        inner = {_METRIC: plain.empty(0)}
        if not _counts_its_rows(plain):
            inner[_ROWS] = _RowCounts(np.zeros(0))
        overall = holding(definition.template, plain.empty())
        slices = SliceStore(KeyTable(), Branch(inner).empty(0), limits)
        self._wrap(definition, {"overall": state_of(overall), "slices": slices})
        self._parts["overall"] = overall
        if by is not None:
            self._options = {"by": by, **self._options}

    def overall(self) -> T:
        """Give a copy of the metric of all rows."""
        store: Any = snapshot(self._live_store)
        return self._copy_holding(store.children["overall"])

    def slices(self) -> dict[Any, T]:
        """Give a copy of the metric of each key. The key of a cross is a tuple."""
        whole: Any = snapshot(self._live_store)
        store = whole.children["slices"]
        each = list(store.exact().children[_METRIC].split())
        return {
            key: self._copy_holding(each[number]) for key, number in zip(*store.sorted_keys(), strict=True)
        }

    def _copy_holding(self, store: Store) -> T:
        copy: T = holding(self._wrapping.template, as_global(store) if is_global(self._live_store) else store)
        return copy


def _column_names(by: Any) -> tuple[str, ...]:
    names = () if by is None else tuple(by) if isinstance(by, (list, tuple)) else (by,)
    if by is not None and not (
        names and all(isinstance(n, str) and n for n in names) and len(set(names)) == len(names)
    ):
        raise InputError(
            f"by is {by!r}. In the constructor it names the column of keys, or several different ones."
        )
    return names


def _counts_its_rows(store: Any) -> bool:
    count = None if store.is_scope else store.children.get("count")
    return isinstance(count, Dense) and (count.shape, count.array.dtype.kind, count.rule) == ((), "i", "sum")


class _RowCounts(Dense):
    def holding(self, array: Array) -> Dense:
        return _RowCounts(array)

    def from_stack(self, stack: Stack, path: str, slots: int) -> Dense:
        """Release 0.1 did not count these. Its slices are then never taken for small."""
        return super().from_stack(stack, path, slots) if path in stack else _RowCounts(np.full(slots, np.inf))


class _SlicedDefinition(WrapperDefinition):
    def __init__(self, metric: Any, by: tuple[str, ...], max_keys: int) -> None:
        super().__init__(metric, "Sliced")
        if self.holds(SliceStore):
            raise InputError(
                "Sliced cannot wrap Sliced. Cross the two keys, with Sliced(metric, by=('a', 'b'))."
            )
        if self.holds(WindowStore):
            raise InputError("Sliced cannot wrap Windowed: write Windowed(Sliced(metric), size).")
        if self.holds(FoldStore):
            raise InputError("Sliced cannot wrap ErrorBars: write ErrorBars(Sliced(metric)).")
        inner = self.inner.signature()
        if "by" in inner.names:
            raise InputError(f"Sliced cannot wrap {type(metric).__name__}, whose update has its own 'by'.")
        self._by, self._max_keys = by, max_keys
        self._signature = inner.adding(by, required=False).adding(["by"], required=not by)

    def spec(self) -> Spec:
        spec = {"kind": "Sliced", "options": {"max_keys": self._max_keys}, "metric": self.inner.spec()}
        return {**spec, "by": list(self._by)} if self._by else spec

    def signature(self) -> Signature:
        return self._signature

    def row_shape(self, batch: Batch) -> Shape:
        return self.inner.row_shape(batch)

    def _key_columns(self, given: dict[str, Any]) -> dict[str, Any]:
        by = given.get("by")
        if not self._by:
            if isinstance(by, Mapping) and not by:
                raise InputError("by is an empty dict. Give a column of keys for each name.")
            return {str(name): value for name, value in by.items()} if isinstance(by, Mapping) else {"by": by}
        if not given.keys() >= set(self._by) and by is not None:
            given = {**by, **given} if isinstance(by, Mapping) else {self._by[0]: by}
        if lacking := [name for name in self._by if given.get(name) is None]:
            raise InputError(f"Sliced needs its keys in the column {listed(lacking)}, which was not given.")
        return {name: given[name] for name in self._by}

    def read(self, batch: Batch) -> Delta:
        columns = SliceKeys(self._key_columns(batch.given), partial(self.inner.row_shape, batch))
        for demand in columns.demands():
            batch = batch.demanding(demand)
        delta = self.inner.read(batch)
        return _SlicedDelta(
            delta, columns.shape, *columns.checked(delta.touched(columns.shape)), self._max_keys
        )

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        slices = store.children["slices"]
        if isinstance(slices, SliceStore):
            inner: Any = slices.exact()
            needed = self.inner.for_figures(inner.children[_METRIC], wanted.inside_any_slice())
            has_work = any(not isinstance(each, Branch) for each in walk(needed))
            slices = (
                slices.holding(slices.table, inner.like({**inner.children, _METRIC: needed}))
                if has_work
                else unwanted(store)
            )
        return store.like(
            {"overall": self.inner.for_figures(store.children["overall"], wanted), "slices": slices}
        )

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        blocks, slices = self.inner.figures(store.children["overall"], wanted), store.children["slices"]
        if not isinstance(slices, SliceStore) or slices.is_empty():
            return blocks
        children = slices.inner.children  # type: ignore[attr-defined]
        keys, numbers = slices.sorted_keys()
        if wanted.min_count:
            rows = (children.get(_ROWS) or children[_METRIC].children["count"]).array
            large = np.flatnonzero(rows[numbers] >= wanted.min_count).tolist()
            keys, numbers = [keys[i] for i in large], [numbers[i] for i in large]
        for block in self.inner.figures(children[_METRIC], wanted.inside_any_slice()):
            columns = {name: list(map(values.__getitem__, numbers)) for name, values in block.columns.items()}
            blocks.append(Block(columns, "", keys, block.path, of_slots(block.why, numbers)))
        return blocks


class _SlicedDelta(Delta):
    def __init__(self, delta: Delta, shape: Shape, keys: Keys, rows: Array | None, max_keys: int) -> None:
        self._delta, self._shape, self._keys, self._rows, self._max_keys = delta, shape, keys, rows, max_keys

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        self._delta.stage(store.children["overall"], slots, change)
        if not len(self._keys.codes):
            return
        slices = store.children["slices"]
        number, inner = slices.admit(self._keys, change)
        own = Slots(self._shape, number, self._rows)
        own = own if slots is None else own.crossed(slots, slices.slots)
        self._delta.stage(inner.children[_METRIC], own, change)
        if _ROWS in inner.children:
            scatter(change, inner.children[_ROWS].array, own.slot, None, None)

    def touched(self, shape: Shape) -> Array | None:
        return self._delta.touched(shape)

    def kept(self, for_slots: bool) -> Delta | None:
        delta, keys = self._delta.kept(for_slots=True), self._keys._replace(codes=self._keys.codes.copy())
        return delta and _SlicedDelta(delta, self._shape, keys, self._rows, self._max_keys)

    def nbytes(self) -> int:
        return self._delta.nbytes() + self._keys.codes.nbytes * 2 + 64 * len(self._keys.distinct or ())

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        yield from self._delta.key_uses(join(path, "overall"))
        yield KeyUse(join(path, "slices"), self._keys, self._max_keys)
