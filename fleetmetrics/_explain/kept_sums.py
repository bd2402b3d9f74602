"""Which sums of each built-in metric are kept for every segment, and which figures come from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np

from .._base.types import Array
from .._core.deltas import Terms
from .._core.fields import Counts
from .._core.layout import Entry


class KeptSums(NamedTuple):
    #: It names the arrays in a stat file, which hold the sums in the order of `sums`.
    name: str
    #: The first is the default.
    figures: tuple[str, ...]
    #: What each row adds to each sum, before its weight.
    terms: Mapping[str, Callable[[Terms], Array]]

    @property
    def sums(self) -> list[str]:
        return ["rows", *self.terms]


def _fields(*names: str) -> dict[str, Callable[[Terms], Array]]:
    def term_of(name: str) -> Callable[[Terms], Array]:
        return lambda terms: terms[name]["value"]

    return {name: term_of(name) for name in names}


def _on_diagonal(classes: int) -> Callable[[Terms], Array]:
    return lambda terms: terms["confusion"]["cell"] % (classes + 1) == 0


_ERRORS = KeptSums("errors", ("rmse", "mse", "mae"), _fields("total", "abserr", "sqrerr"))
_MEAN = KeptSums("mean", ("mean",), _fields("total", "sum"))
_BY_KIND = {
    "CTR": KeptSums(
        "ctr",
        ("ne", "logloss", "copc", *_ERRORS.figures, "actual_ctr", "predicted_ctr"),
        {
            **_fields("total", "logloss", "prob", "abserr", "sqrerr"),
            "positives": lambda terms: terms["stat_pos"]["amount"],
        },
    ),
    "Accuracy": KeptSums("acc", ("acc",), _fields("total", "correct")),
    "PrecisionRecall": KeptSums(
        "acc", ("acc",), {"total": lambda _: np.ones(()), "correct": lambda terms: terms["hits"]["amount"]}
    ),
    "MulticlassAUC": KeptSums("logloss", ("logloss",), _fields("total", "logloss")),
    "Regression": _ERRORS,
    "RegressionEvaluation": _ERRORS,
    "Mean": _MEAN,
    "DirectedMean": _MEAN,
}

SERVED = (
    "ne, logloss, copc, rmse, mse, mae, actual_ctr and predicted_ctr of CTR; acc of Accuracy, PrecisionRecall and "
    "Classification; logloss of MulticlassAUC; rmse, mse and mae of Regression; mean of Mean; and perplexity, "
    "logloss and acc of Perplexity"
)


def kept_sums(entry: Entry) -> KeptSums | None:
    """A user's class may change what a built-in's figures mean, so it has none."""
    if not (entry.is_built_in and entry.declaration and entry.signature):
        return None
    kind, fields = type(entry.metric()).__name__, entry.declaration.fields
    if kind == "Perplexity":
        guesses = ["correct"] * ("correct" in fields)
        figures = ("perplexity", "logloss", *["acc"] * len(guesses))
        return KeptSums("perplexity", figures, _fields("total", "logloss", *guesses))
    if kind == "Classification":
        correct = _on_diagonal(cast(Counts, fields["confusion"]).shape[0])
        return KeptSums("acc", ("acc",), {"total": lambda _: np.ones(()), "correct": correct})
    return _BY_KIND.get(kind)
