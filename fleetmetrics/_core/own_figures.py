"""The figures of a metric whose `calculate` is written by hand. That runs on a copy of the metric for each slot."""

from __future__ import annotations

import copy
import numbers
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from .._base.errors import InputError, listed
from .._inputs.arrays import to_numbers
from .._storage.store import Store
from .._storage.window import Window
from .layout import Entry

T = TypeVar("T")

#: In the memo of a deep copy, says that every store of the copy is there already.
ALL_STORES_GIVEN = 0


def holding(original: T, stores: Sequence[Store], contents: Sequence[Store]) -> T:
    """Give a copy of a metric, a scope or a counter, with private stores in the place of its own."""
    memo: dict[int, object] = {
        **dict(zip(map(id, stores), contents, strict=True)),
        ALL_STORES_GIVEN: original,
    }
    return copy.deepcopy(original, memo)


def template_of(store: Store) -> Store:
    return store.template if isinstance(store, Window) else store


def _copies(entry: Entry, parts: list[Store]) -> Iterator[Any]:
    """A part that has slots of its own, as a Sliced does, is only in a metric that has one."""
    each = [
        part.split() if template_of(own).is_plain else repeat(part.copy())
        for own, part in zip(entry.stores, parts, strict=True)
    ]
    return (holding(entry.metric(), entry.stores, contents) for contents in zip(*each, strict=False))


def columns(entry: Entry, parts: list[Store]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for slot, metric in enumerate(_copies(entry, parts)):
        figures = _calculated(metric)
        before = metric._before_updates or {}  # noqa: SLF001
        if changed := {name: old for name, old in before.items() if _differs(old, vars(metric).get(name))}:
            _refuse_stray_state(metric, changed, figures)
        for name, value in figures.items():
            found.setdefault(name, [None] * parts[0].slots if name not in found else [])[slot] = value
    return found


def _calculated(metric: Any) -> dict[str, int | float]:
    figures = metric.calculate()
    if not isinstance(figures, Mapping):
        raise InputError(f"{type(metric).__name__}.calculate() gave {figures!r}. It must give a dict.")
    return {str(name): _one_number(name, value) for name, value in figures.items()}


def may_hold_results(value: object) -> bool:
    if isinstance(value, bool):
        return False
    is_plain = isinstance(value, (numbers.Number, list, dict, set, deque, np.ndarray))
    return is_plain or hasattr(value, "requires_grad")


def _differs(old: object, new: object) -> bool:
    try:
        return bool(np.any(old != new))
    except (ValueError, RuntimeError):  # Arrays of other shapes, or within a list.
        return True


def _refuse_stray_state(metric: Any, before: dict[str, object], figures: dict[str, int | float]) -> None:
    """The figures must be the same with the plain attributes that updates have changed put back as they were."""
    vars(metric).update(before)
    try:
        is_same = ascii(_calculated(metric)) == ascii(figures)
    except Exception:  # Such as a division by what was 0.
        is_same = False
    if not is_same:
        raise InputError(
            f"The figures of {type(metric).__name__} depend on {listed(before)}, which its update changes, but which "
            "is no state: it holds only this rank's rows, and is never reduced, reset, sliced or dumped. Declare it "
            f"with self.counter({next(iter(before))!r}), or to keep rows, as a RowsBy field of a fm.RowMetric."
        )


def _one_number(name: str, value: Any) -> int | float:
    if type(value) in (int, float):
        return value
    array = to_numbers(value, f"The figure {name!r}")
    if array.size != 1:
        raise InputError(f"The figure {name!r} has shape {array.shape}. Give one number for each name.")
    return float(array.item()) if array.dtype.kind == "f" else int(array.item())


def why_nan(entry: Entry, parts: list[Store], figure: str) -> Mapping[str, Any]:
    each = [metric._nan_reasons(figure) for metric in _copies(entry, parts)]  # noqa: SLF001
    return {reason: [own.get(reason, False) for own in each] for reasons in each for reason in reasons}
