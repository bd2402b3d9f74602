"""The page's charts, as SVG. No user's text goes into them."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from .. import _formulas
from .._grids import lower_edges, sigmoid
from .._types import Array

_POSITIVE, _NEGATIVE, _GUIDE = "#d55e00", "#0072b2", "#999999"
_MOST_POINTS = 600
_STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
}


def svg(draw: Callable[[Any], None], x_label: str, y_label: str) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 3.4), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        draw(axes)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawn = text.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", drawn[drawn.index("<svg") :])


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """Keep points at even distances along the curve."""
    along = np.cumsum(np.abs(np.diff(x, prepend=x[0])) + np.abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MOST_POINTS)).clip(0, len(x) - 1))
    return x[kept], y[kept]


def _odds_axis(axes: Any, low: float, high: float) -> None:
    """A log-odds scale gives 0.01% as much room as 50%."""
    axes.set(xscale="logit", xlim=(low, high))
    small = [step * 10.0**-power for power in range(1, 10) for step in (1, 2, 5)]
    decades = [0.5, *small[::3], *(1 - p for p in small[::3])]
    choices = decades, [*small, *(1 - p for p in small)], np.linspace(low, high, 4).tolist()
    ticks = next(t for t in (sorted({p for p in c if low <= p <= high}) for c in choices) if len(t) >= 3)
    axis = axes.xaxis
    axis.set_ticks(ticks[:: -(-len(ticks) // 7)])
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda p, _: f"{100 * p:.{9 if p > 0.98 else 4}g}%"))


def charts(pos: Array, neg: Array, thresholds: int, from_logits: bool) -> Iterator[tuple[str, str]]:
    """Yield the title and the SVG of each chart. Both classes must have rows."""
    edges = lower_edges(thresholds, from_logits)
    fences = np.r_[sigmoid(edges) if from_logits else edges, 1.0]
    middles = np.clip((fences[:-1] + fences[1:]) / 2, 1e-9, 1 - 1e-9)
    rows = pos + neg
    share_below = (np.cumsum(rows) - rows / 2) / rows.sum()

    def roc(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], "--", color=_GUIDE, linewidth=1)
        axes.plot(*_thinned(*_formulas.roc_curve(pos, neg, edges)[:2]), color=_NEGATIVE)

    def precision_recall(axes: Any) -> None:
        precision, recall, _ = _formulas.pr_curve(pos, neg, edges)
        axes.axhline(pos.sum() / rows.sum(), linestyle="--", color=_GUIDE, linewidth=1, label="base rate")
        axes.plot(*_thinned(recall[:-1], precision[:-1]), color=_NEGATIVE)
        axes.set(xlim=(-0.02, 1.02), ylim=(0, None))
        axes.legend()

    def calibration(axes: Any) -> None:
        tenth = np.minimum((10 * share_below).astype(int), 9)
        shown, clicked, scored = (np.bincount(tenth, terms) for terms in (rows, pos, rows * middles))
        predicted, seen = scored[shown > 0] / shown[shown > 0], clicked[shown > 0] / shown[shown > 0]
        top = min(1.08 * max(predicted.max(), seen.max()), 1.02)
        axes.plot([0, top], [0, top], "--", color=_GUIDE, linewidth=1, label="calibrated")
        axes.plot(predicted, seen, "o-", color=_NEGATIVE, markersize=4, label="tenths of the rows")
        axes.legend()

    def distribution(axes: Any) -> None:
        odds = np.log(middles / (1 - middles))
        ends = np.array([odds[rows > 0].min() - 0.01, odds[rows > 0].max() + 0.01])
        bins = np.linspace(ends[0], ends[1], 41)
        for weights, colour, name in ((neg, _NEGATIVE, "negatives"), (pos, _POSITIVE, "positives")):
            shares = np.histogram(odds, bins, weights=weights / weights.sum())[0]
            axes.stairs(shares, sigmoid(bins), fill=True, alpha=0.5, color=colour, label=name)
        _odds_axis(axes, *sigmoid(ends))
        axes.legend()

    yield "ROC curve", svg(roc, "false positive rate", "true positive rate")
    yield "Precision and recall", svg(precision_recall, "recall", "precision")
    yield "Calibration", svg(calibration, "mean score", "share of positives")
    yield "Score distribution", svg(distribution, "score, on a log-odds scale", "share of the class")
