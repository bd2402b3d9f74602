"""Gives every rank the sums of every unit, unless the ranks' sizes already show that there are too many."""

from __future__ import annotations

import numpy as np

from .._base.types import Array, Arrays
from .._storage.accumulator import Accumulator
from .._storage.by_unit import MOST_UNITS, ByUnit
from .._storage.change import NOW
from .._storage.rows import length
from .._transport.link import Link

#: A unit with rows on several ranks has a line on each, so the ranks may hold more lines than their sum will.
_SPARE = 4


def sizes_of(held: list[ByUnit]) -> Array:
    """Give two numbers for each, to be summed over the ranks: its lines, and its rows with no unit."""
    tables = [each.table() for each in held]
    sizes = [(np.inf if t is None else length(t), each.unnamed) for each, t in zip(held, tables, strict=True)]
    return np.array(sizes, np.float64).reshape(-1)


def gathered_units(held: list[ByUnit], sizes: Array, link: Link) -> dict[Accumulator, ByUnit]:
    fitting = [
        each
        for each, (lines, unnamed) in zip(held, sizes.reshape(-1, 2), strict=True)
        if lines <= _SPARE * each.most_lines and unnamed <= _SPARE * MOST_UNITS
    ]
    own: Arrays = {
        f"{index}/{name}": values.reshape(-1)
        for index, each in enumerate(fitting)
        for name, values in (each.table() or {}).items()
    }
    parcels = link.all_gather(own) if fitting else []
    totals: dict[Accumulator, ByUnit] = {each: each.empty(each.slots) for each in held}
    for each in (each for each in held if each not in fitting):
        totals[each].append(None, NOW)
    for index, each in enumerate(fitting):
        shapes = {**dict.fromkeys(each.keys, ()), **each.shapes}
        for parcel in parcels:
            totals[each].append({n: parcel[f"{index}/{n}"].reshape(-1, *s) for n, s in shapes.items()}, NOW)
    return totals
