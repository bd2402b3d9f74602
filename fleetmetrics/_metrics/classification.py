"""The confusion matrix, and the figures that follow from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Counts
from .._engine.metric import built_in
from .._inputs.arrays import whole_number
from .._inputs.rows import Rows
from .._types import Array
from .classifier import Classifier
from .options import flag
from .per_class import macro


@built_in
class Classification(Classifier):
    """Accuracy, the macro precision, recall, F1 and IoU, MCC and kappa, from one confusion matrix."""

    def __init__(
        self,
        num_classes: int,
        *,
        per_class: bool = False,
        threshold: float = 0.5,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._classes = whole_number(num_classes, "num_classes", 2, 2**21)
        self._per_class = flag(per_class, "per_class")
        fields = {"confusion": Counts((self._classes, self._classes))}
        options = {"num_classes": self._classes, "per_class": self._per_class}
        super().__init__("best", threshold, class_axis, ignore_index, nan_policy, fields, **options)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        predicted, actual = self._decisions(rows, self._classes)
        return {"confusion": actual * self._classes + predicted}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        slot, cell, weight = totals["confusion"].cells()
        truth, guess = np.divmod(cell, self._classes)
        shape = (len(totals["count"]), self._classes)

        def by_class(ids: Array, weight: Array) -> Array:
            return np.bincount(slot * shape[1] + ids, weight, shape[0] * shape[1]).reshape(shape)

        hits, actual, predicted = (
            by_class(truth, weight * (truth == guess)),
            by_class(truth, weight),
            by_class(guess, weight),
        )
        total = actual.sum(axis=1, keepdims=True)
        acc, p, q = (
            hits.sum(axis=1) / total[:, 0],
            actual / total,
            predicted / predicted.sum(axis=1, keepdims=True),
        )

        def share(whole: Array) -> Array:
            # As in scikit-learn: a class that occurs on neither side has no figure, and on one side scores 0.
            return np.where(whole > 0, hits / whole, np.where(actual + predicted > 0, 0, np.nan))

        each = {
            "precision": share(predicted),
            "recall": share(actual),
            "f1": share(actual / 2 + predicted / 2),
            "iou": share(actual - hits + predicted),
        }
        chance, spread = (p * q).sum(axis=1), np.sqrt((p * (1 - p)).sum(axis=1) * (q * (1 - q)).sum(axis=1))
        return {
            "acc": acc,
            "balanced_acc": macro(hits / actual),
            **{name: macro(values) for name, values in each.items()},
            "weighted_f1": (p * np.nan_to_num(each["f1"])).sum(axis=1),
            "mcc": np.where(spread == 0, 0, (acc - chance) / spread).clip(-1, 1),
            "kappa": (acc - chance) / (1 - chance),
            **({f"{{}}/{name}": values for name, values in each.items()} if self._per_class else {}),
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        if figure == "kappa":
            return {"every label and prediction is of one class": True}
        return {"the class is neither a label nor a prediction": True}

    def confusion_matrix(self) -> Array:
        """Give the weight of this rank's rows, with a row for each true class and a column for each predicted one."""
        matrix: Array = self._local_totals()["confusion"].table()[0]
        return matrix

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the confusion matrix on matplotlib's axes, and give those."""
        from .._figures import plots

        return plots.confusion(self.confusion_matrix(), ax)
