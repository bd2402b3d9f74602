"""The page's charts, as SVG. No user's text goes into them."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .. import _formulas
from .._grids import sigmoid
from .._types import Array

_POSITIVE, _NEGATIVE, _GUIDE = "#d55e00", "#0072b2", "#999999"
_MOST_POINTS = 600
#: Below this share of positives, all that matters would be squeezed into a corner of even axes.
_RARE = 0.02
_LINES: dict[str, dict[str, Any]] = {
    "": {"color": _NEGATIVE},
    "baseline": {"color": "#7b858f", "label": "baseline"},
    "candidate": {"color": _NEGATIVE, "label": "candidate"},
}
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


class Histogram(NamedTuple):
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


#: One model, under the name "", or a baseline and a candidate.
Models = Mapping[str, Histogram]


def svg(draw: Callable[[Any], None], x_label: str, y_label: str) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 3.4), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        draw(axes)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawn = text.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", drawn[drawn.index("<svg") :])


def _thinned(x: Array, y: Array, across: Array) -> tuple[Array, Array]:
    """Keep points at even distances along the curve. `across` is x on the scale of its axis."""
    along = np.cumsum(np.abs(np.diff(across, prepend=across[0])) + np.abs(np.diff(y, prepend=y[0])))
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
    axis.set_ticks(ticks[:: -(-len(ticks) // 6)])
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda p, _: f"{100 * p:.{9 if p > 0.98 else 4}g}%"))


def _is_rare(models: Models) -> bool:
    return all(each.base_rate < _RARE for each in models.values())


def _legend(axes: Any) -> None:
    if axes.get_legend_handles_labels()[1]:
        axes.legend()


def _log_axis(axes: Any, name: str, least: float, greatest: float) -> None:
    axes.set(**{f"{name}scale": "log", f"{name}lim": (least, greatest)})
    axis = getattr(axes, f"{name}axis")
    axis.set_major_locator(LogLocator(subs=(1,) if greatest > 300 * least else (1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))


def _roc(models: Models, axes: Any) -> None:
    least = max(min(each.base_rate for each in models.values()) / 10, 1e-9) if _is_rare(models) else 0
    chance = np.geomspace(least, 1, 50) if least else [0, 1]
    axes.plot(chance, chance, "--", color=_GUIDE, linewidth=1)
    for name, each in models.items():
        false, true, _ = _formulas.roc_curve(*each)
        axes.plot(
            *_thinned(false, true, np.log(np.maximum(false, least)) if least else false), **_LINES[name]
        )
    if least:
        _log_axis(axes, "x", least, 1)
    _legend(axes)


def _precision_recall(models: Models, axes: Any) -> None:
    rate, greatest = min(each.base_rate for each in models.values()), 0.0
    axes.axhline(rate, linestyle="--", color=_GUIDE, linewidth=1, label="base rate")
    for name, each in models.items():
        precision, recall = (values[:-1] for values in _formulas.pr_curve(*each)[:2])
        axes.plot(*_thinned(recall, precision, recall), **_LINES[name])
        greatest = max(greatest, precision.max())
    axes.set(xlim=(-0.02, 1.02), ylim=(0, None))
    if _is_rare(models):
        _log_axis(axes, "y", rate / 2, min(2 * greatest, 1.1))
    _legend(axes)


def _calibration(models: Models, axes: Any) -> None:
    tenths = {name: each.tenths() for name, each in models.items()}
    shares = np.concatenate([values for pair in tenths.values() for values in pair])
    least = shares[shares > 0].min() / 1.5 if _is_rare(models) else 0
    top = min(shares.max() * (1.5 if least else 1.08), 1.02)
    axes.plot([least, top], [least, top], "--", color=_GUIDE, linewidth=1, label="calibrated")
    for name, (predicted, seen) in tenths.items():
        shown = seen >= least  # A log axis has no place for a tenth with no positives.
        style = {**_LINES[name], "label": name or "tenths of the rows"}
        axes.plot(predicted[shown], seen[shown], "o-", markersize=4, **style)
    for name in "xy" if least else "":
        _log_axis(axes, name, least, top)
    _legend(axes)


def _distribution(models: Models, axes: Any) -> None:
    odds = {name: np.log(each.middles / (1 - each.middles)) for name, each in models.items()}
    used = np.concatenate([odds[name][each.pos + each.neg > 0] for name, each in models.items()])
    bins = np.linspace(used.min() - 0.01, used.max() + 0.01, 41)
    for name, each in models.items():
        for weights, colour, kind in ((each.neg, _NEGATIVE, "negatives"), (each.pos, _POSITIVE, "positives")):
            shares = np.histogram(odds[name], bins, weights=weights / weights.sum())[0]
            style = (
                {"linewidth": 1.5} if name == "candidate" else {"fill": True, "alpha": 0.25 if name else 0.5}
            )
            axes.stairs(shares, sigmoid(bins), color=colour, label=f"{name} {kind}".strip(), **style)
    _odds_axis(axes, *sigmoid(bins[[0, -1]]))
    axes.set_ylim(0, axes.get_ylim()[1] * (1.25 if len(models) > 1 else 1))
    axes.legend(ncols=len(models))


def charts(models: Models) -> Iterator[tuple[str, str]]:
    """Yield the title and the SVG of each chart. Both classes must have rows."""
    log = ", on a log scale" if _is_rare(models) else ""
    for title, draw, x_label, y_label in (
        ("ROC curve", _roc, f"false positive rate{log}", "true positive rate"),
        ("Precision and recall", _precision_recall, "recall", f"precision{log}"),
        ("Calibration", _calibration, f"mean score{log}", f"share of positives{log}"),
        ("Score distribution", _distribution, "score, on a log-odds scale", "share of the class"),
    ):
        yield title, svg(partial(draw, models), x_label, y_label)
