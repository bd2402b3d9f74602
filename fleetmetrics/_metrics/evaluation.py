"""What `fleetmetrics eval` computes: CTR's figures, with the exact and the per-group AUC if asked."""

from __future__ import annotations

import math
from typing import Any

from .._state.counter import Counter
from .._types import Figures
from .base import Metric
from .bucketed import CTR
from .ranking import ExactAUC, GroupedAUC


class Evaluation(Metric):
    def __init__(
        self, *, num_thresholds: int | None, from_logits: bool, exact: bool, grouped: bool, nan_policy: str
    ) -> None:
        self._options.update(
            num_thresholds=num_thresholds, from_logits=from_logits, exact=exact, grouped=grouped
        )
        super().__init__(nan_policy=nan_policy)
        self._parts["ctr"] = CTR(
            num_thresholds=num_thresholds, from_logits=from_logits, nan_policy=nan_policy
        )
        if exact:
            self._parts["exact"] = ExactAUC(nan_policy=nan_policy)
        if grouped:
            self._parts["grouped"] = GroupedAUC(nan_policy=nan_policy)

    def _metrics(self) -> dict[str, Metric]:
        return {name: part for name, part in self._parts.items() if isinstance(part, Metric)}

    def _omitted_counter(self) -> Counter | None:
        return self._metrics()["ctr"]._omitted_counter()

    def update(self, pred: Any, label: Any, weight: Any = None, *, group: Any = None) -> None:
        for name, metric in self._metrics().items():
            metric.update(pred, label, weight, **({"group": group} if name == "grouped" else {}))

    def calculate(self) -> Figures:
        ctr, *others = (metric._figures("") for metric in self._metrics().values())
        for figures in others:
            ctr.update({name: value for name, value in figures.items() if name != "omitted"})
        if self._options["exact"]:
            ctr["auc_error_bound"] = math.nan if math.isnan(ctr["auc"]) else 0.0
        return ctr
