"""NDCG and the other figures of ranked lists, which come as rows with a group or as whole lists."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError
from .._base.types import Array
from .._core.declaration import Declaration
from .._core.fields import Sum
from .._core.metric import built_in, describes_update
from .._core.row_fields import RowsBy
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.arrays import packed, whole_number
from .._inputs.batch import Batch
from .._inputs.columns import Binary, Column, Key, Score
from .._inputs.list_columns import Bounded, Listed
from .._inputs.misreading import refuse_other_names
from .._inputs.rows import Rows, weights_of
from .._inputs.shapes import Shape, mismatch, trimmed
from .._inputs.types import ColumnLike
from .options import one_or_more
from .types import SlotFigures, Terms

if TYPE_CHECKING:
    from .._reduce.groups import Groups

#: The greatest grade whose gains can still be added up.
_MOST = {"linear": 1e250, "exponential": 800.0}
#: What `rank_lists` gives of each list, first once and then for each k.
_OF_A_LIST, _AT_K = ("weight", "mrr", "map", "right", "wrong"), ("ndcg", "precision", "recall", "hit")
_COUNTS = ("groups", "groups_skipped")


class ListScorer:
    """Gives each ranked list a row of the sums that the figures are made of."""

    def __init__(self, k: int | Iterable[int], gain: str, min_grade: float | None) -> None:
        ks = sorted({whole_number(each, "k", 1) for each in one_or_more(k, "k")})
        if not isinstance(gain, str) or gain not in _MOST:
            raise InputError(f"gain is {gain!r}. It must be 'linear' or 'exponential'.")
        if min_grade is not None and not (isinstance(min_grade, numbers.Real) and 0 < min_grade < math.inf):
            raise InputError(f"min_grade is {min_grade!r}. It must be a number above 0, such as 2.")
        self._ks, self._gain, self._min_grade = np.array(ks, np.int64), gain, min_grade
        self.names = (*_OF_A_LIST, *(f"{name}_{each}" for each in ks for name in _AT_K))
        self.means = (*self.names[len(_OF_A_LIST) :], "mrr", "map")
        # `min_grade` is left out unless it is used, so that files without it still add up.
        self.options: dict[str, object] = {"k": ks, "gain": gain}
        self.options.update({} if min_grade is None else {"min_grade": float(min_grade)})

    def _places(self, *starts: str) -> list[int]:
        return [place for place, name in enumerate(self.names) if name.startswith(starts)]

    def _gains(self, grade: Array) -> Array:
        gain = packed(grade, np.float64)
        if gain.size and gain.min() < 0:
            gain = np.maximum(gain, 0)
        if self._gain == "exponential":  # A tiny grade must stay above 0.
            gain = np.where(gain < 1, np.expm1(gain * math.log(2)), np.exp2(gain) - 1)
        return gain

    def _is_relevant(self, grade: Array) -> Array:
        return grade > 0 if self._min_grade is None else grade >= self._min_grade

    def _ranked(self, score: Array, gain: Array, starts: Array) -> Array:
        out = np.empty((len(starts), len(self.names)))
        _kernels.active.rank_lists(packed(score, score.dtype), gain, packed(starts, np.int64), self._ks, out)
        return out

    def _all_sums(self, score: Array, grade: Array, starts: Array) -> Array:
        sums = self._ranked(score, self._gains(grade), starts)
        if self._min_grade is not None:  # As in trec_eval, it leaves NDCG's gains alone.
            places = self._places("weight", "mrr", "map", "precision", "recall", "hit")
            sums[:, places] = self._ranked(score, self._is_relevant(grade).astype(float), starts)[:, places]
        return sums

    def of_lists(self, score: Array, grade: Array, starts: Array) -> Array:
        """The lists begin at `starts`. One with no relevant item has only zeros."""
        sums = self._all_sums(score, grade, starts)
        return sums if self._min_grade is None else sums * sums[:, :1]

    def _best(self, query: Array, grade: Array, count: int) -> tuple[Array, Array]:
        """Give each query's number of relevant items, and its greatest possible DCG at each k."""
        order = np.lexsort((-grade, query))
        query, grade = query[order], grade[order]
        place = np.arange(len(query)) - np.searchsorted(query, query)
        worth = self._gains(grade) / np.log2(place + 2)
        dcg = [np.bincount(query, worth * (place < k), count) for k in self._ks]
        return np.bincount(query, self._is_relevant(grade), count)[:, None], np.column_stack(dcg)

    def of_run(
        self, query: Array, score: Array, grade: Array, judged_query: Array, judged_grade: Array, count: int
    ) -> Array:
        """Score the results of queries 0 to `count` - 1. What they did not retrieve stays in the denominators."""
        if len(judged_grade) and judged_grade.max() > _MOST[self._gain]:
            raise InputError(f"A grade is {judged_grade.max():g}, and may be at most {_MOST[self._gain]:g}.")
        sums, order = np.zeros((count, len(self.names))), np.argsort(query, kind="stable")
        if len(query):
            answered, starts = np.unique(query[order], return_index=True)
            sums[answered] = self._all_sums(score[order], grade[order], starts)
        found, wanted = self._best(query, grade, count), self._best(judged_query, judged_grade, count)
        for names, part, whole in zip((("map", "recall"), ("ndcg",)), found, wanted, strict=True):
            sums[:, self._places(*names)] *= part / np.where(whole > 0, whole, 1)
        sums[:, :1] = 1
        return np.where(wanted[0] > 0, sums, 0)


