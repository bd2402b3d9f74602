"""The perplexity of a language model, over all tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._inputs.class_columns import Labels, ReducedScores, class_count, class_ids, require_softmax
from .._inputs.rows import Rows
from .options import class_options


@built_in
class Perplexity(RowMetric):
    """The mean log loss of the tokens in nats, its exponential, and the share of tokens that were the best guess."""

    def __init__(
        self, *, class_axis: int = -1, ignore_index: int | None = None, nan_policy: str = "raise"
    ) -> None:
        axes = class_options(class_axis, ignore_index)
        super().__init__(
            columns={
                "pred": ReducedScores(("best", "top", "own", "exps"), **axes),
                "label": Labels(ignore_index=ignore_index),
            },
            fields={"logloss": Sum(may_be_infinite=True), "correct": Sum(), "total": Sum()},
            nan_policy=nan_policy,
            options=axes,
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add tokens: logits, such as (batch, seq, vocab), and the ids that they predict. Nothing is shifted."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        pred = rows["pred"]
        label = class_ids(rows, "label", class_count(pred))
        require_softmax(rows, pred["top"])
        logloss = pred["top"] - pred["own"] + np.log(pred["exps"])
        return {"logloss": logloss, "correct": pred["best"] == label, "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        logloss = totals["logloss"] / totals["total"]
        return {"perplexity": np.exp(logloss), "logloss": logloss, "acc": totals["correct"] / totals["total"]}
