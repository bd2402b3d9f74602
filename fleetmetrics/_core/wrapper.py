"""What the metrics that wrap a metric or a scope share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from .._base.errors import InputError
from .._base.paths import join
from .._inputs.arrays import whole_number
from .._storage.origin import Origin
from .._storage.store import DEFAULT_BYTES, Store
from .._storage.window import Window
from .counter import Counter
from .layout import Layout
from .metric import Metric
from .metric_or_scope import MetricOrScope
from .own_figures import template_of
from .part import Part, empty_copy, holding, layout_of, parts_of, plain, plan_of
from .scope import Scope
from .untraced import untraced

T = TypeVar("T", bound=MetricOrScope)


def byte_limit(max_bytes: int | None, default: int = DEFAULT_BYTES) -> int:
    return default if max_bytes is None else whole_number(max_bytes, "max_bytes", 1)


def _has_loose_counter(part: Part) -> bool:
    parts = parts_of(part).values() if isinstance(plain(part), Scope) else ()
    return any(isinstance(each, Counter) or _has_loose_counter(each) for each in parts)


class Wrapper(Metric, Generic[T]):
    #: An empty copy of what is wrapped, which is never changed.
    _template: T
    _wrapped_layout: Layout
    _stores: list[Store]

    def _inner_layout(self, wrapped: T) -> Layout:
        """Keep an empty copy of what is wrapped, and give its layout."""
        name = type(self).__name__
        if isinstance(wrapped, MetricOrScope) and plain(wrapped) is not wrapped:
            raise InputError(f"{name} cannot wrap Background: write Background({name}(metric, ...)).")
        if not isinstance(wrapped, MetricOrScope) or (isinstance(wrapped, Scope) and not wrapped):
            raise InputError(
                f"{name} wraps a metric or a scope of them, such as {name}(fm.AUC(), ...), and was given {wrapped!r}."
            )
        if _has_loose_counter(wrapped):
            raise InputError(f"{name} cannot feed a scope's counters. Keep those in a scope outside it.")
        self._template = empty_copy(wrapped)
        self._nan_policy = vars(self._template).get("_nan_policy", "raise")
        return layout_of(self._template)

    def _wrap(self, layout: Layout) -> None:
        self._stores, self._wrapped_layout = layout.stores, layout._replace(stores=[])
        self._own_store = layout.stores[0]

    def _own_stores(self) -> list[Store]:
        return self._stores

    def _flat_layout(self) -> Layout:
        return self._wrapped_layout._replace(stores=self._stores)

    @untraced
    def observe(
        self, pred: object = None, label: object = None, weight: object = None, **columns: object
    ) -> None:
        """Add rows, as `Scope.observe` does, with the same arguments."""
        plan_of(self).observe({"pred": pred, "label": label, "weight": weight, **columns})

    def _unwrapped(self, plain_rows: Store, others: list[Store], marks: frozenset[int] = frozenset()) -> T:
        """Give a copy of what is wrapped, from its stores as `Layout.regrouped` arranges them."""
        inner, rest, contents = plan_of(self._template).layout, iter(others), []
        for store, path in zip(inner.stores, inner.paths, strict=True):
            names = tuple(store.accumulators)
            contents.append(Store(dict(plain_rows.select(path, names))) if store.is_plain else next(rest))
            contents[-1].origin = Origin(marks, plan_of(self).is_global())
        return holding(self._template, contents)

    def _constructor_options(self) -> dict[str, object]:
        return {"metric": self._template, **self._options}

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self._options.items())
        return f"{type(self).__name__}({', '.join([repr(self._template), *options])})"


def holds(layout: Layout, is_such: Callable[[Store], bool]) -> bool:
    return any(is_such(store) or is_such(template_of(store)) for store in layout.stores)


def refuse_segments(layout: Layout, name: str) -> None:
    if any(entry.from_terms for entry in layout.entries):
        raise InputError(f"{name} cannot wrap Segments: write Segments({name}(metric), by=...).")


def is_window(store: Store) -> bool:
    return isinstance(store, Window)


def has_folds(store: Store) -> bool:
    return store.width > 1


def innermost(part: Part, path: str = "") -> Iterator[tuple[str, Part]]:
    """Yield what scopes and wrappers hold, each with the path of its figures. A wrapper gives its empty copy."""
    if isinstance(part := plain(part), Scope):
        for name, each in parts_of(part).items():
            yield from innermost(each, join(path, name))
    elif isinstance(part, Wrapper):
        yield from innermost(part._template, path)  # noqa: SLF001
    else:
        yield path, part


def declared_meanings(part: Part) -> dict[str, Mapping[str, Any]]:
    """Give what the metrics within say of their figures, by their paths."""
    from .._figures.meanings import Meaning

    found = {}
    for path, metric in innermost(part):
        found[path] = own = getattr(metric, "figure_meanings", {})
        if not isinstance(own, Mapping) or not all(isinstance(each, Meaning) for each in own.values()):
            raise InputError(
                f"{type(metric).__name__}.figure_meanings is {own!r}. It must be a dict such as "
                "{'share': fm.Meaning('higher')}."
            )
    return found
