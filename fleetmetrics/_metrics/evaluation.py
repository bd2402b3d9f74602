"""What `fleetmetrics eval` computes, where that is more than one public metric."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._base.types import Array, Spec
from .._core.fields import Moments, Sum
from .._core.layout import Layout, joined
from .._core.metric import Metric, built_in
from .._core.part import layout_of
from .._core.row_metric import RowMetric
from .._core.steps import Step
from .._figures.meanings import Meaning
from .._figures.reasons import Reasons
from .._figures.table import Block
from .._inputs.batch import Batch
from .._inputs.columns import Key, Real
from .._inputs.list_columns import Listed
from .._inputs.rows import Rows
from .._kernels.formulas import error_figures
from .averages import Mean
from .bucketed import CTR
from .class_aucs import MulticlassAUC
from .classification import Classification
from .exact_auc import ExactAUC, GroupedAUC
from .overflow import refuse_overflow
from .pass_at_k import PassAtK
from .r2 import explained_share
from .ranking import ListScorer
from .types import Terms


class _Joint(Metric):
    """Metrics that take the same rows, and whose figures share one set of names. A later one's figure wins."""

    def _flat_layout(self) -> Layout:
        layout = joined({name: layout_of(part) for name, part in self._parts.items()}, self._own_store)
        entries = [
            entry._replace(
                path="", slices_path="", steps=self._steps(name), likeness=None, rewrite=self._rewrite()
            )
            for name, entry in zip(self._parts, layout.entries, strict=True)
        ]
        return layout._replace(entries=entries).as_one(self._merge_spec({}), layout.signature)

    def _steps(self, part: str) -> tuple[Step, ...]:
        return ()

    def _rewrite(self) -> Callable[[Block], Block]:
        return copy.copy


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
        sampling = {} if negative_rate == 1 else {"negative_rate": negative_rate}
        self._options.update(
            num_thresholds=num_thresholds, from_logits=from_logits, exact=exact, grouped=grouped, **sampling
        )
        super().__init__(nan_policy=nan_policy)
        self._set_part(
            "ctr",
            CTR(
                num_thresholds=num_thresholds,
                from_logits=from_logits,
                negative_rate=negative_rate,
                nan_policy=nan_policy,
            ),
        )
        if exact:
            self._set_part("exact", ExactAUC(nan_policy=nan_policy))
        if grouped:
            self._set_part("grouped", GroupedAUC(nan_policy=nan_policy))

    def _steps(self, part: str) -> tuple[Step, ...]:
        rate = self._options.get("negative_rate")
        return (_Unsampling(rate),) if part == "grouped" and rate is not None else ()

    def _rewrite(self) -> Callable[[Block], Block]:
        return _with_no_error_bound if self._options["exact"] else copy.copy


@built_in
class ClassEvaluation(_Joint):
    """Classification's figures, and with scores MulticlassAUC's. A class's own are under its name."""

    def __init__(
        self, *, classes: list[str], scored: bool, from_logits: bool, per_class: bool, nan_policy: str
    ) -> None:
        self._options.update(classes=classes, scored=scored, from_logits=from_logits, per_class=per_class)
        super().__init__(nan_policy=nan_policy)
        self._set_part(
            "classification", Classification(len(classes), per_class=per_class, nan_policy=nan_policy)
        )
        if scored:
            self._set_part(
                "auc",
                MulticlassAUC(
                    len(classes), from_logits=from_logits, per_class=per_class, nan_policy=nan_policy
                ),
            )

    def _rewrite(self) -> Callable[[Block], Block]:
        return partial(_with_names_of_classes, self._options["classes"])


@built_in
class PassEvaluation(_Joint):
    """Mean's figures of samples that are right or wrong, and PassAtK's."""

    def __init__(self, *, k: list[int], nan_policy: str) -> None:
        self._options.update(k=sorted(set(k)))
        super().__init__(nan_policy=nan_policy)
        self._set_part("mean", Mean(nan_policy=nan_policy))
        self._set_part("pass", PassAtK(k=k, nan_policy=nan_policy))


