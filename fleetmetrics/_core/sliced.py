"""A metric for each key, beside the metric of all rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._inputs.arrays import whole_number
from .._storage.addition import SLICE_ROWS
from .._storage.counts import Added, Dense
from .._storage.key_table import KeyTable
from .._storage.store import DEFAULT_BYTES, Limits, Store
from .layout import Home
from .metric import built_in
from .part import Part, plan_of
from .steps import Slicing
from .wrapper import T, Wrapper, byte_limit, has_folds, holds, is_window, refuse_segments

DEFAULT_KEYS = Limits().keys
#: The limit on memory where `max_keys` is given and `max_bytes` is not.
_BYTES_WITH_MAX_KEYS = 64 * 2**30


@built_in
class Sliced(Wrapper[T]):
    """The figures of a metric or a scope for each key, as `"<key>/<figure>"`, beside those of all rows.

    Keys are 64-bit integers or strings, and may span updates, ranks and files. A row may have a list of keys, and
    then counts once in each slice.

    Args:
        metric: A metric or a scope. An empty copy of it is kept.
        by: The name of the column that holds the keys, or several names, whose keys are crossed. Without it,
            `update` takes `by=`.
        macro: Adds `macro_<figure>` for each estimate: its mean over the slices that have it, each counting equally.
        max_keys: The most keys, over all ranks. The default is 1,000,000.
        max_bytes: The most memory on one rank. The default is 8 GiB, or 64 GiB if `max_keys` is given.

    Example:
        >>> sliced = fm.Sliced(fm.Accuracy(), by="country")
        >>> sliced.update([1, 0, 1], [1, 1, 1], country=["de", "de", "us"])
        >>> sliced.compute_local(only="*/acc")
        {'de/acc': 0.5, 'us/acc': 1.0}
    """

    _is_final = True

    def __init__(
        self,
        metric: T,
        *,
        by: str | Sequence[str] | None = None,
        macro: bool = False,
        max_keys: int | None = None,
        max_bytes: int | None = None,
    ) -> None:
        keys = DEFAULT_KEYS if max_keys is None else whole_number(max_keys, "max_keys", 1)
        self._limits = Limits(
            keys, byte_limit(max_bytes, DEFAULT_BYTES if max_keys is None else _BYTES_WITH_MAX_KEYS)
        )
        if not isinstance(macro, (bool, np.bool_)):
            raise InputError(f"macro is {macro!r}. It must be True or False.")
        # It is left out when off, so that files with no such option still merge.
        options = {**({"macro": True} if macro else {}), "max_keys": keys}
        self._options.update({} if by is None else {"by": by}, **options)
        slicing, inner = Slicing(column_names(by)), self._inner_layout(metric)
        refuse_segments(inner, "Sliced")
        if holds(inner, lambda store: store.keys is not None):
            raise InputError(
                "Sliced cannot wrap Sliced. Cross the two keys, with Sliced(metric, by=('a', 'b'))."
            )
        if holds(inner, is_window):
            raise InputError("Sliced cannot wrap Windowed: write Windowed(Sliced(metric), size).")
        if holds(inner, has_folds):
            raise InputError("Sliced cannot wrap ErrorBars: write ErrorBars(Sliced(metric)).")
        if "by" in inner.signature.names:
            raise InputError(f"Sliced cannot wrap {type(metric).__name__}, whose update has its own 'by'.")
        spec = {"kind": "Sliced", "options": options, "metric": inner.spec}
        inner = inner.regrouped()
        entries = [
            entry._replace(
                steps=(slicing, *entry.steps),
                slicing=slicing,
                slice_homes=tuple(Home(1, home.prefix) for home in entry.homes),
                slices_path="",
                inner_path=entry.path,
                has_macro=bool(macro),
            )
            for entry in inner.entries
        ]
        stores = [inner.stores[0], _store_of_slices(inner.stores[0], self._limits)]
        self._wrap(
            inner._replace(stores=stores, paths=["overall", "slices"], entries=entries).as_one(
                {**spec, "by": list(slicing.by)} if slicing.by else spec,
                inner.signature.adding(slicing.by, required=False).adding(["by"], required=not slicing.by),
            )
        )

    def overall(self) -> T:
        """Give a copy of the metric of all rows."""
        first = plan_of(self).copies()[0]
        return self._unwrapped(first, [], first.origin.marks)

    def slices(self) -> dict[Any, T]:
        """Give a copy of the metric of each key. The key of a cross is a tuple."""
        store = plan_of(self).copies()[1]
        assert store.keys is not None
        each = list(store.split())
        return {
            key: self._unwrapped(each[number], []) for key, number in zip(*store.keys.in_order(), strict=True)
        }

    def _named_parts(self) -> Mapping[str, Part]:
        """So that `fleet.sum` finds "overall/total". It is a view of the live arrays."""
        return {"overall": self._unwrapped(self._stores[0], [])}

    def _constructor_options(self) -> dict[str, object]:
        return {**super()._constructor_options(), "max_bytes": self._limits.nbytes}


def column_names(by: object) -> tuple[str, ...]:
    names = () if by is None else tuple(by) if isinstance(by, (list, tuple)) else (by,)
    if by is not None and not (
        names and all(isinstance(n, str) and n for n in names) and len(set(names)) == len(names)
    ):
        raise InputError(
            f"by is {by!r}. In the constructor it names the column of keys, or several different ones."
        )
    return names


def _store_of_slices(overall: Store, limits: Limits) -> Store:
    accumulators = {name: each.empty(0) for name, each in overall.accumulators.items()}
    count = accumulators.get("count")
    if not (
        isinstance(count, Dense) and (count.shape, count.array.dtype.kind, count.rule) == ((), "i", "sum")
    ):
        accumulators[SLICE_ROWS] = Added(
            np.zeros(0), np.inf
        )  # Where they were not counted, no slice is small.
    return Store(accumulators, 1, KeyTable(), limits)
