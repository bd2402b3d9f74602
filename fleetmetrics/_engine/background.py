"""A metric or a scope whose updates never wait for a device."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .._errors import InputError
from .._inputs.arrays import whole_number
from .._state.pending import take_in
from .._types import Figures
from .counter import Counter
from .definition import Definition
from .holder import definition_of, parts_of, plain, state_of
from .scope import Scope, observed
from .tree import Tree


def _of_wrapped(name: str) -> Callable[..., Any]:
    """The wrapped object's own method, which a user's subclass may have overridden."""

    def method(self: Background, *args: Any, **kwargs: Any) -> Any:
        take_in(state_of(self))
        return getattr(plain(self), name)(*args, **kwargs)

    method.__name__, method.__doc__ = name, getattr(Tree, name).__doc__
    return method


class Background(Tree):
    """Wraps a metric or a scope so that `update` and `observe` only copy the batch, and a thread adds it later.

    Every read first takes in what is pending. A bad batch raises at the next call, with its number. An update waits
    only if `max_pending` batches are pending. The state is that of `x` itself, and so are the figures and the files.
    """

    _wrapped: Any
    _intake: Any

    def __init__(self, x: Tree, *, max_pending: int = 64) -> None:
        from .intake import Intake

        if not isinstance(x, Tree):
            raise InputError(
                f"Background wraps a metric or a scope, such as Background(fm.AUC()), and was given {x!r}."
            )
        self._wrap(plain(x), Intake(whole_number(max_pending, "max_pending", 1)))

    def _wrap(self, x: Tree, intake: Any) -> None:
        self.__dict__.update(_wrapped=x, _live_store=state_of(x), _parts=parts_of(x), _intake=intake)

    def _without_background(self) -> Any:
        return self._wrapped

    def _engine_definition(self) -> Definition:
        return definition_of(self._wrapped)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add rows, as the wrapped metric takes them. For a scope it adds entries, as for any mapping."""
        if isinstance(self._wrapped, Scope):
            self._wrapped.update(*args, **kwargs)
        else:
            definition = self._engine_definition()
            self._intake.accept(definition, self._live_store, definition.signature().bind(args, kwargs))

    def observe(self, pred: Any = None, label: Any = None, weight: Any = None, **columns: Any) -> None:
        """Add rows, as a scope takes them."""
        definition = self._engine_definition()
        self._intake.accept(definition, self._live_store, observed(definition, pred, label, weight, columns))

    def __call__(self, *args: Any, **kwargs: Any) -> Figures:
        """Update, and give the figures of this batch alone, for which it waits."""
        take_in(self._live_store)
        figures: Figures = self._wrapped(*args, **kwargs)
        return figures

    compute_local, reset, __str__ = map(_of_wrapped, ("compute_local", "reset", "__str__"))
    state_dict, load_state_dict = map(_of_wrapped, ("state_dict", "load_state_dict"))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'Background' object has no attribute {name!r}")
        found = getattr(self._wrapped, name, None)
        if not (callable(found) or isinstance(found, Counter)):  # Those take in for themselves, if they read.
            take_in(self._live_store)
        return getattr(self._wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if getattr(self._wrapped, name, self) is not value:  # `+=` assigns a counter to itself.
            take_in(self._live_store)
            setattr(self._wrapped, name, value)

    def __getitem__(self, name: str) -> Any:
        """A scope's entry. A metric or a scope is in the background too, and its batches are numbered with these."""
        entry = self._wrapped[name]
        if not isinstance(entry, Tree):
            return entry
        view = object.__new__(Background)
        view._wrap(plain(entry), self._intake)
        return view

    def __setitem__(self, name: str, entry: Any) -> None:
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

    def __reduce__(self) -> tuple[Any, ...]:
        take_in(self._live_store)
        return partial(Background, max_pending=self._intake.max_pending), (self._wrapped,)

    def __repr__(self) -> str:
        return f"Background({self._wrapped!r}, max_pending={self._intake.max_pending})"
