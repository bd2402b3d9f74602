"""The base of what users hold: metrics, scopes and counters.

They show only their public methods. The rest of the package gets at what is behind them through this module.
"""

from __future__ import annotations

import copy
import copyreg
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from .._base.errors import InputError
from .._base.types import Spec
from .._storage.store import Store
from . import own_figures
from .layout import Layout
from .own_figures import ALL_STORES_GIVEN
from .plan import Plan

P = TypeVar("P", bound="Part")

#: Attributes that every copy needs its own of, that it shares since they never change, and that it makes anew.
_OWN = ("_own_store", "_stores", "_parts", "_parts_version", "_field_counters", "_options")
_SHARED = ("_declaration", "_template", "_wrapped_layout")
_CACHED = ("_compiled_plan", "_own_plan")


class Part:
    _compiled_plan: Plan | None = None

    def _flat_layout(self) -> Layout:
        raise NotImplementedError

    def _own_stores(self) -> list[Store]:
        """Its live stores, without those of its parts. They are changed in place, and never replaced."""
        return []

    def _named_parts(self) -> Mapping[str, Part]:
        return {}

    def _has_own_code(self) -> bool:
        """Whether a user's code may refer to its state from anywhere, such as a list."""
        return False

    def _empty_copy(self: P) -> P:
        return holding(self, [store.empty() for store in plan_of(self).stores])

    def _without_background(self: P) -> P:
        return self

    def _copied_attributes(self) -> dict[str, object]:
        """A user's class may leave some out of its copies, as any class may."""
        state = getattr(type(self), "__getstate__", None)
        is_own = state is not getattr(object, "__getstate__", None)
        return {
            n: v for n, v in (state(self) if state and is_own else vars(self)).items() if n not in _CACHED
        }

    def __deepcopy__(self: P, memo: dict[int, object]) -> P:
        own = self._own_stores()
        if not own or id(own[0]) not in memo:
            if ALL_STORES_GIVEN not in memo:
                plan = plan_of(self)
                memo.update(
                    {id(a): b for a, b in zip(plan.stores, plan.saved(), strict=True) if id(a) not in memo}
                )
            elif own:
                raise InputError(
                    f"{type(memo[ALL_STORES_GIVEN]).__name__} holds a metric or a counter inside another object, "
                    "where no other rank would see it. Assign it to an attribute, or put several in a Scope and "
                    "assign that."
                )
        twin: P = object.__new__(type(self))
        memo[id(self)] = twin
        copies_all = ALL_STORES_GIVEN not in memo or self._has_own_code()
        for name, value in self._copied_attributes().items():
            is_copied = name not in _SHARED and (copies_all or name in _OWN or isinstance(value, Part))
            vars(twin)[name] = copy.deepcopy(value, memo) if is_copied else value
        return twin

    def _pickled(self) -> tuple[object, ...]:
        """Give what `_unpickle` takes: options, arrays, and whatever a user's own class holds."""
        raise NotImplementedError

    def _unpickle(self, first: Any, second: Any) -> None:
        raise NotImplementedError

    def __reduce__(self) -> tuple[object, ...]:
        return copyreg.__newobj__, (type(self),), self._pickled()  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[Any, ...] | dict[str, Any]) -> None:
        if isinstance(state, tuple):
            return self._unpickle(*state)
        from .._legacy.pickles import convert  # Releases up to 0.2 pickled their private attributes.

        options, arguments, marks, is_merged = convert(self, state)
        if options is not None:
            vars(self).update(_options=options, _argument_texts=arguments)
        for name in _CACHED:
            vars(self).pop(name, None)
        for store in self._own_stores():
            store.origin.is_global = is_merged
        for store in self._own_stores()[:1]:
            store.origin.marks |= marks


def plan_of(part: Part) -> Plan:
    plan = part._compiled_plan
    if plan is None or plan.versions != plan.seen:
        plan = vars(part)["_compiled_plan"] = Plan(part._flat_layout())
    return plan


def layout_of(part: Part) -> Layout:
    """Give its layout as a part of something else, which keeps it alive."""
    layout = plan_of(part).layout
    return layout._replace(parts=(part, layout.parts))


def plain(part: P) -> P:
    """Give what a Background wraps, and anything else as it is."""
    return part._without_background()


def spec_of(part: Part) -> Spec:
    return plan_of(part).layout.spec


def is_global(part: Part) -> bool:
    """Whether it holds every rank's rows already."""
    return any(store.origin.is_global for store in part._own_stores() or plan_of(part).stores)


def parts_of(part: Part) -> Mapping[str, Part]:
    """Give the metrics, scopes and counters within, by name."""
    return part._named_parts()


def holding(part: P, contents: Sequence[Store]) -> P:
    """Give a copy with private stores in the place of its own. It is in no Background."""
    return own_figures.holding(plain(part), plan_of(part).stores, contents)


def empty_copy(part: P) -> P:
    return plain(part)._empty_copy()
