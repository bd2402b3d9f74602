"""The perplexity of a language model, over all tokens."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._core.fields import Sum
from .._core.metric import built_in, describes_update
from .._core.row_metric import RowMetric
from .._inputs.class_columns import (
    Labels,
    ReducedScores,
    class_count,
    class_ids,
    refuse_probabilities,
    require_softmax,
)
from .._inputs.columns import ROUNDING, ClassId, Column, Real
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .options import class_options, flag


@built_in
class Perplexity(RowMetric):
    """A language model's perplexity over all its tokens, from its logits or from each token's loss.

    Logits are reduced to a few numbers a token where they lie, on the host or on a PyTorch device, and are never
    copied. Log-probabilities are logits too. Probabilities are an error.

    Args:
        from_losses: Whether `update` takes `value`, each token's cross-entropy in nats, in place of logits.
        class_axis: The axis of the logits that is the vocabulary.
        ignore_index: The label that marks padding, such as -100.
        nan_policy: "raise", or "omit" to skip tokens with a NaN and count them in the figure `omitted`.

    Figures:
        logloss: The weighted mean of -ln softmax(pred)[label], or of the losses.
        perplexity: exp(logloss).
        acc: The share of tokens that were the best guess. Losses do not give it.
        count: The number of tokens that are not padding.

    Example:
        >>> import numpy as np
        >>> import fleetmetrics as fm
        >>> logits, tokens = np.zeros((2, 4, 50)), np.array([[7, 3, 9, 1], [7, 4, -100, -100]])
        >>> metric = fm.Perplexity(ignore_index=-100)
        >>> metric.update(logits[:, :-1], tokens[:, 1:])  # Each position predicts the next token.
        >>> round(metric.compute_local()["perplexity"])
        50
    """

    def __init__(
        self,
        *,
        from_losses: bool = False,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._from_losses = flag(from_losses, "from_losses")
        options = class_options(class_axis, ignore_index)
        fields = {"logloss": Sum(may_be_infinite=True), "correct": Sum(), "total": Sum()}
        columns: dict[str, Column]
        if not self._from_losses:
            scores = ReducedScores(("best", "top", "own", "exps", "mass"), **options)
            columns = {"pred": scores, "label": Labels(ignore_index=ignore_index)}
        elif "class_axis" in options:
            raise InputError("Losses have no axis of classes. With from_losses=True, leave class_axis out.")
        else:
            columns = {"value": Real(finite=False)}
            if ignore_index is not None:
                columns["label"] = ClassId(ignore_index=ignore_index)
            options["from_losses"] = True
            del fields["correct"]
        super().__init__(columns=columns, fields=fields, nan_policy=nan_policy, options=options)
        if self._from_losses:  # Or the labels of update(loss, labels) would pass for weights.
            self._declaration.signature = self._declaration.signature._replace(positional=tuple(columns))

    @describes_update
    def update(self, *args: ColumnLike | None, **kwargs: ColumnLike | None) -> None:
        """Add tokens: `update(pred, label, weight=None)`, or with `from_losses`, `update(value, *, weight=None)`.

        With `from_losses` and `ignore_index` it is `update(value, label, *, weight=None)`. Padding needs one of
        `label` and `weight`, since the 0 that a loss function gives it would otherwise count as a perfect guess.

        Args:
            pred: Logits, such as (batch, seq, vocab). Nothing is shifted.
            value: Each token's loss in nats, such as (batch, seq). A mean loss counts as all its tokens if their
                number is its weight.
            label: The ids of the tokens that are predicted.
            weight: One number, one for each sequence or token, or a mask.

        Example:
            >>> import numpy as np
            >>> import fleetmetrics as fm
            >>> metric = fm.Perplexity(from_losses=True)
            >>> metric.update(np.log([[2, 8, 1]]), weight=[[1, 1, 0]])
            >>> round(metric.compute_local()["perplexity"], 6)
            4.0
        """

    def terms(self, rows: Rows) -> Mapping[str, Array | float]:
        if self._from_losses:
            loss = rows["value"]
            rows.require("value", loss >= -ROUNDING, "a loss, from 0 up. For log-probabilities, pass -value")
            return {"logloss": np.maximum(loss, 0), "total": 1}
        pred = rows["pred"]
        label = class_ids(rows, "label", class_count(pred))
        require_softmax(rows, pred["top"])
        refuse_probabilities(pred["top"], pred["mass"], "Pass the logits, or the log of the probabilities")
        logloss = pred["top"] - pred["own"] + np.log(pred["exps"])
        return {"logloss": logloss, "correct": pred["best"] == label, "total": 1}

    def figures(self, totals: Mapping[str, Array]) -> Mapping[str, Array]:
        logloss = totals["logloss"] / totals["total"]
        acc = {} if self._from_losses else {"acc": totals["correct"] / totals["total"]}
        return {"perplexity": np.exp(logloss), "logloss": logloss, **acc}
