"""What `fleetmetrics eval` computes: CTR's figures, with the exact and the per-group AUC if asked."""

from __future__ import annotations

from typing import Any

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

    def update(self, pred: Any, label: Any, weight: Any = None, *, group: Any = None) -> None:
        for name, metric in self._metrics().items():
            metric.update(pred, label, weight, **({"group": group} if name == "grouped" else {}))

    def calculate(self) -> Figures:
        figures: Figures = {}
        for metric in self._metrics().values():
            figures.update(metric._figures(""))
        if self._options["exact"]:
            figures["auc_error_bound"] = figures["auc"] * 0
        return figures