@built_in
class Ranking(RowMetric):
    """NDCG, precision, recall and hit rate at each `k`, MRR and MAP, averaged over groups such as queries.

    Tied scores give the mean over their orders, so the order of arrival never matters. A group weighs the mean of
    its rows' weights, and one with no relevant item is skipped. Recall, MAP and NDCG know only the items that you
    give.

    Args:
        k: The cut-off, or several.
        gain: NDCG's gain: "linear" for the grade, or "exponential" for 2^grade - 1. A grade below 0 counts as 0.
        min_grade: The least grade that is relevant, as with trec_eval's `-l`. By default, any above 0. It leaves
            NDCG's gains alone. In whole lists a grade below 0 often marks padding, so there it is refused without
            this.
        nan_policy: "raise", or "omit" to skip and count the rows, or the whole lists, that have a NaN.

    Figures:
        ndcg_<k>: The sum of gain / log2(place + 1) over the first k places, over that of the best order.
        precision_<k>: The relevant items in the first k places, over k, even in a shorter list.
        recall_<k>: Those items, over all the relevant ones.
        hit_<k>: Whether the first k places hold a relevant item.
        mrr: 1 / the place of the first relevant item, in the whole list.
        map: The mean precision at the relevant items, in the whole list.
        pair_ratio: Of each group's pairs with different grades, those in the right order over those in the wrong
            one. A tie is half of each. It is infinite if none is wrong.
        groups, groups_skipped: The numbers of groups with a relevant item, and with none.
        count: The number of rows that are not padding, or of whole lists.

    Example:
        >>> fm.Ranking(min_grade=2)([0.9, 0.5, 0.1], [1, 2, -2], group=["a", "a", "a"])["mrr"]
        0.5
    """

    _is_final = True

    def __init__(
        self,
        *,
        k: int | Iterable[int] = 10,
        gain: str = "linear",
        min_grade: float | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._scorer = ListScorer(k, gain, min_grade)
        self._sums = self._scorer.names
        grade = Bounded(_MOST[gain], f"a grade, at most {_MOST[gain]:g}", least=-_MOST["linear"])
        super().__init__(
            columns={"pred": Score(), "label": grade, "group": Key()},
            fields={
                "rows": RowsBy("group", {"score": float, "grade": float}),
                "list_sums": Sum(len(self._sums)),
                "list_counts": Sum(len(_COUNTS), dtype="int64", weighted=False),
            },
            nan_policy=nan_policy,
            options=self._scorer.options,
        )
        if min_grade is None:  # Lists are often padded with a grade of -1.
            cure = "Give padding a weight of 0. If the grade is a real one, build the metric with min_grade=1"
            grade = Bounded(_MOST[gain], f"a grade, from 0 to {_MOST[gain]:g}. {cure}")
        self._declaration = _EitherForm(self._declaration, grade)

    @describes_update
    def update(
        self,
        pred: ColumnLike,
        label: ColumnLike,
        weight: ColumnLike | None = None,
        *,
        group: ColumnLike | None = None,
    ) -> None:
        """Add items with a `group` for each, which are kept. Or add whole lists, which are scored at once and not
        kept.

        Args:
            pred: Any real scores. Without `group`, of shape (n, L), with a list in each row.
            label: Their grades, of the same shape.
            weight: One number, a number for each item, or a mask. Give a list's padding a weight of 0.
            group: Each item's query or user. A group may span updates, ranks and files.

        Example:
            >>> metric = fm.Ranking(k=1)
            >>> metric.update([[0.9, 0.2, 0], [0.3, 0.6, 0.1]], [[2, 0, 0], [1, 0, 0]], [[1, 1, 0], [1, 1, 1]])
            >>> metric.compute_local(only=["hit_1", "mrr"])
            {'hit_1': 0.5, 'mrr': 0.75}
        """

    def terms(self, rows: Rows) -> Terms:
        return {"rows": {"score": rows["pred"], "grade": rows["label"]}}

    def group_terms(self, groups: Groups) -> Mapping[str, Array | float]:
        sums = self._scorer.of_lists(groups["score"], groups["grade"], groups.starts)
        counts = {"groups": sums[:, 0] > 0, "groups_skipped": sums[:, 0] == 0}
        if groups.weight is not None:
            sums *= (groups.sum(groups.weight) / groups.lengths)[:, None]
        return {**counts, **dict(zip(self._sums, sums.T, strict=True))}

    def _list_terms(self, rows: Rows) -> Terms:
        score, grade, present = rows["pred"], rows["label"], rows["present"]
        if present.all():
            sums = self._scorer.of_lists(
                score.reshape(-1), grade.reshape(-1), np.arange(0, score.size, score.shape[1])
            )
        else:
            lengths = present.sum(axis=1)
            sums = self._scorer.of_lists(score[present], grade[present], np.cumsum(lengths) - lengths)
        return {"list_sums": sums, "list_counts": np.stack([sums[:, 0] > 0, sums[:, 0] == 0], axis=1)}

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        @cache
        def total() -> dict[str, Array]:
            lists = np.concatenate([totals["list_sums"], totals["list_counts"]], axis=1).T
            return {n: totals["rows"][n] + own for n, own in zip((*self._sums, *_COUNTS), lists, strict=True)}

        return {
            **{name: lambda name=name: total()[name] / total()["weight"] for name in self._scorer.means},
            "pair_ratio": lambda: total()["right"] / total()["wrong"],
            **{name: lambda name=name: total()[name].astype(np.int64) for name in _COUNTS},
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Reasons:
        has_no_groups = totals["rows"]["groups"] + totals["list_counts"][:, 0] == 0
        return {
            "no item is relevant"
            if "min_grade" in self._scorer.options
            else "no grade is above 0": has_no_groups,
            "no group has two different grades": figure == "pair_ratio",
        }


class _EitherForm(Declaration):
    """Reads a batch as rows if it has groups, and otherwise as lists. Each form has fields of its own."""

    def __init__(self, whole: Declaration, grade_in_lists: Column) -> None:
        super().__init__(whole.columns, whole.fields, whole.counts)
        self.signature = self.signature._replace(required=frozenset(["pred", "label"]))
        columns = {"pred": whole.columns["pred"], "label": grade_in_lists, "present": Binary()}
        fields = {name: field for name, field in whole.fields.items() if name != "rows"}
        self._rows = Declaration(whole.columns, {"rows": whole.fields["rows"]}, whole.counts)
        self._lists = Declaration(
            {n: Listed(each) for n, each in columns.items()}, fields, whole.counts, None, "_list_terms"
        )

    def form_of(self, batch: Batch) -> tuple[Declaration, Batch]:
        return (self._lists, _as_lists(batch)) if batch.given.get("group") is None else (self._rows, batch)

    def shape_of(self, batch: Batch) -> Shape:
        return (self._lists if batch.given.get("group") is None else self._rows).shape_of(batch)


def _without_last_ones(values: Array) -> Array:
    """A scoring head gives (n, L, 1)."""
    return values.reshape(trimmed(values.shape)) if values.ndim > 2 else values


def _as_lists(batch: Batch) -> Batch:
    """Add the column that marks the items that are not padding, and give each list one weight."""
    given = [batch.with_gaps("pred"), batch.with_gaps("label")]
    pred, label = (_without_last_ones(each.with_nans()) for each in given)
    if pred.shape != label.shape:
        raise mismatch("pred", pred.shape, "label", label.shape)
    if label.shape != (0,) and (label.ndim < 2 or label.shape[-1] < 2):
        raise InputError(
            f"pred has shape {pred.shape}, and there is no group. Pass group=, with each row's query or user, or "
            "whole lists of shape (n, L)."
        )
    refuse_other_names(batch, "pred", "label", are_places=True)
    weight = None if batch.given.get("weight") is None else _without_last_ones(batch.numbers("weight"))
    masks = [each.masked.reshape(label.shape) for each in given if each.masked is not None]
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
