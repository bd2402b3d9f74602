"""Reduces any number of whole arrays in two collectives: one for the sums, and one for any extremes."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from .._base.types import Array
from .._storage.accumulator import Accumulator
from .._storage.counts import Dense
from .._storage.recycling import recycled
from .._transport.link import Link
from .values import from_keys, rejoin, split, to_keys

_ARRAY, _NBYTES = attrgetter("array"), attrgetter("nbytes")


def _joined(arrays: list[Array], dtype: type) -> Array:
    """It is quicker than numpy's concatenate, which spends most of its time on each array's dtype and shape."""
    return np.frombuffer(bytearray().join(arrays), dtype)  # type: ignore[arg-type]


def reduce_dense(
    held: list[Dense], riders: Array, link: Link
) -> tuple[dict[Accumulator, Accumulator], Array]:
    """Give the global form of each, and the sums of some further floats, which cost no collective of their own."""
    alike: dict[tuple[str, str], list[Dense]] = {("sum", "f"): [], ("sum", "i"): []}
    for each in held:
        alike.setdefault((each.rule, each.array.dtype.kind), []).append(each)
    arrays = {kind: list(map(np.ascontiguousarray, map(_ARRAY, group))) for kind, group in alike.items()}

    halves = split(_joined(arrays.pop(("sum", "i")), np.int64))
    summed = [*arrays.pop(("sum", "f")), halves, riders]
    sums = np.concatenate(summed, axis=None, out=recycled(sum(map(_NBYTES, summed))).view(np.float64))
    link.all_reduce(sums, "sum")
    end = len(sums) - len(riders)
    totals = {("sum", "f"): sums}

    if arrays:
        keys = {
            (rule, kind): to_keys(_joined(group, np.float64 if kind == "f" else np.int64), rule)
            for (rule, kind), group in arrays.items()
        }
        extremes = _joined(list(keys.values()), np.int64)
        link.all_reduce(extremes, "max")
        for (rule, kind), own in keys.items():
            totals[rule, kind], extremes = (
                from_keys(extremes[: len(own)], rule, kind == "f"),
                extremes[len(own) :],
            )
    totals["sum", "i"] = rejoin(sums[end - len(halves) : end])

    found: dict[Accumulator, Accumulator] = {}
    for kind_of_group, flat in totals.items():
        offset = 0
        for each in alike[kind_of_group]:
            array = np.ndarray(each.array.shape, flat.dtype, flat, offset)
            found[each] = total = object.__new__(Dense)  # A copy, with no call of Python for each field.
            vars(total).update(vars(each), array=array)
            offset += array.nbytes
    return found, sums[end:]
