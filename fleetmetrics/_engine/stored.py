"""Builds an empty metric or scope from a stat file's spec. Only built-in classes can come of it."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from .._errors import InputError
from .._figures.selection import Selection
from .._figures.table import Block, columns_of
from .._inputs.batch import Batch
from .._state.counts import Dense
from .._state.delta import Delta
from .._state.rows import RowStore
from .._state.store import Store, walk
from .._types import Spec
from .counter import Counter
from .definition import Definition, is_unwanted, unwanted
from .fields import Counts, Field, Moments
from .holder import Holder, definition_of, parts_of, state_of
from .metric import KINDS, Metric, engine_update
from .parts import Parts
from .row_fields import RankedRows, RowsBy
from .row_metric import RowMetric
from .scope import Scope
from .signature import Signature
from .sliced import DEFAULT_KEYS

_TYPES = {"f": float, "i": int, "b": bool}


def key_limit(spec: Spec) -> int:
    """The greatest limit on keys anywhere in a spec."""
    inner = [*spec.get("parts", {}).values(), *([spec["metric"]] if "metric" in spec else [])]
    return max(
        [
            int(spec["options"]["max_keys"]) if spec["kind"] == "Sliced" else DEFAULT_KEYS,
            *map(key_limit, inner),
        ]
    )


def build(spec: Spec, max_keys: int) -> Holder:
    kind = spec["kind"]
    if kind == "Counter":
        return Counter(spec["shape"], spec["dtype"], spec["reduce"])
    if kind == "Scope":
        return Scope({name: build(inner, max_keys) for name, inner in spec["parts"].items()})
    if kind == "Custom":
        return Stored(spec, max_keys)
    if field := _field(spec):
        return _StoredField(field)
    options = (
        {"by": spec.get("by"), "max_keys": max(max_keys, DEFAULT_KEYS)}
        if kind == "Sliced"
        else spec["options"]
    )
    kind = str(spec.get("extended_by", kind))
    return KINDS[kind](*([build(spec["metric"], max_keys)] if "metric" in spec else []), **options)


def _field(spec: Spec) -> Field | None:
    if spec["kind"] == "Counts":
        return Counts(spec["cells"], dense=False)
    if spec["kind"] == "Moments":
        return Moments(spec["shape"], variables=spec["variables"])
    if spec["kind"] == "RowsBy":
        return RowsBy(spec["key"], {name: _TYPES[kind] for name, kind in spec["columns"]})
    return RankedRows() if spec["kind"] == "RankedRows" else None


def _extended(spec: Spec) -> RowMetric | None:
    """Give the built-in metric that a user's metric extends. Its options and its fields are all in the spec."""
    found = []
    for kind in KINDS.values() if "count" in spec["parts"] else ():
        if not issubclass(kind, RowMetric):
            continue
        options = {
            name: v
            for name, v in spec["options"].items()
            if name in inspect.signature(kind.__init__).parameters
        }
        try:
            base = kind(**options)
        except (TypeError, ValueError):
            continue
        own = Parts(parts_of(base)).specs()
        has_fields = all(spec["parts"].get(name) == each for name, each in own.items())
        has_options = definition_of(base).spec()["options"].keys() <= options.keys()
        if has_options and has_fields and state_of(base).children.keys() <= spec["parts"].keys():  # type: ignore[attr-defined]
            found.append(base)
    return max(found, key=lambda base: len(parts_of(base)), default=None)


class Stored(Metric):
    """A user's metric without its code. It gives its fields, and the figures of any built-in that it extends."""

    def __init__(self, spec: Spec, max_keys: int) -> None:
        self._stored_spec, base = spec, _extended(spec)
        self._base = None if base is None else _Base(base)
        for name, inner in spec["parts"].items():
            self._attach_part(name, build(inner, max_keys))

    @engine_update
    def update(self, *args: Any, **kwargs: Any) -> None:
        self._feed_arguments(args, kwargs, self._engine_definition())

    def calculate(self) -> Any:
        return self.compute_local()

    def _engine_definition(self) -> Definition:
        return _StoredDefinition(self._parts, self._stored_spec, self._base)

    def __repr__(self) -> str:
        return f"Stored({self._stored_spec['name']})"


class _Base(Definition):
    """Holds the built-in metric where copies do not follow."""

    def __init__(self, metric: RowMetric) -> None:
        self.metric, self.definition = metric, definition_of(metric)


class _StoredDefinition(Parts):
    def __init__(self, parts: dict[str, Holder], spec: Spec, base: _Base | None) -> None:
        # The built-in's figures take the place of its tables and of its counts of rows.
        own = {} if base is None else state_of(base.metric).children  # type: ignore[attr-defined]
        replaced = {
            n for n, store in own.items() if n in ("count", "omitted") or getattr(store, "shape", True)
        }
        super().__init__({name: part for name, part in parts.items() if name not in replaced})
        self._spec, self._base = spec, base

    def spec(self) -> Spec:
        return self._spec

    def signature(self) -> Signature:
        return Signature((), frozenset(), frozenset(), is_open=True)

    def read(self, batch: Batch) -> Delta:
        raise InputError(
            f"{self._spec['name']} was loaded without its code. To update it, use fleet.restore."
        )

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        needed: Any = super().for_figures(store, wanted)
        if self._base is None:
            return needed
        return store.like({**needed.children, "": self._base.definition.for_figures(store, wanted).copy()})

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        blocks = super().figures(store, wanted)
        if self._base is None:
            return blocks
        first = self._base.definition.figures(store.children[""], wanted)
        named = {name for block in first for name in block.columns}
        return [*first, *(block for block in blocks if block.path not in named)]


class _StoredField(Holder):
    """A field that is no counter."""

    def __init__(self, field: Field) -> None:
        self._live_store, self._parts, self._field = field.store(), {}, field

    def _engine_definition(self) -> Definition:
        return _FieldDefinition(self._field)


class _FieldDefinition(Definition):
    """Gives what can be said of a field with no code: its total, its mean and variance, or its rows."""

    def __init__(self, field: Field) -> None:
        self._field = field

    def spec(self) -> Spec:
        return self._field.spec()

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        if isinstance(self._field, Moments):
            return store if wanted.wants("mean{}") | wanted.wants("variance{}") else unwanted(store)
        if isinstance(self._field, Counts):
            return Dense(store.slot_totals()) if wanted.wants("total") else unwanted(store)
        rows = sum(np.diff(each.by_slot()[1]) for each in walk(store) if isinstance(each, RowStore))
        return Dense(np.asarray(rows, np.int64)) if wanted.wants("rows") else unwanted(store)

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        if is_unwanted(store):
            return []
        if not isinstance(self._field, Moments):
            return [Block({"total" if isinstance(self._field, Counts) else "rows": store.array.tolist()})]
        totals = self._field.total(store, lambda: None)
        return [Block({**columns_of("mean", totals.mean), **columns_of("variance", totals.variance)})]
