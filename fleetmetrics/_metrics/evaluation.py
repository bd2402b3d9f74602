"""What `fleetmetrics eval` computes, where that is more than one public metric."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._engine.definition import Definition
from .._engine.fields import Moments, Sum
from .._engine.holder import Holder
from .._engine.metric import Metric, built_in, engine_update
from .._engine.parts import Parts
from .._engine.row_metric import RowMetric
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
from .class_aucs import MulticlassAUC
from .classification import Classification
from .exact_auc import ExactAUC, GroupedAUC


class _Joint(Metric):
    """Metrics that take the same rows, and whose figures share one set of names."""

    @engine_update
    def update(self, *args: Any, **kwargs: Any) -> None:
        self._feed_arguments(args, kwargs, self._engine_definition())

    def _engine_definition(self) -> Definition:
        return _SideBySide(self._parts, self._describe())


@built_in
class Evaluation(_Joint):
    """CTR's figures, with the exact and the per-group AUC if asked."""

    def __init__(
        self,
        *,
        num_thresholds: int | None,
        from_logits: bool,
        exact: bool,
        grouped: bool,
        nan_policy: str,
        negative_rate: float = 1,
    ) -> None:
        # Left out unless it is used, so that files from before this option still add up.
        sampling: dict[str, Any] = {} if negative_rate == 1 else {"negative_rate": negative_rate}
        self._options.update(
            num_thresholds=num_thresholds, from_logits=from_logits, exact=exact, grouped=grouped, **sampling
        )
        super().__init__(nan_policy=nan_policy)
        self._attach_part(
            "ctr",
            CTR(num_thresholds=num_thresholds, from_logits=from_logits, nan_policy=nan_policy, **sampling),
        )
        if exact:
            self._attach_part("exact", ExactAUC(nan_policy=nan_policy))
        if grouped:
            self._attach_part("grouped", GroupedAUC(nan_policy=nan_policy))


@built_in
class ClassEvaluation(_Joint):
    """Classification's figures, and with scores MulticlassAUC's. A class's own are under its name."""

    def __init__(
        self, *, classes: list[str], scored: bool, from_logits: bool, per_class: bool, nan_policy: str
    ) -> None:
        self._options.update(classes=classes, scored=scored, from_logits=from_logits, per_class=per_class)
        super().__init__(nan_policy=nan_policy)
        shared: dict[str, Any] = {"per_class": per_class, "nan_policy": nan_policy}
        self._attach_part("classification", Classification(len(classes), **shared))
        if scored:
            self._attach_part("auc", MulticlassAUC(len(classes), from_logits=from_logits, **shared))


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
        errors = error_figures(totals["abserr"], totals["sqrerr"], totals["total"])
        variance = totals["labels"].variance
        # As in R2 and scikit-learn: equal labels score 1 if they are met and else 0, and one row has no figure.
        r2 = np.where(variance == 0, errors["mse"] == 0, 1 - errors["mse"] / variance)
        return {**errors, "r2": np.where(totals["count"] > 1, r2, np.nan)}

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"there is only one row": figure == "r2"}


class _SideBySide(Parts):
    """A later part's figure takes the place of an earlier one's, as the exact AUC does of the bucketed one."""

    def __init__(self, parts: dict[str, Holder], spec: Spec) -> None:
        super().__init__(parts)
        self._spec = spec

    def spec(self) -> Spec:
        return self._spec

    def read(self, batch: Batch) -> Delta:
        return Several({name: each.read(self._batch_of(name, batch)) for name, each in self.parts.items()})

    def _batch_of(self, part: str, batch: Batch) -> Batch:
        """Sampling the negatives changes no AUC, but it does change the groups' sizes, by which gauc weighs them."""
        rate = self._spec["options"].get("negative_rate")
        if part != "grouped" or rate is None:
            return batch
        weight = 1 if batch.given.get("weight") is None else batch.numbers("weight")
        return batch.replacing({"weight": weight * np.where(batch.numbers("label") == 0, 1 / rate, 1)})

    def _name_of(self, figure: str) -> str:
        place, slash, rest = figure.partition("/")
        return f"{self._spec['options']['classes'][int(place)]}/{rest}" if slash else figure

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        return store.like(
            {name: each.for_figures(store.children[name], wanted) for name, each in self.parts.items()}
        )

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        columns: dict[str, list[Any]] = {}
        why: dict[str, Callable[[], Mapping[str, Any]]] = {}
        for part, each in self.parts.items():
            for block in each.figures(store.children[part], wanted):
                for figure, values in block.columns.items():
                    columns[self._name_of(figure)] = values
                    why[self._name_of(figure)] = partial(block.why, figure)
        if "exact" in self.parts and "auc_error_bound" in columns:
            columns["auc_error_bound"] = [
                bound if math.isnan(bound) else 0.0 for bound in columns["auc_error_bound"]
            ]
        return [Block(columns, why=lambda figure: why[figure]())]
