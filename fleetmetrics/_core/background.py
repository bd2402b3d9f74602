"""A metric or a scope whose updates never wait for a device."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._base.errors import InputError
from .._base.types import Figures
from .._inputs.arrays import whole_number
from .._storage.pending import take_in
from .counter import Counter
from .layout import Layout
from .metric_or_scope import MetricOrScope
from .own_figures import ALL_STORES_GIVEN
from .part import Part, layout_of, parts_of, plain, plan_of
from .scope import Scope
from .untraced import untraced

if TYPE_CHECKING:
    from .intake import Intake


def _of_wrapped(name: str) -> Callable[..., Any]:
    """The wrapped object's own method, which a user's subclass may have overridden."""

    def method(self: Background, *args: Any, **kwargs: Any) -> Any:
        take_in(plan_of(self).stores)
        return getattr(plain(self), name)(*args, **kwargs)

    method.__name__, method.__doc__ = name, getattr(MetricOrScope, name).__doc__
    return method


class Background(MetricOrScope):
    """Wraps a metric or a scope so that `update` and `observe` only copy the batch, and a thread adds it later.

    Every read first takes in what is pending. A bad batch raises at the next call, with its number. An update waits
    only if `max_pending` batches are pending. The state is that of `x` itself, and so are the figures and the files.

    Args:
        x: A metric or a scope.
        max_pending: The most batches that may wait to be added.

    Example:
        >>> metric = fm.Background(fm.Accuracy())
        >>> metric.update([[0.1, 0.9], [0.8, 0.2]], [1, 1])  # With CUDA tensors too, it returns at once.
        >>> metric.compute_local()["acc"]
        0.5
    """

    _wrapped: Any
    _intake: Intake

    def __init__(self, x: MetricOrScope, *, max_pending: int = 64) -> None:
        from .intake import Intake

        if not isinstance(x, MetricOrScope):
            raise InputError(
                f"Background wraps a metric or a scope, such as Background(fm.AUC()), and was given {x!r}."
            )
        self._wrap(plain(x), Intake(whole_number(max_pending, "max_pending", 1)))

    def _wrap(self, x: MetricOrScope, intake: Intake) -> None:
        self.__dict__.update(_wrapped=x, _intake=intake)

    def _without_background(self) -> Any:
        return self._wrapped

    def _flat_layout(self) -> Layout:
        return layout_of(self._wrapped)

    def _named_parts(self) -> Mapping[str, Part]:
        return parts_of(self._wrapped)

    @untraced
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add rows, as the wrapped metric takes them. For a scope it adds entries, as for any mapping."""
        if isinstance(self._wrapped, Scope):
            self._wrapped.update(*args, **kwargs)
        else:
            plan = plan_of(self)
            self._intake.accept(plan, plan.signature.bind(args, kwargs))

    @untraced
    def observe(
        self, pred: object = None, label: object = None, weight: object = None, **columns: object
    ) -> None:
        """Add rows, as `Scope.observe` does, with the same arguments."""
        plan = plan_of(self)
        self._intake.accept(
            plan, plan.signature.observed({"pred": pred, "label": label, "weight": weight, **columns})
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Figures:
        """Update, and give the figures of this batch alone, for which it waits."""
        take_in(plan_of(self).stores)
        figures: Figures = self._wrapped(*args, **kwargs)
        return figures

    compute_local, reset, __str__ = map(_of_wrapped, ("compute_local", "reset", "__str__"))
    state_dict, load_state_dict = map(_of_wrapped, ("state_dict", "load_state_dict"))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'Background' object has no attribute {name!r}")
        found = getattr(self._wrapped, name, None)
        if not (callable(found) or isinstance(found, Counter)):  # Those take in for themselves, if they read.
            take_in(plan_of(self).stores)
        return getattr(self._wrapped, name)

    def __setattr__(self, name: str, value: object) -> None:
        if getattr(self._wrapped, name, self) is not value:  # `+=` assigns a counter to itself.
            take_in(plan_of(self).stores)
            setattr(self._wrapped, name, value)

    def __getitem__(self, name: str) -> Any:
        """A scope's entry. A metric or a scope is in the background too, and its batches are numbered with these."""
        entry = self._wrapped[name]
        if not isinstance(entry, MetricOrScope):
            return entry
        view = object.__new__(Background)
        view._wrap(plain(entry), self._intake)
        return view

    def __setitem__(self, name: str, entry: object) -> None:
        self._wrapped[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._wrapped[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._wrapped)

    def __len__(self) -> int:
        return len(self._wrapped)

    def __bool__(self) -> bool:
        return bool(self._wrapped)

    def __copy__(self) -> Background:
        return Background(copy.copy(self._wrapped), max_pending=self._intake.max_pending)

    def __deepcopy__(self, memo: dict[int, object]) -> Background:
        twin = copy.deepcopy(self._wrapped, memo)
        return twin if ALL_STORES_GIVEN in memo else Background(twin, max_pending=self._intake.max_pending)

    def __reduce__(self) -> tuple[object, ...]:
        take_in(plan_of(self).stores)
        return partial(Background, max_pending=self._intake.max_pending), (self._wrapped,)

    def __repr__(self) -> str:
        return f"Background({self._wrapped!r}, max_pending={self._intake.max_pending})"
