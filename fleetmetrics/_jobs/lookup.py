"""Finds what a name or a Paddle variable stands for."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.errors import InputError, listed
from .._base.paths import join
from .._base.types import Array
from .._core.counter import Counter
from .._core.part import Part, is_global, parts_of
from .._core.scope import global_scope
from .._storage.counts import identity
from .checking import ALREADY_GLOBAL

_PADDLE_VARIABLES = ("Variable", "Parameter", "Value")


def find(value: object, scope: object, argument: str) -> object:
    if type(value) is np.ndarray:
        return value
    value = _resolve(value, scope, argument)
    if isinstance(value, Counter) and is_global(value):
        raise InputError(f"{argument} {ALREADY_GLOBAL}")
    return value


def hide_untouched(value: object, array: Array, rule: str) -> None:
    """An untouched max counter must not count in a minimum, nor a min counter in a maximum."""
    if isinstance(value, Counter) and value.reduce not in ("sum", rule):
        array[array == identity(value.reduce, array.dtype)] = identity(rule, array.dtype)


def _resolve(value: object, scope: object, argument: str) -> object:
    kind = type(value)
    if kind.__name__ in _PADDLE_VARIABLES and kind.__module__.startswith("paddle"):
        return _look_up(_name_of(value, argument), scope, argument, paddle_first=True)
    if isinstance(value, str):
        value = _look_up(value, scope, argument)
    if isinstance(value, Part) and not isinstance(value, Counter):
        raise InputError(
            f"{argument} is a whole {type(value).__name__}. Pass it to fleet.compute, or pass one of its "
            f"counters here: {listed(_counter_names(value))}."
        )
    return value


def _name_of(variable: Any, argument: str) -> str:
    try:
        return str(variable.name)
    except ValueError:
        raise InputError(
            f"{argument} is a Paddle Value with no name, so no scope holds it. Fetch it with Executor.run and "
            "pass the array, or run with FLAGS_enable_pir_api=0."
        ) from None


def _look_up(name: str, scope: object, argument: str, paddle_first: bool = False) -> object:
    scopes = [global_scope() if scope is None else scope]
    if scope is None and (paddle := sys.modules.get("paddle")):
        scopes.insert(0 if paddle_first else 1, paddle.static.global_scope())
    for each in scopes:
        if hasattr(each, "find_var"):
            if (variable := each.find_var(name)) is not None:
                return np.array(variable.get_tensor())
        elif not isinstance(each, (Mapping, Part)):
            raise InputError(
                f"scope is a {type(each).__name__}. It must be a Scope, a mapping or a Paddle scope."
            )
        elif (found := _find(each, name)) is not None:
            return found
    known = [known for each in scopes for known in _counter_names(each)]
    raise InputError(
        f"{argument} is the name {name!r}, which {'the global' if scope is None else 'the given'} scope lacks. "
        + (f"It has: {listed(known)}." if known else "Pass the scope that holds it as scope=.")
    )


def _find(holder: object, name: str) -> object:
    entries = parts_of(holder) if isinstance(holder, Part) else holder
    if not isinstance(entries, Mapping):
        return None
    if name in entries:
        return entries[name]
    for cut in (index for index, character in enumerate(name) if character == "/"):
        if name[:cut] in entries and (found := _find(entries[name[:cut]], name[cut + 1 :])) is not None:
            return found
    return None


def _counter_names(holder: object) -> list[str]:
    if isinstance(holder, Part):
        return [
            join(name, path)
            for name, part in sorted(parts_of(holder).items())
            for path in ([""] if isinstance(part, Counter) else _counter_names(part))
        ]
    return list(map(str, holder)) if isinstance(holder, Mapping) else []
