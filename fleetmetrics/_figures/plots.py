"""Curves and matrices, drawn with matplotlib. Each function draws on the axes given, or on new ones, and gives them."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import FleetMetricsError
from .._base.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A matrix of up to this many classes has each cell's number written in it.
_MOST_NUMBERED = 20


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    if find_spec("matplotlib") is None:
        raise FleetMetricsError(
            "plot() needs the extra fleetmetrics[report]. In the project's folder, run "
            '`pip install ".[report]"`, or anywhere `pip install matplotlib`.'
        )
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5, 4.5), layout="constrained")[1]


def _curve(ax: Axes | None, x: Array, y: Array, names: tuple[str, str], label: object, **style: Any) -> Axes:
    ax = _axes(ax)
    ax.plot(x, y, label=None if label is None else str(label), **style)
    ax.set(xlabel=names[0], ylabel=names[1])
    if label is not None:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _with_diagonal(ax: Axes, end: float) -> Axes:
    along = np.r_[0, np.geomspace(end / 1e9, end, 90)]  # On a log axis it is no straight line.
    ax.plot(along, along, color="0.6", linestyle=":", linewidth=1, zorder=1)
    return ax


def roc(false_rates: Array, true_rates: Array, ax: Axes | None, label: object) -> Axes:
    return _with_diagonal(
        _curve(ax, false_rates, true_rates, ("false positive rate", "true positive rate"), label), 1
    )


def precision_recall(precisions: Array, recalls: Array, ax: Axes | None, label: object) -> Axes:
    # In steps, since the area under those is the average precision.
    ax = _curve(ax, recalls, precisions, ("recall", "precision"), label, drawstyle="steps-post")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def reliability(predicted: Array, observed: Array, ax: Axes | None, label: object) -> Axes:
    ax = _curve(ax, predicted, observed, ("predicted probability", "observed share"), label, marker="o")
    return _with_diagonal(ax, float(np.nan_to_num(np.r_[predicted, observed]).max(initial=0)) or 1)


def confusion(matrix: Array, ax: Axes | None) -> Axes:
    ax = _axes(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=matrix.max() or 1)
    ax.set(xlabel="predicted class", ylabel="true class")
    if len(matrix) > _MOST_NUMBERED:
        ax.figure.colorbar(image, ax=ax)
        return ax
    ax.set(xticks=range(len(matrix)), yticks=range(len(matrix)))
    for (row, column), value in np.ndenumerate(matrix):
        text = f"{value:.0f}" if value.is_integer() and value < 1e6 else f"{value:.3g}"
        colour = "white" if value > matrix.max() / 2 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, size=min(10, 90 / len(matrix)))
    return ax
