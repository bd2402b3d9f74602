"""NDCG and the other figures of ranked lists, which come as rows with a group or as whole lists."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._engine.declared import Declared
from .._engine.fields import Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_fields import RowsBy
from .._engine.row_metric import RowMetric
from .._engine.signature import Signature
from .._errors import InputError
from .._inputs.arrays import packed, whole_number
from .._inputs.batch import Batch
from .._inputs.columns import Binary, Key, Score
from .._inputs.list_columns import Bounded, Listed
from .._inputs.rows import Rows, weights_of
from .._inputs.shapes import Shape, mismatch
from .._state.delta import Delta
from .._types import Array
from .options import one_or_more

if TYPE_CHECKING:
    from .._reduce.groups import Groups

#: The greatest grade whose gains can still be added up.
_MOST = {"linear": 1e250, "exponential": 800.0}
#: What `rank_lists` gives of each list, first once and then for each k.
_OF_A_LIST, _AT_K = ("weight", "mrr", "map", "right", "wrong"), ("ndcg", "precision", "recall", "hit")
_COUNTS = ("groups", "groups_skipped")


@built_in
class Ranking(RowMetric):
    """NDCG, precision, recall and hit rate at each `k`, MRR and MAP, averaged over groups such as queries.

    Tied scores give the mean over their orders. A group weighs the mean of its rows' weights.
    """

    _is_final = True

    def __init__(
        self, *, k: int | Iterable[int] = 10, gain: str = "linear", nan_policy: str = "raise"
    ) -> None:
        ks = sorted({whole_number(each, "k", 1) for each in one_or_more(k, "k")})
        if not isinstance(gain, str) or gain not in _MOST:
            raise InputError(f"gain is {gain!r}. It must be 'linear' or 'exponential'.")
        self._ks, self._gain = np.array(ks, np.int64), gain
        self._sums = (*_OF_A_LIST, *(f"{name}_{each}" for each in ks for name in _AT_K))
        grade = Bounded(_MOST[gain], f"a grade, from 0 to {_MOST[gain]:g}. Give padding a weight of 0")
        super().__init__(
            columns={"pred": Score(), "label": grade, "group": Key()},
            fields={
                "rows": RowsBy("group", {"score": float, "grade": float}),
                "list_sums": Sum(len(self._sums)),
                "list_counts": Sum(len(_COUNTS), dtype="int64", weighted=False),
            },
            nan_policy=nan_policy,
            options={"k": ks, "gain": gain},
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None, *, group: Any = None) -> None:
        """Add any real scores and their grades: with a `group` for each, or both of shape (n, L), a list a row."""
        super().update(pred, label, weight, group=group)

    def _ranked(self, score: Array, grade: Array, starts: Array) -> Array:
        """Give a row of sums for each list."""
        gain = packed(grade, np.float64)
        if self._gain == "exponential":
            gain = np.exp2(gain) - 1
            gain[grade < 1] = np.expm1(grade[grade < 1] * math.log(2))  # A tiny grade must stay above 0.
        out = np.empty((len(starts), len(self._sums)))
        _kernels.active.rank_lists(packed(score, score.dtype), gain, packed(starts, np.int64), self._ks, out)
        return out

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        return {"rows": {"score": rows["pred"], "grade": rows["label"]}}

    def group_terms(self, groups: Groups) -> Mapping[str, Any]:
        sums = self._ranked(groups["score"], groups["grade"], groups.starts)
        counts = {"groups": sums[:, 0] > 0, "groups_skipped": sums[:, 0] == 0}
        if groups.weight is not None:
            sums *= (groups.sum(groups.weight) / groups.lengths)[:, None]
        return {**counts, **dict(zip(self._sums, sums.T, strict=True))}

    def _list_terms(self, rows: Rows) -> Mapping[str, Any]:
        score, grade, present = rows["pred"], rows["label"], rows["present"]
        if present.all():
            sums = self._ranked(
                score.reshape(-1), grade.reshape(-1), np.arange(0, score.size, score.shape[1])
            )
        else:
            lengths = present.sum(axis=1)
            sums = self._ranked(score[present], grade[present], np.cumsum(lengths) - lengths)
        return {"list_sums": sums, "list_counts": np.stack([sums[:, 0] > 0, sums[:, 0] == 0], axis=1)}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        @cache
        def total() -> dict[str, Array]:
            lists = np.concatenate([totals["list_sums"], totals["list_counts"]], axis=1).T
            return {n: totals["rows"][n] + own for n, own in zip((*self._sums, *_COUNTS), lists, strict=True)}

        means = (*self._sums[len(_OF_A_LIST) :], "mrr", "map")
        return {
            **{name: lambda name=name: total()[name] / total()["weight"] for name in means},
            "pair_ratio": lambda: total()["right"] / total()["wrong"],
            **{name: lambda name=name: total()[name].astype(np.int64) for name in _COUNTS},
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        has_no_groups = totals["rows"]["groups"] + totals["list_counts"][:, 0] == 0
        return {
            "no grade is above 0": has_no_groups,
            "no group has two different grades": figure == "pair_ratio",
        }

    def _declared(self) -> Declared:
        layout = self._declared_layout
        columns = {"pred": layout.columns["pred"], "label": layout.columns["label"], "present": Binary()}
        as_rows = layout._replace(fields={"rows": layout.fields["rows"]})
        as_lists = layout._replace(
            columns={name: Listed(column) for name, column in columns.items()},
            fields={name: field for name, field in layout.fields.items() if name != "rows"},
        )
        either = _EitherForm(self, layout, None, self._own_spec, self.terms)
        either.rows = Declared(self, as_rows, None, self._own_spec, self.terms)
        either.lists = Declared(self, as_lists, None, self._own_spec, self._list_terms)
        return either


class _EitherForm(Declared):
    """Reads a batch as rows if it has groups, and otherwise as lists. Each form has fields of its own."""

    rows: Declared
    lists: Declared

    def signature(self) -> Signature:
        return super().signature()._replace(required=frozenset(["pred", "label"]))

    def row_shape(self, batch: Batch) -> Shape:
        return (self.lists if batch.given.get("group") is None else self.rows).row_shape(batch)

    def read(self, batch: Batch) -> Delta:
        if batch.given.get("group") is None:
            return self.lists.read(_as_lists(batch))
        return self.rows.read(batch)


def _as_lists(batch: Batch) -> Batch:
    """Add the column that marks the items that are not padding, and give each list one weight."""
    given = [batch.with_gaps("pred"), batch.with_gaps("label")]
    pred, label = (each.with_nans() for each in given)
    if pred.shape != label.shape:
        raise mismatch("pred", pred.shape, "label", label.shape)
    if label.shape != (0,) and (label.ndim < 2 or label.shape[-1] < 2):
        raise InputError(
            f"pred has shape {pred.shape}, and there is no group. Pass group=, with each row's query or user, or "
            "whole lists of shape (n, L)."
        )
    weight = None if batch.given.get("weight") is None else batch.numbers("weight")
    masks = [each.masked for each in given if each.masked is not None]
    if masks or batch.gaps("weight"):
        flat = weights_of(batch, "pred", label.shape)
        weight = np.ones(label.shape) if flat is None else flat.reshape(label.shape)
        weight = np.where(np.any(masks, axis=0), 0, weight)
    if weight is None or weight.shape != label.shape or not label.size:
        return batch.replacing({"pred": pred, "label": label, "present": np.ones(label.shape, bool)})
    present = weight != 0
    with np.errstate(all="ignore"):
        mean = weight.sum(axis=-1, dtype=np.float64) / np.maximum(present.sum(axis=-1), 1)
    least = weight.min(axis=-1)
    return batch.replacing(
        {
            "pred": np.where(present, pred, pred.dtype.type(0)),
            "label": np.where(present, label, label.dtype.type(0)),
            "present": present,
            "weight": np.where(least < 0, least, mean),
        }
    )
