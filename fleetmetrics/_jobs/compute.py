"""The global figures of a metric or a scope, and its global copy."""

from __future__ import annotations

from typing import Any, TypeVar

from .._errors import InputError
from .._state.counter import Counter
from .._state.part import LOCK, export, fields
from .._state.tree import Tree, owners
from .._sync import states
from .._transport.agreement import Call, describe
from .._transport.link import Link
from .._types import Figures
from .checking import ALREADY_GLOBAL, checked

X = TypeVar("X", bound=Tree)


def require_local(x: Any, name: str) -> None:
    if not isinstance(x, Tree):
        cure = "Put it in a fm.Scope." if isinstance(x, (dict, Counter)) else "For a number, use fleet.sum."
        raise InputError(f"{name} takes a metric or a scope, and was given a {type(x).__name__}. {cure}")
    if any(field._is_global for field in fields(x)):
        raise InputError(f"What {name} was given {ALREADY_GLOBAL}")


def _snapshot(x: X, name: str, **options: Any) -> tuple[X, Call]:
    require_local(x, name)
    with LOCK:
        return x._clone(), describe(name, {**x._describe(), **options})


def merged(x: X, link: Link) -> X:
    with link:
        copy, call = checked(link, "fleet.merged", _snapshot, x, "fleet.merged")
        link.meet(call)
        states.reduce_whole(copy, link)
    return copy


def reduced(x: Tree, link: Link, taken: list[Tree] | None = None) -> Tree:
    """Give a private copy that is global enough to give figures. With `taken`, move the rows of `x` there."""

    def read() -> tuple[Tree, Call]:
        with LOCK:
            copy, call = _snapshot(x, "fleet.compute", reset=taken is not None)
            if taken is not None:  # Now, and not after the wait: rows that threads add meanwhile are kept.
                taken.append(x._clone())
                x._clear()
        states.collapse_windows(copy)
        return copy, call

    with link:
        copy, call = checked(link, "fleet.compute", read)
        link.meet(call)
        states.reduce_for_figures(copy, link)
    return copy


def compute(x: Tree, reset: bool, link: Link) -> Figures:
    taken: list[Tree] = []
    try:
        return reduced(x, link, taken if reset else None)._figures("")
    except BaseException:
        for before in taken:
            _put_back(x, before)
        raise


def _put_back(x: Tree, before: Tree) -> None:
    with LOCK:
        if not x._is_empty():
            before._absorb(export(x._clone()), "")
        x._become(before)
        for (_, owner), (_, earlier) in zip(owners(x), owners(before), strict=True):
            owner._origins |= earlier._origins
