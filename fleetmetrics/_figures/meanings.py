"""What each figure means, and which way is good. Error bars, verdicts and reports all read it here."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from .._base.errors import InputError
from .._base.types import Array


class Meaning:
    """What a metric says of one of its figures, in its attribute `figure_meanings`.

    Args:
        better: "higher", "lower", the best value, or None.
        interval: False for a count or an extreme. No integer has an interval.
        text: Defines the figure in one line.
        within: The least and the greatest value that it can have, either of which may be infinite. Its interval
            stays between them.

    >>> Meaning("higher", within=(0, 1)).within
    (0.0, 1.0)
    """

    within: tuple[float, float] | None = None
    #: By how many standard errors the figure may be too high on average.
    bias = 0.0

    def __init__(
        self,
        better: str | float | None = None,
        *,
        interval: bool = True,
        text: str = "",
        within: tuple[float, float] | None = None,
    ) -> None:
        is_number = isinstance(better, numbers.Real) and math.isfinite(better)
        if not is_number and better not in ("higher", "lower", None):
            raise InputError(f"better is {better!r}. It must be 'higher', 'lower', the best value, or None.")
        self.better = better if better is None or isinstance(better, str) else float(better)
        self.interval, self.text = interval, text
        if within is not None:
            ends = list(within) if isinstance(within, (tuple, list)) else []
            if (
                len(ends) != 2
                or not all(isinstance(end, numbers.Real) for end in ends)
                or not ends[0] < ends[1]
            ):
                raise InputError(
                    f"within is {within!r}. It must be the least and the greatest value, such as (0, 1)."
                )
            self.within = float(ends[0]), float(ends[1])

    def __repr__(self) -> str:
        return f"Meaning({self.better!r}, interval={self.interval!r}, text={self.text!r}, within={self.within!r})"


#: The family of p50, p99_9 and their like.
QUANTILE = "p#"
#: Starts the name of a figure's mean over the slices.
MACRO = "macro_"

_HIGHER = {
    "auc": "The chance that a positive scores above a negative. 0.5 is a coin toss.",
    "gauc": "The AUC within each group, averaged by the groups' sizes.",
    "uauc": "The AUC within each group, with every group counting equally.",
    "pr_auc": "Average precision: the share of positives among the rows that score as high as a positive.",
    "micro_auc": "The AUC of all labels pooled.",
    "acc": "The share of rows that were classified correctly.",
    "balanced_acc": "The mean of the classes' recalls.",
    "precision": "The share of predicted positives that are right.",
    "recall": "The share of true positives that were found.",
    "f1": "The harmonic mean of precision and recall.",
    "weighted_f1": "The classes' F1, averaged by their sizes.",
    "micro_f1": "The F1 of all labels pooled.",
    "iou": "The overlap of predicted and true rows, over their union.",
    "mcc": "Matthews' correlation of predicted and true classes. 0 is chance.",
    "kappa": "Agreement with the labels beyond chance. 0 is chance.",
    "r2": "The share of the labels' variance that the predictions account for.",
    "explained_variance": "As R2, but a constant offset costs nothing.",
    "pearson": "The correlation of predictions and labels.",
    "ndcg_#": "The gain in each list's top places, over that of the best order.",
    "precision_#": "The share of each list's top places that hold a relevant item.",
    "recall_#": "The share of each list's relevant items that are in its top places.",
    "hit_#": "The share of lists with a relevant item in their top places.",
    "pass_#": "The chance that one of this many samples of a question is right.",
    "mrr": "The mean of 1 / the place of the first relevant item.",
    "map": "Mean average precision.",
    "pair_ratio": "Pairs in the right order, over pairs in the wrong one.",
}
_LOWER = {
    "loss": "What training makes small.",
    "ne": "Log loss, over that of always predicting the average rate. Above 1 is worse than no model.",
    "logloss": "The mean negative log of the probability given to what happened.",
    "perplexity": "The number of equally likely tokens that would be as hard to guess.",
    "rmse": "The root of the mean squared error.",
    "mse": "The mean squared error.",
    "mae": "The mean absolute error.",
    "ece": "The mean gap between confidence and what happened.",
    "brier": "The mean squared error of the probabilities.",
    "bucket_error": "Paddle's relative calibration error.",
}
_NEITHER = {
    "actual_ctr": "The share of rows that are positive.",
    "predicted_ctr": "The mean predicted probability.",
    QUANTILE: "The value that this percentage of the rows do not pass.",
    "mean": "The weighted mean of the values.",
}
_NO_INTERVAL = (
    "count omitted total rows groups groups_skipped min max auc_error_bound auc_stderr missing_ranks"
)

_KNOWN = {
    **{name: Meaning("higher", text=text) for name, text in _HIGHER.items()},
    **{name: Meaning("lower", text=text) for name, text in _LOWER.items()},
    **{name: Meaning(text=text) for name, text in _NEITHER.items()},
    **dict.fromkeys(["", *_NO_INTERVAL.split()], Meaning(interval=False)),
    "copc": Meaning(1, text="Actual over predicted positives. 1 is calibrated."),
    "mce": Meaning("lower", interval=False, text="The greatest gap between confidence and what happened."),
}
_UNKNOWN = Meaning()

#: Figures that count successes among trials, so that one more failure moves them by a whole step.
_SHARES = {
    "acc",
    "balanced_acc",
    "precision",
    "recall",
    "f1",
    "weighted_f1",
    "micro_f1",
    "iou",
    "hit_#",
    "pass_#",
    "actual_ctr",
}
#: Figures that every row has a part in.
_MEANS = {"acc", "pass_#", "mean", "actual_ctr", "predicted_ctr", "brier", "logloss", "mae", "mse", "rmse"}
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys([*_HIGHER, *_SHARES, "predicted_ctr", "ece"], (0, 1)),
    **dict.fromkeys(["mcc", "kappa", "pearson"], (-1, 1)),
    **dict.fromkeys(["r2", "explained_variance"], (-math.inf, 1)),
    **dict.fromkeys(
        ["ne", "logloss", "rmse", "mse", "mae", "copc", "pair_ratio", "bucket_error"], (0, math.inf)
    ),
    "perplexity": (1, math.inf),
    "brier": (0, 2),
}


@lru_cache(maxsize=4096)
def family(figure: str) -> str:
    """Give a figure's name without its class or its cut-off: "f1" for "3/f1", and "ndcg_#" for "macro_ndcg_10"."""
    words = [word for word in figure.split("/") if not word.isdecimal() and word != "{}"]
    last = words[-1].removeprefix(MACRO) if words else ""
    return QUANTILE if re.fullmatch(r"p\d+(_\d+)?", last) else re.sub(r"_\d+$", "_#", last)


