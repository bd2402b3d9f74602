"""The chance that one of k samples answers a question."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.types import Array
from .._core.metric import built_in, describes_update
from .._core.row_fields import RowsBy
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.arrays import whole_number
from .._inputs.columns import Binary, Key
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .options import one_or_more
from .types import SlotFigures, Terms

if TYPE_CHECKING:
    from .._reduce.groups import Groups


@built_in
class PassAtK(RowMetric):
    """The chance that at least one of k samples of a question is right, averaged over the questions.

    A question with n samples, of which c are right, scores 1 - C(n - c, k) / C(n, k), which is unbiased for any
    n from k up. Its samples may come in any updates, on any ranks. With weights, a question weighs the mean of its
    samples' weights, and a sample of weight 0 is padding. Every sample is kept.

    Args:
        k: How many samples may be tried: a number, or several.
        nan_policy: "raise", or "omit" to skip samples with a NaN and count them in the figure `omitted`.

    Figures:
        pass_<k>: The mean score of the questions. It is NaN if any question has fewer than k samples, since
            leaving that one out would bias it.
        groups, count: The number of questions, and of samples.

    Example:
        >>> import fleetmetrics as fm
        >>> metric = fm.PassAtK(k=(1, 2))
        >>> metric.update([1, 0, 0, 0, 0, 0], group=["a", "a", "a", "a", "b", "b"])
        >>> metric.compute_local()
        {'pass_1': 0.125, 'pass_2': 0.25, 'groups': 2, 'count': 6}
    """

    _is_final = True

    def __init__(self, *, k: int | Iterable[int] = 1, nan_policy: str = "raise") -> None:
        self._ks = sorted({whole_number(each, "k", 1) for each in one_or_more(k, "k")})
        super().__init__(
            columns={"value": Binary(), "group": Key()},
            fields={"rows": RowsBy("group", {"passed": bool})},
            nan_policy=nan_policy,
            options={"k": self._ks},
        )

    @describes_update
    def update(self, value: ColumnLike, weight: ColumnLike | None = None, *, group: ColumnLike) -> None:
        """Add samples.

        Args:
            value: 1 for each sample that is right, and 0 for each that is not.
            weight: One number, a number for each sample, or a mask.
            group: Each sample's question, as an integer or a string. For values of shape (questions, samples),
                one for each question is enough.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.PassAtK(k=2)
            >>> metric.update([[1, 0], [0, 0]], group=[7, 8])
            >>> metric.compute_local()["pass_2"]
            0.5
        """

    def terms(self, rows: Rows) -> Terms:
        return {"rows": {"passed": rows["value"]}}

    def group_terms(self, groups: Groups) -> Mapping[str, Array | float]:
        samples = groups.lengths
        wrong = samples - groups.sum(groups["passed"])
        weight = 1 if groups.weight is None else groups.sum(groups.weight) / samples
        terms: dict[str, Array | float] = {"groups": 1, "weight": weight}
        all_wrong, drawn, most = np.ones(len(groups)), 0, int(samples.max())
        for k in self._ks:
            # The binomials would overflow, so the samples are drawn one at a time.
            for earlier in range(drawn, min(k, most)):
                all_wrong *= np.maximum(wrong - earlier, 0) / np.maximum(samples - earlier, 1)
            drawn = k
            terms.update({f"pass_{k}": weight * (1 - all_wrong), f"short_{k}": samples < k})
        return terms

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        def pass_at(k: int) -> Array:
            sums = totals["rows"]
            return np.where(sums[f"short_{k}"] > 0, np.nan, sums[f"pass_{k}"] / sums["weight"])

        return {
            **{f"pass_{k}": partial(pass_at, k) for k in self._ks},
            "groups": lambda: totals["rows"]["groups"].astype(np.int64),
        }

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        return {f"a question has fewer than {figure.removeprefix('pass_')} samples": True}
