"""Reduces any number of dense stores in two collectives: one for the sums, and one for the extremes."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from .._state.counts import Dense
from .._state.store import Store
from .._transport.link import Link
from .._types import Array
from .values import from_keys, rejoin, split, to_keys


def _joined(stores: list[Dense], dtype: type, *more: Array) -> Array:
    return np.concatenate([np.empty(0, dtype), *[store.array for store in stores], *more], axis=None)


def reduce_dense(stores: list[Dense], link: Link) -> dict[int, Store]:
    """Give the global store for the id of each."""
    found: dict[int, Store] = {}

    def hand_out(group: list[Dense], flat: Array) -> None:
        start = 0
        for store in group:
            own = flat[start : (start := start + store.array.size)]
            found[id(store)] = store.holding(own.reshape(store.array.shape))

    alike: dict[tuple[str, bool], list[Dense]] = defaultdict(list)
    for store in stores:
        alike[store.rule, store.array.dtype.kind == "f"].append(store)
    floats, integers = alike.pop(("sum", True), []), alike.pop(("sum", False), [])

    halves = split(_joined(integers, np.int64))
    sums = _joined(floats, np.float64, halves)
    link.all_reduce(sums, "sum")
    hand_out(floats, sums)

    keys = [
        to_keys(_joined(group, np.float64 if f else np.int64), rule) for (rule, f), group in alike.items()
    ]
    # The spare key keeps the number of collectives the same when there are no extremes.
    extremes = np.concatenate([*keys, np.zeros(1, np.int64)])
    link.all_reduce(extremes, "max")
    for ((rule, is_float), group), own in zip(alike.items(), keys, strict=True):
        hand_out(group, from_keys(extremes[: len(own)], rule, is_float))
        extremes = extremes[len(own) :]
    hand_out(integers, rejoin(sums[len(sums) - len(halves) :]))
    return found
