"""What `fleetmetrics eval` computes, where that is more than one public metric."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.definition import Definition
from .._engine.fields import Moments, Sum
from .._engine.holder import Holder
from .._engine.metric import Metric, built_in, engine_update
from .._engine.parts import Parts
from .._engine.row_metric import RowMetric
from .._figures.reasons import Why
from .._figures.selection import Selection
from .._figures.table import Block
from .._formulas import error_figures
from .._inputs.batch import Batch
from .._inputs.columns import Real
from .._inputs.rows import Rows
from .._state.delta import Delta, Several
from .._state.store import Store
from .._types import Spec
from .bucketed import CTR
from .exact_auc import ExactAUC, GroupedAUC


@built_in
class Evaluation(Metric):
    """CTR's figures, with the exact and the per-group AUC if asked."""

    def __init__(
        self, *, num_thresholds: int | None, from_logits: bool, exact: bool, grouped: bool, nan_policy: str
    ) -> None:
        self._options.update(
            num_thresholds=num_thresholds, from_logits=from_logits, exact=exact, grouped=grouped
        )
        super().__init__(nan_policy=nan_policy)
        self._attach(
            "ctr", CTR(num_thresholds=num_thresholds, from_logits=from_logits, nan_policy=nan_policy)
        )
        if exact:
            self._attach("exact", ExactAUC(nan_policy=nan_policy))
        if grouped:
            self._attach("grouped", GroupedAUC(nan_policy=nan_policy))

    @engine_update
    def update(self, *args: Any, **kwargs: Any) -> None:
        self._feed(args, kwargs, self._definition())

    def _definition(self) -> Definition:
        return _SideBySide(self._parts, self._spec())


@built_in
class RegressionEvaluation(RowMetric):
    """Regression's figures and `r2`. Its files are a Regression's with one more array, so the two add up."""

    def __init__(self, *, nan_policy: str) -> None:
        errors = Sum(may_be_infinite=True)
        super().__init__(
            columns={"pred": Real(), "label": Real()},
            fields={"abserr": errors, "sqrerr": errors, "total": Sum(), "labels": Moments()},
            nan_policy=nan_policy,
        )

    def _own_spec(self) -> Spec:
        return {"kind": "Regression", "options": self._options, "extended_by": type(self).__name__}

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        error = np.abs(rows["pred"] - rows["label"])
        return {"abserr": error, "sqrerr": error * error, "total": 1, "labels": rows["label"]}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        variance = totals["labels"].variance
        unexplained = totals["sqrerr"] / totals["total"] / np.where(variance > 0, variance, np.nan)
        return {**error_figures(totals["abserr"], totals["sqrerr"], totals["total"]), "r2": 1 - unexplained}

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"every label is the same": figure == "r2"}


class _SideBySide(Parts):
    """The parts' figures share one set of names, in which the exact AUC takes the place of the bucketed one."""

    def __init__(self, parts: dict[str, Holder], spec: Spec) -> None:
        super().__init__(parts)
        self._spec = spec

    def spec(self) -> Spec:
        return self._spec

    def read(self, batch: Batch) -> Delta:
        return Several({name: each.read(batch) for name, each in self.parts.items()})

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        return store.like(
            {name: each.for_figures(store.children[name], wanted) for name, each in self.parts.items()}
        )

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        columns: dict[str, list[Any]] = {}
        why: dict[str, Why] = {}
        for name, each in self.parts.items():
            for block in each.figures(store.children[name], wanted):
                columns.update({n: v for n, v in block.columns.items() if n != "omitted" or name == "ctr"})
                why.update(dict.fromkeys(block.columns, block.why))
        if "exact" in self.parts and "auc_error_bound" in columns:
            columns["auc_error_bound"] = [
                bound if math.isnan(bound) else 0.0 for bound in columns["auc_error_bound"]
            ]
        return [Block(columns, why=lambda figure: why[figure](figure))]
