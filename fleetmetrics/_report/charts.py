"""The pages' charts, as SVG. No user's text goes into them. The curves are those of `plot()`."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from .._base.types import Array
from .._figures import plots
from .._kernels.grids import sigmoid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: For one model, under the name "", or for a baseline and a candidate: the x and the y of some points.
Lines = Mapping[str, tuple[Array, Array]]

_BLUE, _ORANGE, _GREY, _PALE = "#0072b2", "#d55e00", "#7b858f", "#c5cbd2"
_COLOURS = {"": _BLUE, "model": _BLUE, "candidate": _BLUE, "baseline": _GREY}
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


@contextmanager
def _new_axes(models: Mapping[str, object], **labels: str) -> Iterator[Axes]:
    with rc_context(_STYLE):
        axes = Figure(figsize=(4.6, 3.4), layout="constrained").add_subplot(**labels)
        axes.set_prop_cycle(color=[_COLOURS.get(name, _PALE) for name in models] or [_BLUE])
        yield axes


def _svg(axes: Axes) -> str:
    if axes.get_legend_handles_labels()[1] and not axes.get_legend():
        axes.legend()
    text, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawn = text.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", drawn[drawn.index("<svg") :])


def _thinned(x: Array, y: Array, across: Array) -> tuple[Array, Array]:
    """Keep points at even distances along the curve. `across` is x on the scale of its axis."""
    along = np.cumsum(np.abs(np.diff(across, prepend=across[0])) + np.abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MOST_POINTS)).clip(0, len(x) - 1))
    return x[kept], y[kept]


def _log_axis(axes: Axes, name: str, least: float, greatest: float) -> None:
    axis = getattr(axes, f"{name}axis")
    axes.set(**{f"{name}scale": "log", f"{name}lim": (least, greatest)})
    axis.set_label_text(f"{axis.get_label_text()}, on a log scale")
    axis.set_major_locator(LogLocator(subs=(1,) if greatest > 300 * least else (1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))


def _odds_axis(axes: Axes, low: float, high: float) -> None:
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


def roc(lines: Lines, log_from: float | None) -> str:
    with _new_axes(lines) as axes:
        for name, (false, true) in lines.items():
            across = np.log(np.maximum(false, log_from)) if log_from else false
            plots.roc(*_thinned(false, true, across), axes, name or None)
        if log_from:
            _log_axis(axes, "x", log_from, 1)
        return _svg(axes)


def precision_recall(lines: Lines, base_rate: float, is_log: bool) -> str:
    with _new_axes(lines) as axes:
        axes.axhline(base_rate, linestyle=":", color=_GREY, linewidth=1, label="base rate")
        for name, (precision, recall) in lines.items():
            plots.precision_recall(*_thinned(recall, precision, recall)[::-1], axes, name or None)
        if is_log:
            greatest = max(precision.max() for precision, _ in lines.values())
            _log_axis(axes, "y", base_rate / 2, min(2 * greatest, 1.1))
        return _svg(axes)


def calibration(lines: Lines, is_log: bool) -> str:
    with _new_axes(lines) as axes:
        for name, (predicted, seen) in lines.items():
            shown = seen > 0 if is_log else seen >= 0  # A log axis has no place for a part with no positives.
            plots.reliability(predicted[shown], seen[shown], axes, name or None)
        shares = np.concatenate([values for pair in lines.values() for values in pair])
        for name in "xy" if is_log else "":
            _log_axis(axes, name, shares[shares > 0].min() / 1.5, min(shares.max() * 1.5, 1.02))
        return _svg(axes)


def _stairs(axes: Axes, name: str, shares: Array, bins: Array, colour: str, label: str) -> None:
    is_filled = name != "candidate"
    alpha = (0.25 if name else 0.5) if is_filled else 1
    axes.stairs(
        shares, bins, color=colour, label=label, fill=is_filled, alpha=alpha, lw=1.5 * (not is_filled)
    )


def scores(models: Mapping[str, tuple[Array, Array, Array]]) -> str:
    """Each model gives some scores, and the weight of the positives and of the negatives at each."""
    odds = {name: np.log(p / (1 - p)) for name, (p, _, _) in models.items()}
    used = np.concatenate([odds[name][pos + neg > 0] for name, (_, pos, neg) in models.items()])
    bins = np.linspace(used.min() - 0.01, used.max() + 0.01, 41)
    with _new_axes(models, xlabel="score, on a log-odds scale", ylabel="share of the class") as axes:
        for name, (_, pos, neg) in models.items():
            for weights, colour, kind in ((neg, _BLUE, "negatives"), (pos, _ORANGE, "positives")):
                shares = np.histogram(odds[name], bins, weights=weights / weights.sum())[0]
                _stairs(axes, name, shares, sigmoid(bins), colour, f"{name} {kind}".strip())
        _odds_axis(axes, *sigmoid(bins[[0, -1]]))
        axes.set_ylim(0, axes.get_ylim()[1] * (1.25 if len(models) > 1 else 1))
        axes.legend(ncols=len(models))
        return _svg(axes)


def residuals(shares: Mapping[str, Array], bins: Array) -> str:
    with _new_axes(shares, xlabel="prediction minus label", ylabel="share of the rows") as axes:
        for name, own in shares.items():
            _stairs(axes, name, own, bins, _COLOURS[name], name)
        axes.axvline(0, linestyle=":", color="black", linewidth=1)
        return _svg(axes)


def residuals_by_prediction(models: Mapping[str, tuple[Array, Array, Array]]) -> str:
    """Each model gives the mean prediction of some parts of the rows, and their residuals' mean and deviation."""
    with _new_axes(models, xlabel="prediction", ylabel="prediction minus label: mean ± deviation") as axes:
        axes.axhline(0, linestyle=":", color="black", linewidth=1)
        for name, (predicted, mean, deviation) in models.items():
            axes.errorbar(predicted, mean, deviation, fmt="o-", markersize=4, elinewidth=0.7, label=name)
        return _svg(axes)


def side_by_side(names: Sequence[str], models: Mapping[str, Sequence[float]]) -> str:
    """Draw a bar for each of the figures named, and each model."""
    with _new_axes(models) as axes:
        height = 0.8 / len(models)
        for place, (name, values) in enumerate(models.items()):
            places = np.arange(len(names)) + (place + 0.5) * height - 0.4
            drawn = axes.barh(places, np.where(np.isfinite(values), values, np.nan), height, label=name)
            axes.bar_label(drawn, fmt="%.3g", padding=2, fontsize=7)
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.grid(visible=False, axis="y")
        if len(models) > 1:
            axes.legend(ncols=len(models), loc="lower center", bbox_to_anchor=(0.5, 1))
        return _svg(axes)


def by_step(steps: Array, values: Array, band: Sequence[Array]) -> str:
    with _new_axes({}, xlabel="step") as axes:
        if band:
            axes.fill_between(steps, band[0], band[1], color=_BLUE, alpha=0.2, linewidth=0)
        axes.plot(steps, values, ".-" if len(steps) < 50 else "-", linewidth=1.3, gid="values")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        return _svg(axes)
