"""The steps of Paddle's eight functions: read this rank's input, meet the others, reduce."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError, warn
from .._base.types import INT64_MAX, INT64_MIN, Array
from .._inputs.arrays import to_numbers, to_wide
from .._launch.frameworks import is_mpi, is_torch
from .._reduce import values
from .._transport import world
from .._transport.agreement import plain_call
from .._transport.link import NO_NUMBERS, Link
from .checking import checked
from .lookup import find, hide_untouched

_SUM_OF_ONE = plain_call("fleet.sum", ())


def _link_of(util: Any) -> Link | None:
    """Give the link that `util` stands for, or None for a util of the user's own, which reduces by itself."""
    if util is None or is_mpi(util) or is_torch(util) or not hasattr(util, "all_reduce"):
        return world.link(util)
    is_paddles = (getattr(util.all_reduce, "__module__", None) or "").endswith("fleet.base.util_factory")
    return world.paddle_link(util) if is_paddles else None


def read_values(value: object, scope: object, rule: str) -> Array:
    if type(value) is float:
        return np.array(value)
    value = find(value, scope, "input")
    array = to_wide(value, "input")
    hide_untouched(value, array, rule)
    return array


def contribution(array: Array, rule: str, link: Link) -> Array:
    """A later replica adds nothing to a sum."""
    return np.zeros_like(array) if link.is_spare and rule == "sum" else array


def reduce_values(rule: str, value: object, scope: object, util: Any, name: str) -> Array:
    link = world.link() if util is None else _link_of(util)
    if link is None:
        array = read_values(value, scope, rule)
        return np.array(util.all_reduce(array.flatten(), rule)).reshape(array.shape)
    if rule == "sum" and (type(value) is float or (type(value) is int and INT64_MIN <= value <= INT64_MAX)):
        with link:  # The commonest call, with nothing to read or check.
            return values.sum_number(link, _SUM_OF_ONE, type(value)() if link.is_spare else value)
    with link:
        array = checked(link, name, read_values, value, scope, rule)
        return values.reduce(link, plain_call(name, array.shape), contribution(array, rule, link), rule)


def _read_histograms(stat_pos: object, stat_neg: object, scope: object) -> Array:
    """Give both histograms as one new float64 array of shape (2, B)."""
    rows = []
    for name, value in (("stat_pos", stat_pos), ("stat_neg", stat_neg)):
        table = to_numbers(find(value, scope, name), name)
        if (
            table.ndim not in (1, 2)
            or not table.size
            or (table.ndim == 2 and table.shape[1] == 1 < len(table))
        ):
            raise InputError(f"{name} has shape {table.shape}. It must be (buckets,) or (1, buckets).")
        if table.ndim == 2 and len(table) > 1:
            raise InputError(
                f"{name} has shape {table.shape}, and fleet.auc takes one row of buckets. For the AUC of all "
                f"its rows, pass {name}.sum(0). Paddle reads only {name}[0]."
            )
        rows.append(table[0] if table.ndim == 2 else table)
    if len(rows[0]) != len(rows[1]):
        raise InputError(
            f"stat_pos has {len(rows[0])} buckets and stat_neg has {len(rows[1])}. They must be equal."
        )
    both = np.empty((2, len(rows[0])))
    for name, counts, out in (("stat_pos", rows[0], both[0]), ("stat_neg", rows[1], both[1])):
        if not (_kernels.active.copy_counts(counts, out) or _kernels.twin.copy_counts(counts, out)):
            bucket = ((out >= 0) & (out < np.inf)).argmin()
            raise InputError(
                f"{name} holds {counts[bucket]} in bucket {bucket}. A count must be finite, and not negative."
            )
    return both


def reduce_histograms(stat_pos: object, stat_neg: object, scope: object, util: Any) -> Array:
    link = _link_of(util)
    if link is None:
        both = _read_histograms(stat_pos, stat_neg, scope)
        both = np.array([np.reshape(util.all_reduce(row, "sum"), -1) for row in both], np.float64)
    else:
        with link:
            both = checked(link, "fleet.auc", _read_histograms, stat_pos, stat_neg, scope)
            both = contribution(both, "sum", link)
            link.meet(plain_call("fleet.auc", both.shape[1:]))
            link.all_reduce(both.reshape(-1), "sum")
    return both


def _read_sums(name: str, arguments: Mapping[str, object], scope: object) -> list[float]:
    sums = []
    for argument, value in arguments.items():
        array = to_numbers(find(value, scope, argument), argument)
        if not array.size:
            raise InputError(f"{argument} is empty. Pass this rank's sum, which is 0 if it has no rows.")
        if array.size > 1:
            raise InputError(
                f"{argument} has shape {array.shape}, and {name} takes one number, this rank's own sum. To count "
                f"all its elements, pass {argument}.sum(). Paddle reads only the first."
            )
        sums.append(float(array.flat[0]))
        if not sums[-1] >= 0:
            raise InputError(f"{argument} is {sums[-1]}. It must be this rank's own sum, which is 0 or more.")
    return sums


def reduce_ratio(name: str, arguments: Mapping[str, object], scope: object, util: Any) -> float:
    link = _link_of(util)
    if link is None:
        sums = _read_sums(name, arguments, scope)
        above, below = (float(np.ravel(util.all_reduce(np.array([each]), "sum"))[0]) for each in sums)
    else:
        with link:
            above, below = checked(link, name, _read_sums, name, arguments, scope)
            above, below, _, _ = link.meet(
                plain_call(name), NO_NUMBERS if link.is_spare else (above, below, 0, 0)
            )
    if below == np.inf:
        raise InputError(f"{list(arguments)[1]} passes the range of float64, so {name} would be wrong.")
    if not below:  # Only now: a filter may turn a warning into an exception on this rank alone.
        warn(f"{name} is NaN, because {list(arguments)[1]} is 0 on every rank.")
        return float("nan")
    return above / below
