"""The confusion matrix, and the figures that follow from it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.types import Array
from .._core.fields import Counts
from .._core.metric import built_in
from .._figures.reasons import Reasons
from .._inputs.arrays import whole_number
from .._inputs.rows import Rows
from .classifier import Classifier
from .options import flag
from .per_class import TouchedClasses
from .types import SlotFigures, Terms

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@built_in
class Classification(Classifier):
    """Accuracy, the macro precision, recall, F1 and IoU, MCC and kappa, from one confusion matrix.

    `update` takes class scores, class ids or binary scores, and labels. As in scikit-learn, a class that is neither
    predicted nor present is left out of the means, and one that is only one of those scores 0.

    Args:
        num_classes: The number of classes.
        per_class: Whether to add "<class>/precision", and likewise each class's recall, f1 and iou.
        threshold: A binary score is positive from here up. Pass 0 for logits.
        class_axis: The axis of the classes: -1 for (n, C) or (batch, seq, C), and 1 for (n, C, H, W).
        ignore_index: The label that marks padding. If it is a class, that class is in no mean.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        acc, balanced_acc: The share of rows that are right, and the mean recall of the classes that are present.
        precision, recall, f1, iou: The means of each class's hits over its predictions, over its rows, over the mean
            of the two, and over their union.
        weighted_f1: The classes' F1, averaged by their weight.
        mcc: Matthews' correlation, which is 0 if either side has only one class.
        kappa: Cohen's (acc - e) / (1 - e), where e is the accuracy of chance.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> metric = fm.Classification(3, ignore_index=0)
        >>> metric.update([0, 0, 1, 0, 2, 2], [0, 0, 1, 1, 2, 2])
        >>> metric.compute_local(only=["recall", "iou"])
        {'recall': 0.75, 'iou': 0.75}
    """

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
        super().__init__(
            "best",
            threshold,
            class_axis,
            ignore_index,
            nan_policy,
            fields,
            num_classes=self._classes,
            per_class=self._per_class,
        )

    def terms(self, rows: Rows) -> Terms:
        predicted, actual = self._decisions(rows, self._classes)
        return {"confusion": actual * self._classes + predicted}

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        slot, cell, weight = totals["confusion"].cells()
        truth, guess = np.divmod(cell, self._classes)
        amounts = (slot, truth, weight * (truth == guess)), (slot, truth, weight), (slot, guess, weight)
        classes = TouchedClasses(len(totals["count"]), self._classes, *amounts)
        hits, actual, predicted = classes.sums
        summed, occurs = classes.total, actual + predicted > 0
        acc = summed(hits) / summed(actual)
        p, q = (each / summed(each)[classes.slot] for each in (actual, predicted))
        wholes = {
            "precision": predicted,
            "recall": actual,
            "f1": actual / 2 + predicted / 2,
            "iou": actual - hits + predicted,
        }
        each = {name: classes.shares(hits, whole, occurs, self._ignored) for name, whole in wholes.items()}
        chance, spread = summed(p * q), np.sqrt(summed(p * (1 - p)) * summed(q * (1 - q)))
        tables = {f"{{}}/{name}": partial(classes.table, values) for name, values in each.items()}
        return {
            "acc": acc,
            "balanced_acc": classes.mean(hits / actual),
            **{name: classes.mean(values) for name, values in each.items()},
            "weighted_f1": summed(actual * np.nan_to_num(each["f1"])) / summed(actual),
            "mcc": np.where((spread == 0) & ~np.isnan(acc), 0, (acc - chance) / spread).clip(-1, 1),
            "kappa": (acc - chance) / (1 - chance),
            **(tables if self._per_class else {}),
        }

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        if figure == "kappa":
            return {"every label and prediction is of one class": True}
        is_ignored = figure.startswith(f"{self._ignored}/")
        return {
            "the class is ignore_index": is_ignored,
            "the class is neither a label nor a prediction": True,
        }

    def confusion_matrix(self) -> Array:
        """Give the rows' weight, with a row for each true class and a column for each predicted one.

        It reads this rank's rows. For those of all ranks, call it on `fleet.merged(metric)`.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Classification(2)
            >>> metric.update([0, 1, 1], [0, 0, 1])
            >>> metric.confusion_matrix().tolist()
            [[1.0, 1.0], [0.0, 1.0]]
        """
        matrix: Array = self.totals()["confusion"].table()[0]
        return matrix

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw `confusion_matrix` with matplotlib, and give the axes.

        Args:
            ax: The axes to draw on. By default there is a new figure.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Classification(2)
            >>> metric.update([0, 1, 1], [0, 0, 1])
            >>> metric.plot().figure.savefig("confusion.png")
        """
        from .._figures import plots

        return plots.confusion(self.confusion_matrix(), ax)
