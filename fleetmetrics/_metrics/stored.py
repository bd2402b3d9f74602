"""Builds an empty metric or scope from a stat file's spec. Only built-in classes can come of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, cast

import numpy as np

from .._base.errors import InputError
from .._base.types import Array, Spec
from .._core.counter import Counter, counter_entry
from .._core.declaration import Declaration
from .._core.fields import Counts, Field, Moments
from .._core.layout import Entry, Home, Layout, joined
from .._core.metric import KINDS, Metric
from .._core.part import Part, layout_of, parts_of
from .._core.row_fields import RankedRows, RowField, RowsBy
from .._core.row_metric import RowMetric, field_specs
from .._core.scope import Scope
from .._core.signature import Signature
from .._core.sliced import DEFAULT_KEYS
from .._storage.counts import Dense
from .._storage.rows import KeptRows
from .._storage.store import Store

_TYPES = {"f": float, "i": int, "b": bool}


def key_limit(spec: Spec) -> int:
    """The greatest limit on keys anywhere in a spec."""
    inner = [*spec.get("parts", {}).values(), *([spec["metric"]] if "metric" in spec else [])]
    own = int(spec["options"]["max_keys"]) if spec["kind"] == "Sliced" else DEFAULT_KEYS
    return max([own, *map(key_limit, inner)])


def build(spec: Spec, max_keys: int) -> Part:
    kind = spec["kind"]
    if kind == "Counter":
        return Counter(spec["shape"], spec["dtype"], spec["reduce"])
    if kind == "Scope":
        return Scope({name: build(inner, max_keys) for name, inner in spec["parts"].items()})
    if kind == "Custom":
        return Stored(spec, max_keys)
    if kind in ("Counts", "Moments", "RowsBy", "RankedRows"):
        return _StoredField(spec)
    options = (
        {**spec["options"], "by": spec.get("by"), "max_keys": max(max_keys, DEFAULT_KEYS)}
        if kind == "Sliced"
        else spec["options"]
    )
    kind = str(spec.get("extended_by", kind))
    return KINDS[kind](*([build(spec["metric"], max_keys)] if "metric" in spec else []), **options)


def _extended(spec: Spec) -> RowMetric | None:
    """Give the built-in metric that a user's metric extends."""
    if "extends" in spec:
        return cast("RowMetric | None", spec["extends"] and build(spec["extends"], 0))
    found = []  # Files of format 1 do not say, so it is the one that has the most of its fields and options.
    for kind in KINDS.values() if "count" in spec["parts"] else ():
        if issubclass(kind, RowMetric) and not vars(kind).get("_is_final"):
            options = {
                n: v for n, v in spec["options"].items() if n in inspect.signature(kind.__init__).parameters
            }
            try:
                base = kind(**options)
            except (TypeError, ValueError):
                continue
            has_fields = all(spec["parts"].get(name) == each for name, each in field_specs(base).items())
            if has_fields and layout_of(base).spec["options"].keys() <= options.keys():
                found.append(base)
    return max(found, key=lambda base: len(field_specs(base)), default=None)


class Stored(Metric):
    """A user's metric without its code. It gives its fields, and the figures of any built-in that it extends."""

    def __init__(self, spec: Spec, max_keys: int) -> None:
        self._stored_spec, self._max_keys = spec, max_keys
        base = _extended(spec)
        inherited = {} if base is None else field_specs(base)
        self._parts.update({} if base is None else {"": base})
        self._parts.update(
            {n: build(inner, max_keys) for n, inner in spec["parts"].items() if n not in inherited}
        )

    def _is_built_in(self) -> bool:
        return True

    def _update_plan(self) -> NoReturn:
        raise InputError(
            f"{self._stored_spec['name']} was loaded without its code. To update it, use fleet.restore."
        )

    def _named_parts(self) -> Mapping[str, Part]:
        base = self._parts.get("")
        return {
            **({} if base is None else parts_of(base)),
            **{n: part for n, part in self._parts.items() if n},
        }

    def _flat_layout(self) -> Layout:
        layout = joined({name: layout_of(part) for name, part in self._parts.items()}, self._own_store)
        entries, shown = [entry._replace(likeness=None) for entry in layout.entries], set[str]()
        if isinstance(base := self._parts.get(""), RowMetric):
            # The built-in's figures take the place of its tables and of its counts of rows.
            shown = set(base.compute_local())
            sums = {
                n: held
                for n, held in layout.stores[1].accumulators.items()
                if isinstance(held, Dense) and not held.shape
            }
            entries += [
                counter_entry(held, Home(1, name))._replace(path=name) for name, held in sorted(sums.items())
            ]
        entries = [entry._replace(signature=None, has_figures=entry.path not in shown) for entry in entries]
        return layout._replace(entries=entries).as_one(
            self._stored_spec, Signature((), frozenset(), frozenset(), True)
        )

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        self._update_plan()

    def _constructor_options(self) -> Spec:
        return {"spec": self._stored_spec, "max_keys": self._max_keys}

    def __repr__(self) -> str:
        return f"Stored({self._stored_spec['name']})"


class _RowCount(Field):
    """Reads a field that keeps rows as their number."""

    is_only_counted = True
    may_overflow = False

    def __init__(self, parts: tuple[str, ...]) -> None:
        self.parts = parts

    def shrunk(self, held: KeptRows | Dense) -> Dense:
        return held if isinstance(held, Dense) else Dense(np.diff(held.by_slot()[1]).astype(np.int64))

    def total(self, on_read: Callable[[], None], *held: Any) -> Any:
        return sum(self.shrunk(each).array for each in held)


class _StoredField(Part):
    """A field that is no counter. It gives what can be said with no code: its total, its moments, or its rows."""

    def __init__(self, spec: Spec) -> None:
        self._merge_spec, field = spec, _field(spec)
        self._own_store = Store(Declaration({}, {"": field}).accumulators())
        self._declaration = Declaration({}, {"": field})
        if isinstance(field, RowField):
            counted = _RowCount(field.parts)
            counted.accumulator = field.accumulator  # type: ignore[method-assign]
            self._declaration = Declaration({}, {"": counted})

    def _own_stores(self) -> list[Store]:
        return [self._own_store]

    def _flat_layout(self) -> Layout:
        entry = Entry(lambda: _FieldFigures, (self._own_store,), (Home(0, ""),), self._declaration)
        return Layout(
            [self._own_store],
            [""],
            [entry],
            Signature((), frozenset(), frozenset()),
            self._merge_spec,
            [("", range(1))],
            [],
        )


class _FieldFigures:
    @staticmethod
    def figures(totals: Mapping[str, Any]) -> Mapping[str, Array]:
        total = totals[""]
        if isinstance(total, np.ndarray):
            return {"rows": total}
        return (
            {"total": total.total}
            if hasattr(total, "total")
            else {"mean": total.mean, "variance": total.variance}
        )

    @staticmethod
    def why_nan(figure: str, totals: Mapping[str, object]) -> Mapping[str, bool]:
        return {}


def _field(spec: Spec) -> Field:
    if spec["kind"] == "Counts":
        return Counts(spec["cells"], dense=False)
    if spec["kind"] == "Moments":
        return Moments(spec["shape"], variables=spec["variables"])
    if spec["kind"] == "RowsBy":
        return RowsBy(spec["key"], {name: _TYPES[kind] for name, kind in spec["columns"]})
    return RankedRows()
