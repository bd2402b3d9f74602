"""Quantiles, from a histogram whose buckets are each a fixed share of their values wide."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._engine.fields import Counts, Max, Min, Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._errors import InputError
from .._grids import value_bucket, value_bucket_count, value_of_bucket
from .._inputs.columns import Real
from .._inputs.rows import Rows
from .._types import Array
from .options import one_or_more, share


def _name(q: float) -> str:
    """0.999 is p99_9. The point is moved in the text, since 100 * q would round."""
    whole, fraction = np.format_float_positional(q, min_digits=2).split(".")
    return f"p{int(whole + fraction[:2])}_{fraction[2:]}".rstrip("_")


@built_in
class Quantiles(RowMetric):
    """Quantiles of any values, such as latencies, each within `relative_error` of the true one, in fixed memory."""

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
        )
        self._fuse("tally_quantiles", self._bits)

    @engine_update
    def update(self, value: Any, weight: Any = None) -> None:
        """Add each element of `value` as a row."""
        super().update(value, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        value = rows["value"]
        return {"sum": value, "min": value, "max": value, "buckets": value_bucket(value, self._bits)}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        total = totals["buckets"].total
        least, greatest = (np.where(total, totals[name], np.nan) for name in ("min", "max"))

        @cache
        def running() -> tuple[Array, Array, Array, Array]:
            slot, bucket, weight = totals["buckets"].cells()
            ends, sums = slot.searchsorted(np.arange(len(total) + 1)), np.empty(len(weight))
            for start, end in pairwise(ends.tolist()):  # One long sum would cost a light slice its digits.
                np.add.accumulate(weight[start:end], out=sums[start:end])
            return slot, bucket, sums, ends

        def quantile(q: float) -> Array:
            if q in (0, 1):
                return greatest if q else least
            slot, bucket, sums, ends = running()
            below = np.bincount(slot[sums < q * sums[ends[slot + 1] - 1]], minlength=len(total))
            found: Array = value_of_bucket(np.r_[bucket, 0][ends[:-1] + below], self._bits).clip(
                least, greatest
            )
            return found

        quantiles = {_name(q): partial(quantile, q) for q in self._q}
        return {**quantiles, "min": least, "max": greatest, "mean": totals["sum"] / total}

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"the values hold both inf and -inf": True}
