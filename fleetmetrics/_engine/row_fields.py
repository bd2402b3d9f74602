"""The fields that keep rows. Ranks exchange them for each compute, and no rank ever holds them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._inputs.rows import Rows
from .._state.change import Change
from .._state.rows import RESERVED, RowStore, key_columns
from .._state.store import Branch, Store
from .._state.summaries import GroupedRequest, RankedRequest, Summary
from .._types import Array, Arrays, Spec
from .definition import unwanted
from .fields import Field, per_row

#: Picking rows makes an index of 8 bytes a row, which for this many stays in the cache.
_BLOCK = 2**16


def _column(given: Any, kind: str, rows: Rows) -> Array:
    values = np.broadcast_to(per_row(given, len(rows)), len(rows))
    if kind == "f" and values.dtype.char in "fd":
        return values
    return values.astype({"f": np.float64, "i": np.int64, "b": bool}[kind], casting="unsafe", copy=False)


def _with_weight_and_slot(columns: Arrays, weight: Array | None, slot: Array | None) -> Arrays:
    more = {"weight": weight if weight is not None and (weight != 1).any() else None, "slot": slot}
    return {**columns, **{name: values for name, values in more.items() if values is not None}}


class _KeptRows(Field):
    def _request(self, store: Branch, group_terms: Callable[[Any], Mapping[str, Any]]) -> Branch:
        raise NotImplementedError

    def for_figures(
        self, store: Any, is_read: bool, group_terms: Callable[[Any], Mapping[str, Any]]
    ) -> Store:
        if isinstance(store, Summary):
            return store
        request = self._request(store, group_terms) if is_read else unwanted(store)
        request.slots = store.slots
        return request

    def total(self, store: Branch, on_read: Callable[[], None]) -> Arrays:
        on_read()
        return {name: child.array for name, child in store.children.items()}

    def weight_held(self, store: Branch) -> float:
        return np.inf if any(np.isinf(child.array).any() for child in store.children.values()) else 0.0


class RowsBy(_KeptRows):
    """Rows that are brought together by the column `key`, from every update, rank and file.

    `columns` gives the type of each value that is kept: float, int or bool. The term is a dict of those. The
    metric's `group_terms` gets whole groups, each sorted by the column `order`, and `figures` sees their sums.
    """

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

    def store(self) -> Store:
        return Branch({"all": RowStore(self.kinds, has_keys=True)})

    def spec(self) -> Spec:
        return {"kind": "RowsBy", "key": self.key, "columns": [list(each) for each in self.kinds.items()]}

    def checked(self, given: Any, rows: Rows) -> Arrays:
        if not isinstance(given, Mapping) or given.keys() != self.kinds.keys():
            raise InputError(f"its term must be a dict of {', '.join(self.kinds)}.")
        columns = {name: _column(given[name], kind, rows).copy() for name, kind in self.kinds.items()}
        return {**columns, **key_columns(rows.keys(self.key))}

    def feed(
        self, store: Any, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change
    ) -> None:
        chunk = _with_weight_and_slot(terms, None if weight is None else weight.copy(), slot)
        store.children["all"].append([chunk], change)

    def _request(self, store: Branch, group_terms: Callable[[Any], Mapping[str, Any]]) -> Branch:
        request = GroupedRequest(store.children)
        request.group_terms, request.order = group_terms, self.order
        return request


class RankedRows(_KeptRows):
    """Every row's score, for the exact AUC. The term is a pair of scores and bools that mark the positives.

    `figures` sees a dict of "auc" and "weight". Each class has a table of its own, so no label is stored.
    """

    def store(self) -> Store:
        return Branch({side: RowStore({"score": "f"}, has_keys=False) for side in ("pos", "neg")})

    def spec(self) -> Spec:
        return {"kind": "RankedRows"}

    def checked(self, given: Any, rows: Rows) -> Arrays:
        score, positive = given
        return {"score": _column(score, "f", rows), "positive": _column(positive, "b", rows)}

    def feed(
        self, store: Any, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change
    ) -> None:
        columns = _with_weight_and_slot({"score": terms["score"]}, weight, slot)
        blocks = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
        for side, wanted in (("pos", terms["positive"]), ("neg", ~terms["positive"])):
            chunks = [
                {name: values[block].compress(wanted[block]) for name, values in columns.items()}
                for block in blocks
            ]
            store.children[side].append(chunks, change)

    def _request(self, store: Branch, group_terms: Callable[[Any], Mapping[str, Any]]) -> Branch:
        return RankedRequest(store.children)
