"""Makes a private copy of a state global, in a number of collectives that does not depend on its size."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from .._errors import InputError, MismatchError
from .._ranking.exact import exact_figures
from .._ranking.grouped import grouped_figures
from .._state.counter import Counter
from .._state.keyed import Keyed
from .._state.part import Field, Part, fields
from .._state.rows import GroupRows, Rows, ScoreRows
from .._state.window import Window
from .._transport import wire
from .._transport.link import Link
from .._types import Array, Arrays
from .values import from_keys, rejoin, split, to_keys


def collapse_windows(copy: Part) -> None:
    """Figures need only each window's total. This is local, so it is done before the ranks meet."""
    for field in fields(copy):
        if isinstance(field, Window):
            field.collapsed = field.total()


def reduce_for_figures(copy: Part, link: Link) -> None:
    """Rows stay shared out among the ranks, and only their figures become global."""
    leaves = _reduce_counters(copy, link)
    kinds: list[tuple[type[Rows], Any]] = [(ScoreRows, exact_figures), (GroupRows, grouped_figures)]
    for kind, figures_of in kinds:
        if states := [leaf for leaf in leaves if isinstance(leaf, kind)]:
            for state, figures in zip(states, figures_of(states, link), strict=True):
                state.global_figures = figures


def reduce_whole(copy: Part, link: Link) -> None:
    """Every rank gets all the rows and all the windows' updates too."""
    leaves = _reduce_counters(copy, link)
    if gathered := [leaf for leaf in leaves if isinstance(leaf, (Rows, Window))]:
        parcel: Arrays = {}
        for index, leaf in enumerate(gathered):
            leaf._export(parcel, str(index), sparse=True)
            leaf._clear()
        for arrays in link.all_gather(parcel):
            for index, leaf in enumerate(gathered):
                leaf._absorb(arrays, str(index))
    for field in leaves:
        field._is_global = True


def _reduce_counters(copy: Part, link: Link) -> list[Field]:
    """Give every leaf, those of slices and collapsed windows too, in the same order on all ranks."""
    leaves: list[Field] = []
    for field in fields(copy):
        leaves += (
            fields(field.collapsed) if isinstance(field, Window) and field.collapsed is not None else [field]
        )
    if keyed := [leaf for leaf in leaves if isinstance(leaf, Keyed)]:
        _share_keys(keyed, link)
        leaves += [leaf for each in keyed for _, member in each.in_order() for leaf in fields(member)]
    if link.size > 1:
        _all_reduce([leaf for leaf in leaves if type(leaf) is Counter], link)
    return leaves


def _share_keys(keyed: list[Keyed[Any]], link: Link) -> None:
    for parcel in link.all_gather(wire.from_json([list(each.members) for each in keyed])):
        for each, keys in zip(keyed, wire.to_json(parcel), strict=True):
            try:
                each.add(keys)
            except InputError as error:
                raise MismatchError(f"The ranks' keys cannot be joined: {error}") from None


def _joined(counters: list[Counter], dtype: type, *more: Array) -> Array:
    return np.concatenate([np.empty(0, dtype), *(counter._array for counter in counters), *more], axis=None)


def _hand_back(counters: list[Counter], flat: Array) -> None:
    start = 0
    for counter in counters:
        own = counter._array
        counter._array = flat[start : start + own.size].reshape(own.shape) if own.ndim else flat[start, ...]
        start += own.size


def _all_reduce(counters: list[Counter], link: Link) -> None:
    """One all-reduce for all the sums, and one for all the extremes."""
    alike: dict[tuple[str, bool], list[Counter]] = defaultdict(list)
    for counter in counters:
        alike[counter._reduce, counter._array.dtype.kind == "f"].append(counter)
    floats, integers = alike.pop(("sum", True), []), alike.pop(("sum", False), [])

    halves = split(_joined(integers, np.int64))
    sums = _joined(floats, np.float64, halves)
    _hand_back(floats, sums)
    link.all_reduce(sums, "sum")

    keys = [
        to_keys(_joined(group, np.float64 if f else np.int64), rule) for (rule, f), group in alike.items()
    ]
    # The spare key keeps the number of collectives the same when there are no extremes.
    extremes = np.concatenate([*keys, np.zeros(1, np.int64)])
    link.all_reduce(extremes, "max")
    for ((rule, is_float), group), own in zip(alike.items(), keys, strict=True):
        _hand_back(group, from_keys(extremes[: len(own)], rule, is_float))
        extremes = extremes[len(own) :]
    _hand_back(integers, rejoin(sums[len(sums) - len(halves) :]))