@built_in
class DirectedMean(Mean):
    """A mean that knows which way is good, so that a comparison can say "better"."""

    def __init__(self, *, better: str | None, nan_policy: str) -> None:
        self._options.update(better=better)
        super().__init__(nan_policy=nan_policy)
        self.figure_meanings = {"mean": Meaning(better, text="The mean of the documents' scores.")}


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

    def _merge_spec(self, parts: Spec) -> Spec:
        return {"kind": "Regression", "options": self._options, "extended_by": type(self).__name__}

    def terms(self, rows: Rows) -> Terms:
        error = np.abs(rows["pred"] - rows["label"])
        return {"abserr": error, "sqrerr": error * error, "total": 1, "labels": rows["label"]}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Array]:
        refuse_overflow(self, np.isinf(totals["abserr"] + totals["sqrerr"]))
        errors = error_figures(totals["abserr"], totals["sqrerr"], totals["total"])
        return {**errors, "r2": explained_share(errors["mse"], totals["labels"].variance, totals["count"])}

    def why_nan(self, figure: str, totals: Mapping[str, Array]) -> Reasons:
        return {"there is only one row": figure == "r2"}


@built_in
class RunEvaluation(RowMetric):
    """Ranking's figures of a run against its judgements. A row is a judged query, with what `ListScorer` gave it.

    The label is the sum of its grades, by which a comparison knows that both runs had the same judgements.
    """

    def __init__(self, *, k: list[int], gain: str, nan_policy: str, min_grade: float | None = None) -> None:
        self._scorer = ListScorer(k, gain, min_grade)
        width = len(self._scorer.names)
        super().__init__(
            columns={"pred": Listed(Real(), width), "label": Real(), "group": Key()},
            fields={"sums": Sum(width), "groups": Sum(dtype="int64", weighted=False)},
            nan_policy=nan_policy,
            options=self._scorer.options,
        )

    def terms(self, rows: Rows) -> Terms:
        return {"sums": rows["pred"], "groups": rows["pred"][:, 0] > 0}

    def figures(self, totals: Mapping[str, Array]) -> Mapping[str, Array]:
        sums = dict(zip(self._scorer.names, totals["sums"].T, strict=True))
        return {
            **{name: sums[name] / sums["weight"] for name in self._scorer.means},
            "pair_ratio": sums["right"] / sums["wrong"],
            "groups": totals["groups"],
            "groups_skipped": totals["count"] - totals["groups"],
        }

    def why_nan(self, figure: str, totals: Mapping[str, Array]) -> Reasons:
        return {
            "no item is relevant": totals["groups"] == 0,
            "no query's results have two different grades": figure == "pair_ratio",
        }


class _Unsampling(Step):
    """Sampling the negatives changes no AUC, but it does change the groups' sizes, by which gauc weighs them."""

    def __init__(self, rate: float) -> None:
        self._rate = rate

    def passed_on(self, batch: Batch) -> Batch:
        weight = 1 if batch.given.get("weight") is None else batch.numbers("weight")
        return batch.replacing({"weight": weight * np.where(batch.numbers("label") == 0, 1 / self._rate, 1)})


def _with_no_error_bound(block: Block) -> Block:
    if "auc_error_bound" not in block.columns:
        return block
    bounds = [bound if math.isnan(bound) else 0.0 for bound in block.columns["auc_error_bound"]]
    return block._replace(columns={**block.columns, "auc_error_bound": bounds})


def _with_names_of_classes(classes: list[str], block: Block) -> Block:
    own = {}
    for figure in block.columns:
        place, slash, rest = figure.partition("/")
        own[f"{classes[int(place)]}/{rest}" if slash else figure] = figure
    columns = {name: block.columns[figure] for name, figure in own.items()}
    return block._replace(columns=columns, why=lambda name: block.why(own[name]))