def meaning_of(figure: str, declared: Mapping[str, Meaning] | None = None) -> Meaning:
    """`declared` is what the figure's metric says. A user's figure with a built-in's name means the same."""
    own, name = declared or {}, family(figure)
    return (
        own.get(figure) or own.get(figure.removeprefix(MACRO)) or own.get(name) or _KNOWN.get(name, _UNKNOWN)
    )


def meaning_of_ece(bins: int) -> Meaning:
    # Each bin's gap is too large by at most its mean absolute error. The bins' variances add up to that of ece.
    ece = Meaning("lower", text=_LOWER["ece"])
    ece.bias = math.sqrt(2 * bins / math.pi)
    return ece


def level_of(figure: str) -> float | None:
    """Give 0.999 for "p99_9", and None for a figure that is no quantile."""
    return float(figure[1:].replace("_", ".")) / 100 if re.fullmatch(r"p\d+(_\d+)?", figure) else None


def is_mean(figure: str) -> bool:
    return family(figure) in _MEANS and "/" not in figure


def range_of(
    figure: str, meaning: Meaning, value: Array, lowest: Array, highest: Array
) -> tuple[Array, Array]:
    """Give the least and the greatest value that a figure can have, for each slot.

    `lowest` and `highest` are the extremes of the rows' values, or NaN. They show whether a mean is of shares.
    """
    least, most = meaning.within or _RANGES.get(family(figure), (-math.inf, math.inf))
    ends = np.full(len(value), least, float), np.full(len(value), most, float)
    if family(figure) == "mean" and not meaning.within:
        ends = np.where(lowest >= 0, 0, least), np.where((lowest >= 0) & (highest <= 1), 1, most)
    # A user's figure may have a built-in's name and another scale, as an accuracy in percent does.
    fits = (ends[0] - 1e-9 <= value) & (value <= ends[1] + 1e-9)
    return np.where(fits, ends[0], -math.inf), np.where(fits, ends[1], math.inf)


def is_share(figure: str, lowest: Array, highest: Array) -> Array:
    """Mark the slots in which a figure counts successes, as a mean of zeros and ones does."""
    is_binary = np.isin(lowest, (0, 1)) & np.isin(highest, (0, 1))
    return np.asarray((is_binary & (family(figure) == "mean")) | (family(figure) in _SHARES))


def is_estimate(meaning: Meaning, values: Iterable[object]) -> bool:
    """Integers are counts."""
    return meaning.interval and float in set(map(type, values))


#: The figures that lead a report, most telling first.
_MAIN = "auc gauc ndcg_# ne perplexity rmse r2 acc f1 copc map mrr ece mae logloss p# pass_# mean".split()  # noqa: SIM905
_MOST_MAIN = 4


def main_figures(estimates: Mapping[str, Meaning]) -> list[str]:
    """Choose the few of one metric's estimates that a verdict rests on. A user's own with a direction come first."""
    whole = [name for name in estimates if "/" not in name] or list(estimates)
    own = [
        n
        for n in whole
        if estimates[n].better is not None and estimates[n] is not meaning_of(n) and not estimates[n].bias
    ]
    known = sorted((n for n in whole if family(n) in _MAIN), key=lambda name: _MAIN.index(family(name)))
    if any(family(name) in ("ne", "perplexity") for name in known):  # These say the same, or less.
        known = [name for name in known if family(name) not in ("rmse", "mae", "logloss")]
    return list(dict.fromkeys(own + known))[:_MOST_MAIN] or whole[:_MOST_MAIN]
