"""A metric whose estimates have intervals, from a state that is kept in folds of its units."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._figures.meanings import Meaning
from .._figures.selection import Selection
from .._figures.table import Block
from .._inputs.arrays import whole_number
from .._inputs.batch import Batch
from .._inputs.shapes import Shape
from .._state.counts import Dense
from .._state.delta import Delta
from .._state.folds import FoldStore
from .._state.packing import join
from .._state.provenance import as_global, is_global
from .._state.snapshots import snapshot
from .._state.store import Store, walk
from .._state.summaries import Request
from .._state.window import WindowStore
from .._types import Spec
from .holder import Holder, definition_of, holding, parts_of, plain, state_of
from .metric import built_in
from .scope import Scope
from .signature import Signature
from .units import read_in_folds
from .wrapper import T, Wrapper, WrapperDefinition

MOST_FOLDS = 1024


@built_in
class ErrorBars(Wrapper[T]):
    """Gives every estimate of a metric or a scope `<figure>_stderr`, `<figure>_low` and `<figure>_high`.

    `update` also takes `unit=`: the user, visit or query that makes rows dependent. Without it the column `group`
    serves, and without that each row is its own unit.
    """

    _is_final = True

    def __init__(self, metric: T, *, folds: int = 32, confidence: float = 0.95) -> None:
        if not isinstance(confidence, numbers.Real) or not 0 < float(confidence) < 1:
            raise InputError(f"confidence is {confidence!r}. It must be between 0 and 1, such as 0.95.")
        folds = whole_number(folds, "folds", 2, MOST_FOLDS)
        self._options.update(folds=folds, confidence=float(confidence))
        definition = _ErrorBarsDefinition(metric, folds, float(confidence))
        tally = {"rows": np.int64, "unnamed": np.int64, "labels": np.float64}
        stores: dict[str, Store] = {n: Dense(np.zeros((1, folds), kind)) for n, kind in tally.items()}
        self._wrap(
            definition, {"folds": FoldStore(state_of(definition.template).empty(folds), folds), **stores}
        )

    def overall(self) -> T:
        """Give a copy of the wrapped metric with all the rows, as for its curves."""
        from .._state.leaving_out import leaving_out

        whole: Any = snapshot(self._live_store)
        folded = whole.children["folds"]
        total = next(leaving_out(folded.inner, folded.folds)(None).split())
        copy: T = holding(self._wrapping.template, as_global(total) if is_global(self._live_store) else total)
        return copy


def innermost(holder: Holder, path: str = "") -> Iterator[tuple[str, Holder]]:
    """Yield what scopes and wrappers hold, each with the path of its figures. A wrapper gives its empty copy."""
    if isinstance(holder := plain(holder), Scope):
        for name, part in parts_of(holder).items():
            yield from innermost(part, join(path, name))
    elif isinstance(definition := definition_of(holder), WrapperDefinition):
        yield from innermost(definition.template, path)
    else:
        yield path, holder


def declared_meanings(holder: Holder) -> dict[str, Mapping[str, Meaning]]:
    """Give what the metrics within say of their figures, by their paths."""
    found = {}
    for path, metric in innermost(holder):
        found[path] = own = getattr(metric, "figure_meanings", {})
        if not isinstance(own, Mapping) or not all(isinstance(each, Meaning) for each in own.values()):
            raise InputError(
                f"{type(metric).__name__}.figure_meanings is {own!r}. It must be a dict such as "
                "{'share': fm.Meaning('higher')}."
            )
    return found


class _ErrorBarsDefinition(WrapperDefinition):
    def __init__(self, metric: Any, folds: int, confidence: float) -> None:
        super().__init__(metric, "ErrorBars")
        if self.holds(FoldStore):
            raise InputError(
                "ErrorBars cannot wrap ErrorBars. One around the whole scope serves every metric."
            )
        if self.holds(WindowStore):
            raise InputError("ErrorBars cannot wrap Windowed: write Windowed(ErrorBars(metric), size).")
        self._folds, self._confidence, self._meanings = folds, confidence, declared_meanings(self.template)
        inner = self.inner.signature()
        self._signature = inner.adding(["unit"] if inner.is_open else ["unit", "group"], required=False)

    def spec(self) -> Spec:
        options = {"folds": self._folds, "confidence": self._confidence}
        return {"kind": "ErrorBars", "options": options, "metric": self.inner.spec()}

    def signature(self) -> Signature:
        return self._signature

    def row_shape(self, batch: Batch) -> Shape:
        return self.inner.row_shape(batch)

    def read(self, batch: Batch) -> Delta:
        return read_in_folds(self.inner, batch, self._folds)

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        from .bounds import with_estimates

        folded: FoldStore = store.children["folds"]
        if folded.is_prepared:  # A user's `calculate` asks a metric that it holds for its figures.
            wanted.wants_any()
            return store.like(store.children)
        needed = self.inner.for_figures(folded.inner, with_estimates(wanted))
        for each in walk(needed):
            if isinstance(each, Request):
                each.folds = self._folds
        return store.like({**store.children, "folds": FoldStore(needed, self._folds, is_prepared=True)})

    def figures(self, store: Store, wanted: Selection) -> list[Block]:
        from .bounds import Bounds

        return Bounds(self.inner, store, wanted, self._confidence).blocks(self._meanings)
