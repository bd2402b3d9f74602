"""What the metrics that wrap a metric or a scope share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from .._errors import InputError
from .._inputs.arrays import whole_number
from .._inputs.batch import Batch
from .._inputs.columns import Reading
from .._state.slices import DEFAULT_BYTES
from .._state.store import Branch, Store, walk
from .._state.window import WindowStore
from .counter import Counter
from .definition import Definition
from .holder import Holder, definition_of, parts_of, plain, state_of
from .metric import Metric, engine_update
from .scope import Scope, observe
from .tree import Tree, empty_copy

T = TypeVar("T", bound=Tree)


class WrapperDefinition(Definition):
    def __init__(self, wrapped: Any, wrapper: str) -> None:
        if isinstance(wrapped, Tree) and plain(wrapped) is not wrapped:
            raise InputError(f"{wrapper} cannot wrap Background: write Background({wrapper}(metric, ...)).")
        if not isinstance(wrapped, Tree) or (isinstance(wrapped, Scope) and not wrapped):
            raise InputError(
                f"{wrapper} wraps a metric or a scope of them, such as {wrapper}(fm.AUC(), ...), "
                f"and was given {wrapped!r}."
            )
        if _has_loose_counter(wrapped):
            raise InputError(f"{wrapper} cannot feed a scope's counters. Keep those in a scope outside it.")
        #: An empty copy of what is wrapped, which is never changed.
        self.template: Any = empty_copy(wrapped)
        self.inner = definition_of(self.template)
        self.runs_own_update = self.inner.runs_own_update

    def readings(self, batch: Batch) -> Iterator[Reading]:
        yield from self.inner.readings(batch)
        yield from (Reading(batch, name) for name in self.signature().names - self.inner.signature().names)

    def holds(self, kind: type[Store]) -> bool:
        return _holds(state_of(self.template), kind)


def _has_loose_counter(holder: Holder) -> bool:
    parts = parts_of(holder).values() if isinstance(plain(holder), Scope) else ()
    return any(isinstance(part, Counter) or _has_loose_counter(part) for part in parts)


def _holds(store: Store, kind: type[Store]) -> bool:
    return any(
        isinstance(each, kind) or (isinstance(each, WindowStore) and _holds(each.template, kind))
        for each in walk(store)
    )


def byte_limit(max_bytes: int | None, default: int = DEFAULT_BYTES) -> int:
    return default if max_bytes is None else whole_number(max_bytes, "max_bytes", 1)


class Wrapper(Metric, Generic[T]):
    _wrapping: Any

    def _wrap(self, definition: WrapperDefinition, stores: dict[str, Store]) -> None:
        self._wrapping, self._live_store = definition, Branch(stores)
        self._nan_policy = getattr(empty_copy(definition.template), "nan_policy", "raise")

    @engine_update
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add rows, as the wrapped metric takes them."""
        self._feed_arguments(args, kwargs, self._wrapping)

    def observe(self, pred: Any = None, label: Any = None, weight: Any = None, **columns: Any) -> None:
        """Add rows, as a scope takes them."""
        observe(self, pred, label, weight, columns)

    def _engine_definition(self) -> Definition:
        definition: Definition = self._wrapping
        return definition

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self._options.items())
        return f"{type(self).__name__}({', '.join([repr(self._wrapping.template), *options])})"
