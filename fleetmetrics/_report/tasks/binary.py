"""Scores against labels of 0 and 1: the curves, and a table of thresholds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ... import Metric
from ..._base.types import Array
from ..._core.part import parts_of, spec_of
from ..._kernels import formulas
from ..._kernels.grids import lower_edges, sigmoid
from ..._metrics.bucketed import Bucketed
from ..._metrics.paddle_counters import PaddleCounters
from .. import charts
from ..document import Cell, Chart, Grid, Section
from ..text import number
from .task import Subject, Task, now_and_before

#: Below this share of positives, all that matters would be squeezed into a corner of even axes.
_RARE = 0.02
_AT_A_THRESHOLD = ("flagged", "precision", "recall", "false positive rate", "F1", "accuracy")


class _Histogram(NamedTuple):
    pos: Array
    neg: Array
    #: The least probability of each bucket.
    edges: Array

    @property
    def base_rate(self) -> float:
        return float(self.pos.sum() / (self.pos.sum() + self.neg.sum()))

    @property
    def middles(self) -> Array:
        return np.clip((self.edges + np.r_[self.edges[1:], 1.0]) / 2, 1e-9, 1 - 1e-9)

    def tenths(self) -> tuple[Array, Array]:
        """Give the mean score and the share of positives in each tenth of the rows."""
        rows = self.pos + self.neg
        tenth = np.minimum((10 * (np.cumsum(rows) - rows / 2) / rows.sum()).astype(int), 9)
        shown, clicked, scored = (
            np.bincount(tenth, terms) for terms in (rows, self.pos, rows * self.middles)
        )
        return scored[shown > 0] / shown[shown > 0], clicked[shown > 0] / shown[shown > 0]

    def from_each_bucket_up(self) -> dict[str, Array]:
        hits, alarms = (np.cumsum(each[::-1])[::-1] for each in (self.pos, self.neg))
        flagged, positives, negatives = hits + alarms, hits[0], alarms[0]
        values = (
            flagged / flagged[0],
            hits / flagged,
            hits / positives,
            alarms / negatives,
            2 * hits / (flagged + positives),
            (hits + negatives - alarms) / flagged[0],
        )
        return dict(zip(_AT_A_THRESHOLD, values, strict=True))


def _histogram(metric: Metric) -> _Histogram:
    options = spec_of(metric)["options"]
    from_logits = options.get("from_logits", False)
    edges = lower_edges(options["num_thresholds"] or 0, from_logits)
    pos, neg = metric.counter("stat_pos").value, metric.counter("stat_neg").value
    return _Histogram(pos, neg, sigmoid(edges) if from_logits else edges)


def _charts(models: Mapping[str, _Histogram]) -> list[Chart]:
    rate = min(each.base_rate for each in models.values())
    is_rare = all(each.base_rate < _RARE for each in models.values())
    rocs = {name: formulas.roc_curve(*each)[:2] for name, each in models.items()}
    curves = {name: formulas.pr_curve(*each) for name, each in models.items()}
    precisions = {name: (each[0][:-1], each[1][:-1]) for name, each in curves.items()}
    return [
        Chart("ROC curve", charts.roc(rocs, max(rate / 10, 1e-9) if is_rare else None)),
        Chart("Precision and recall", charts.precision_recall(precisions, rate, is_rare)),
        Chart(
            "Calibration",
            charts.calibration({name: each.tenths() for name, each in models.items()}, is_rare),
            "by tenths of the rows",
        ),
        Chart("Score distribution", charts.scores({n: (e.middles, e.pos, e.neg) for n, e in models.items()})),
    ]


def _round_thresholds(histogram: _Histogram, flagged: Array) -> set[float]:
    """Give the tenths that the scores span, and where those are too coarse, what flags set shares of the rows."""
    used = histogram.middles[histogram.pos + histogram.neg > 0]
    tenths = {tenth / 10 for tenth in range(1, 10) if used[0] < tenth / 10 <= used[-1]}
    places = [np.count_nonzero(flagged >= share) - 1 for share in (0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.01)]
    others = {float(f"{score:.2g}") for score in histogram.middles[places]}
    return tenths | {each for each in others if each < 1 and (len(tenths) < 5 or not 0.1 <= each <= 0.9)}


def _thresholds(models: Mapping[str, _Histogram]) -> Grid:
    figures, latest = [each.from_each_bucket_up() for each in models.values()], list(models.values())[-1]
    best = float(latest.edges[np.where(latest.pos > 0, figures[-1]["F1"], 0).argmax()])
    rows = []
    for threshold in sorted({best, *_round_thresholds(latest, figures[-1]["flagged"])}):
        places = [each.edges.searchsorted(threshold, "right") - 1 for each in models.values()]
        cells = (
            now_and_before([float(own[name][place]) for own, place in zip(figures, places, strict=True)])
            for name in _AT_A_THRESHOLD
        )
        rows.append([Cell(number(threshold), badge="best F1" * (threshold == best)), *cells])
    caption = "A row is flagged if its probability is in the threshold's bucket, or above it."
    return Grid(["threshold", *_AT_A_THRESHOLD], rows, caption)


def task_of(subject: Subject) -> Task | None:
    found: dict[str, Metric] = subject.find(Bucketed, PaddleCounters)
    if not found or not all("stat_pos" in parts_of(each) for each in found.values()):
        return None
    models = {name: _histogram(each) for name, each in found.items()}
    if not all(each.pos.any() and each.neg.any() for each in models.values()):
        note = "Curves need both positive and negative rows."
        return Task(sections=[Section(subject.titled("Curves"), notes=[note])])
    rate = list(models.values())[-1].base_rate
    trivial = {"pr_auc": rate, "logloss": -rate * math.log(rate) - (1 - rate) * math.log1p(-rate)}
    main = [name for name in ("auc", "gauc", "pr_auc", "ne", "copc") if name in subject.latest]
    sections = [
        Section(subject.titled("Curves"), charts=_charts(models)),
        Section(subject.titled("Thresholds"), grids=[_thresholds(models)]),
    ]
    return Task("always predicting the average rate", trivial, main, sections=sections)
