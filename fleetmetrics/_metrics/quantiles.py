"""Quantiles, from a histogram whose buckets are each a fixed share of their values wide."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._core.fields import Counts, Max, Min, Sum
from .._core.metric import built_in, describes_update
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.columns import Real
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .._kernels.grids import value_bucket, value_bucket_count, value_of_bucket
from .options import one_or_more, share
from .overflow import refuse_overflowed_sum
from .types import SlotFigures, Terms

_SUM_ROUNDING = 1e-10


def _name(q: float) -> str:
    """0.999 is p99_9. The point is moved in the text, since 100 * q would round."""
    whole, fraction = np.format_float_positional(q, min_digits=2).split(".")
    return f"p{int(whole + fraction[:2])}_{fraction[2:]}".rstrip("_")


@built_in
class Quantiles(RowMetric):
    """Quantiles of any values, such as latencies, in bounded memory.

    Each is within `relative_error` of numpy's "inverted_cdf" quantile, for values of any sign and size, however the
    rows are split. Only the buckets that values touch are kept.

    Args:
        q: The quantiles to give, from 0 to 1: a number, or several.
        relative_error: At the default, all the buckets together take 4.3 MB. Halving it doubles that.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        p50, p90, p99: The least value that this share of the weight does not pass. `q=0.999` is named `p99_9`.
        min, max, mean: These are exact.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> figures = fm.Quantiles(q=(0.5, 0.999))(list(range(1, 101)))
        >>> round(figures["p50"]), round(figures["p99_9"])
        (50, 100)
    """

    def __init__(
        self,
        *,
        q: float | Iterable[float] = (0.5, 0.9, 0.99),
        relative_error: float = 0.005,
        nan_policy: str = "raise",
    ) -> None:
        self._q = sorted({share(each, "q") for each in one_or_more(q, "q")})
        if not isinstance(relative_error, numbers.Real) or not 1e-6 <= relative_error < 1:
            raise InputError(
                f"relative_error is {relative_error!r}. It must be a number from 1e-6 to below 1."
            )
        #: An octave has 2**bits buckets, whose middles are within 2**-(bits + 1) of all their values.
        self._bits: int = max(-math.frexp(relative_error)[1], 0)
        super().__init__(
            columns={"value": Real(finite=False)},
            fields={
                "buckets": Counts(value_bucket_count(self._bits), dense=False),
                "sum": Sum(may_be_infinite=True),
                "min": Min(),
                "max": Max(),
            },
            nan_policy=nan_policy,
            options={"q": self._q, "relative_error": float(relative_error)},
            kernel=("tally_quantiles", self._bits),
        )

    @describes_update
    def update(self, value: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            value: A number, or numbers in any shape. Each element is a row.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Quantiles()
            >>> metric.update([10, 20], weight=[1, 3])
            >>> metric.compute_local()["p50"]
            20.0
        """

    def terms(self, rows: Rows) -> Terms:
        value = rows["value"]
        return {"sum": value, "min": value, "max": value, "buckets": value_bucket(value, self._bits)}

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        total = totals["buckets"].total
        refuse_overflowed_sum(self, totals["sum"], total, totals["min"], totals["max"])
        least, greatest = (np.where(total, totals[name], np.nan) for name in ("min", "max"))

        @cache
        def running() -> tuple[Array, Array, Array, Array, Array]:
            slot, bucket, weight = totals["buckets"].cells()
            ends, sums = slot.searchsorted(np.arange(len(total) + 1)), np.empty(len(weight))
            for start, end in pairwise(ends.tolist()):  # One long sum would cost a light slice its digits.
                np.add.accumulate(weight[start:end], out=sums[start:end])
            # Sums of fractions round as the batches fell, which must not choose between two values.
            has_fractions = np.bincount(slot, weight != np.trunc(weight))[slot] > 0
            return slot, bucket, sums, sums[ends[slot + 1] - 1] * (1 - _SUM_ROUNDING * has_fractions), ends

        def quantile(q: float) -> Array:
            if q in (0, 1):
                return greatest if q else least
            slot, bucket, sums, whole, ends = running()
            below = np.bincount(slot[sums < q * whole], minlength=len(total))
            found: Array = value_of_bucket(np.r_[bucket, 0][ends[:-1] + below], self._bits).clip(
                least, greatest
            )
            return found

        quantiles = {_name(q): partial(quantile, q) for q in self._q}
        return {**quantiles, "min": least, "max": greatest, "mean": totals["sum"] / total}

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        return {"the values hold both inf and -inf": True}
