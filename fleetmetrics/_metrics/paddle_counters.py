"""The figures that Paddle's own counters allow. Only stat files make this metric."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from .. import _kernels
from .._base.types import Array, Figures
from .._core.metric import Metric, built_in
from .._figures.reasons import Reasons
from .._kernels import formulas
from .bucketed import why_no_auc


def _ratio(above: float, below: float) -> float:
    return above / below if below else math.nan


@built_in
class PaddleCounters(Metric):
    def __init__(self, *, num_thresholds: int | None, sums: list[str]) -> None:
        self._options.update(num_thresholds=num_thresholds, sums=sums)
        for name in ("stat_pos", "stat_neg") if num_thresholds else ():
            self._counter(name, (num_thresholds or 0) + 1, "float64", "sum")
        for name in sums:
            self._counter(name, (), "float64", "sum")

    def calculate(self) -> Figures:
        sums = {name: float(self.counter(name)) for name in self._options["sums"]}
        figures: Figures = {}
        rows = total = sums.get("total")
        clicks = sums.get("pos")
        if self._options["num_thresholds"]:
            pos, neg = self.counter("stat_pos").value, self.counter("stat_neg").value
            swept = formulas.auc_figures((None, pos), (None, neg), len(pos), 1)
            figures.update({name: values.item() for name, values in swept.items()})
            if (pos % 1).any() or (neg % 1).any():  # The rows had weights.
                figures["auc_stderr"] = math.nan
            figures["bucket_error"] = _kernels.active.bucket_error(pos, neg)
            # Paddle's buckets may cover other rows than its sums do, so they never stand in for `total`.
            in_buckets = float(pos.sum() + neg.sum())
            figures["actual_ctr"] = _ratio(float(pos.sum()), in_buckets)
            rows = in_buckets if total is None else total
        shares = {
            "abserr": "mae",
            "sqrerr": "mse",
            "pos": "actual_ctr",
            "prob": "predicted_ctr",
            "q": "mean_q",
        }
        for name, figure in {**shares, "correct": "acc"}.items():
            if name in sums and total is not None:
                figures[figure] = _ratio(sums[name], total)
        if "mse" in figures:
            figures["rmse"] = figures["mse"] ** 0.5
        if clicks is not None and "prob" in sums:
            figures["copc"] = _ratio(clicks, sums["prob"])
        if rows is not None:
            figures["count"] = int(rows) if rows.is_integer() else rows
        return figures

    def why_nan(self, figure: str, totals: Mapping[str, Array]) -> Reasons:
        if figure == "copc" or "auc" in figure:
            pos, neg = (totals.get(name, np.ones((1, 1))) for name in ("stat_pos", "stat_neg"))
            return why_no_auc(figure, pos.sum(axis=1), neg.sum(axis=1), (pos % 1 + neg % 1).any(axis=1))
        return {"the counters hold no rows": True}
