"""The fields that keep rows. Ranks exchange them for each compute, and no rank ever holds them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.types import Array, Arrays, Spec
from .._inputs.rows import Rows
from .._storage.accumulator import Accumulator
from .._storage.change import Change
from .._storage.rows import RESERVED, KeptRows, key_columns
from .._storage.summary import RowSummary
from .fields import Field, per_row

#: Picking rows makes an index of 8 bytes a row, which for this many stays in the cache.
_BLOCK = 2**16


def _column(given: object, kind: str, rows: Rows) -> Array:
    values = np.broadcast_to(per_row(given, len(rows)), len(rows))
    if kind == "f" and values.dtype.char in "fd":
        return values
    return values.astype({"f": np.float64, "i": np.int64, "b": bool}[kind], casting="unsafe", copy=False)


def _with_weight_and_slot(columns: Arrays, weight: Array | None, slot: Array | None) -> Arrays:
    more = {"weight": weight if weight is not None and (weight != 1).any() else None, "slot": slot}
    return {**columns, **{name: values for name, values in more.items() if values is not None}}


class RowField(Field):
    def shrunk(self, held: KeptRows | RowSummary) -> Accumulator:
        return RowSummary({}, held.slots)

    def total(self, on_read: Callable[[], None], *held: Any) -> Mapping[str, Any]:
        """Before the ranks have met, as for a curve, it gives each part's rows."""
        on_read()
        if isinstance(held[0], RowSummary):
            return held[0].numbers
        return {part: rows.table() for part, rows in zip(self.parts, held, strict=True)}

    def weight_held(self, held: RowSummary) -> float:
        return np.inf if any(np.isinf(each).any() for each in held.numbers.values()) else 0.0


class RowsBy(RowField):
    """A field that keeps rows, and brings those of one key together from every update, rank and file.

    The term is a dict of the `columns`. The metric's `group_terms` gets whole groups, and `figures` sees a dict of
    the sums of what that gives.

    Args:
        key: The name of the `Key` column.
        columns: The type of each value that is kept, by name: float, int or bool.
        order: The one of those by which each group is sorted, lowest first.

    Example:
        >>> class Users(fm.RowMetric):
        ...     def __init__(self):
        ...         kept = fm.RowsBy("user", {"spent": float})
        ...         super().__init__(columns={"value": fm.Real(), "user": fm.Key()}, fields={"rows": kept})
        ...
        ...     def terms(self, rows):
        ...         return {"rows": {"spent": rows["value"]}}
        ...
        ...     def group_terms(self, groups):
        ...         return {"big": groups.sum(groups["spent"]) > 10, "users": 1}
        ...
        ...     def figures(self, totals):
        ...         return {"big_share": totals["rows"]["big"] / totals["rows"]["users"]}
        >>> Users()([6, 3, 7], user=["ann", "bo", "ann"])["big_share"]
        0.5
    """

    parts = ("all",)

    def __init__(self, key: str, columns: Mapping[str, Any], *, order: str | None = None) -> None:
        self.key, self.order = key, order
        self.kinds = {name: np.dtype(kind).kind for name, kind in columns.items()}
        if (
            not self.kinds
            or not set(self.kinds.values()) <= set("fib")
            or not self.kinds.keys().isdisjoint(RESERVED)
        ):
            raise InputError(
                f"columns is {columns!r}. It must give float, int or bool for names other than {RESERVED}."
            )
        if order is not None and order not in self.kinds:
            raise InputError(f"order is {order!r}. It must be one of the columns.")

    def accumulator(self) -> Accumulator:
        return KeptRows(self.kinds, has_keys=True)

    def spec(self) -> Spec:
        return {"kind": "RowsBy", "key": self.key, "columns": [list(each) for each in self.kinds.items()]}

    def checked(self, given: object, rows: Rows) -> Arrays:
        if not isinstance(given, Mapping) or given.keys() != self.kinds.keys():
            raise InputError(f"its term must be a dict of {', '.join(self.kinds)}.")
        columns = {name: _column(given[name], kind, rows).copy() for name, kind in self.kinds.items()}
        return {**columns, **key_columns(rows.keys(self.key))}

    def feed(
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        chunk = _with_weight_and_slot(terms, None if weight is None else weight.copy(), slot)
        held[0].append([chunk], change)


class RankedRows(RowField):
    """A field that keeps every row's score, for the exact AUC.

    The term is a pair of the scores and of bools that mark the positives. `figures` sees a dict of "auc" and
    "weight".

    Example:
        >>> class Gini(fm.RowMetric):
        ...     def __init__(self):
        ...         columns = {"pred": fm.Score(), "label": fm.Binary()}
        ...         super().__init__(columns=columns, fields={"rows": fm.RankedRows()})
        ...
        ...     def terms(self, rows):
        ...         return {"rows": (rows["pred"], rows["label"])}
        ...
        ...     def figures(self, totals):
        ...         return {"gini": 2 * totals["rows"]["auc"] - 1}
        >>> Gini()([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])["gini"]
        0.5
    """

    parts = ("pos", "neg")

    def accumulator(self) -> Accumulator:
        return KeptRows({"score": "f"}, has_keys=False)

    def spec(self) -> Spec:
        return {"kind": "RankedRows"}

    def checked(self, given: Any, rows: Rows) -> Arrays:
        score, positive = given
        return {"score": _column(score, "f", rows), "positive": _column(positive, "b", rows)}

    def feed(
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        columns = _with_weight_and_slot({"score": terms["score"]}, weight, slot)
        blocks = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
        for side, wanted in zip(held, (terms["positive"], ~terms["positive"]), strict=True):
            chunks = [
                {name: values[block].compress(wanted[block]) for name, values in columns.items()}
                for block in blocks
            ]
            side.append(chunks, change)
