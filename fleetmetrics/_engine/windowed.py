"""A metric of the most recent updates."""

from __future__ import annotations

from typing import Any

from .._errors import InputError
from .._figures.selection import Selection
from .._figures.table import Block
from .._inputs.arrays import whole_number
from .._inputs.batch import Batch
from .._inputs.shapes import Shape
from .._inputs.slots import Slots
from .._state.change import Change
from .._state.delta import Delta, Whole
from .._state.folds import FoldStore
from .._state.provenance import as_global, is_global
from .._state.slices import SliceStore
from .._state.snapshots import snapshot
from .._state.store import Store
from .._state.window import WindowStore
from .._types import Spec
from .holder import holding, state_of
from .metric import built_in
from .signature import Signature
from .units import UPDATE_NUMBER
from .wrapper import T, Wrapper, WrapperDefinition, byte_limit

MOST_UPDATES = 10_000_000
#: An update is kept as its rows' terms up to this size, and up to that of a store. A larger one is summed.
_SMALL_BYTES, _SLICED_BYTES = 4096, 2**20


@built_in
class Windowed(Wrapper[T]):
    """The figures of a metric or a scope over each rank's last `size` updates. An empty batch is an update too."""

    _is_final = True

    def __init__(self, metric: T, size: int, *, max_bytes: int | None = None) -> None:
        self._options["size"] = size = whole_number(size, "size", 1, MOST_UPDATES)
        definition = _WindowedDefinition(metric, size)
        self._wrap(
            definition, {"window": WindowStore(state_of(definition.template), size, byte_limit(max_bytes))}
        )

    def recent(self) -> T:
        """Give the metric of the updates in the window, as a copy."""
        total = _total(snapshot(self._live_store))
        copy: T = holding(self._wrapping.template, as_global(total) if is_global(self._live_store) else total)
        return copy


def _total(store: Any) -> Store:
    """On its way to figures, a window has been replaced by the total of its updates."""
    window: Store = store.children["window"]
    return window.total() if isinstance(window, WindowStore) else window


class _WindowedDefinition(WrapperDefinition):
    def __init__(self, metric: Any, size: int) -> None:
        super().__init__(metric, "Windowed")
        if self.holds(WindowStore):
            raise InputError("Windowed cannot wrap Windowed. Use one window, or two side by side in a Scope.")
        self._size, self._signature = size, self.inner.signature()
        self.runs_own_update = False  # Any such update has run by the end of `read`.
        #: The number of the next update, where error bars need it to spread rows that have no unit.
        self._number = 0 if self.holds(FoldStore) else None
        self._summed_from = max(
            state_of(self.template).nbytes(), _SLICED_BYTES if self.holds(SliceStore) else _SMALL_BYTES
        )

    def spec(self) -> Spec:
        return {"kind": "Windowed", "options": {"size": self._size}, "metric": self.inner.spec()}

    def signature(self) -> Signature:
        return self._signature

    def row_shape(self, batch: Batch) -> Shape:
        return self.inner.row_shape(batch)

    def read(self, batch: Batch) -> Delta:
        if self._number is not None:
            batch = batch.replacing({UPDATE_NUMBER: self._number})
            self._number = (self._number + 1) % 2**30
        delta = self.inner.read(batch)
        kept = delta.kept(for_slots=False)
        if kept is None or kept.nbytes() > self._summed_from:
            whole = Whole.of(state_of(self.template), kept or delta)
            kept = whole if kept is None or whole.nbytes() < kept.nbytes() else kept
        return _Appended(kept)

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        return store.like({"window": self.inner.for_figures(_total(store), wanted)})

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        return self.inner.figures(store.children["window"], wanted)


class _Appended(Delta):
    def __init__(self, update: Delta) -> None:
        self._update = update

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        store.children["window"].append(self._update, change)
