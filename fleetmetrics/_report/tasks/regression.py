"""Predicted numbers: the bias, the residuals, and the errors of always predicting the mean."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ... import R2, Regression
from ..._base.types import Array
from ..._metrics.evaluation import RegressionEvaluation
from ..._metrics.residuals import Residuals
from .. import charts
from ..comparison_text import signed
from ..document import Card, Chart, Section, short
from .task import Subject, Task

_BINS, _PARTS = 40, 20
#: The histogram of residuals leaves out this share of the rows at each end, or one outlier would squeeze it.
_TAIL = 0.005


def _by_prediction(residuals: Residuals) -> tuple[Array, Array, Array]:
    predicted, weight, above, below, square = residuals.histogram("pred", "above", "below", "square")
    part = (_PARTS * (np.cumsum(weight) - weight / 2) / weight.sum()).astype(int)
    rows = np.bincount(part, weight)
    x, mean, mean_square = (
        np.bincount(part, each)[rows > 0] / rows[rows > 0]
        for each in (predicted * weight, above - below, square)
    )
    return x, mean, np.sqrt(np.maximum(mean_square - mean**2, 0))


def _charts(models: Mapping[str, Residuals]) -> list[Chart]:
    histograms, ends = {name: each.histogram("residual") for name, each in models.items()}, [0.0]
    for values, weight in histograms.values():
        ends += values[np.searchsorted(np.cumsum(weight) / weight.sum(), [_TAIL, 1 - _TAIL])].tolist()
    bins = np.histogram_bin_edges(ends, _BINS)
    shares = {n: np.histogram(v, bins, weights=w / w.sum())[0] for n, (v, w) in histograms.items()}
    parts = {name: _by_prediction(each) for name, each in models.items()}
    return [
        Chart("Residuals", charts.residuals(shares, bins), "the middle 99% of the rows"),
        Chart("Residuals by prediction", charts.residuals_by_prediction(parts), "in 20 parts"),
    ]


def _trivial_mae(residuals: Residuals, mean: float, deviation: float) -> dict[str, float]:
    """The histogram cannot give it for labels that lie close together and far from 0."""
    values, weight = residuals.histogram("label")
    is_fine = abs(mean) < 50 * deviation and np.abs(values).max() < 1e37
    return {"mae": float(np.average(np.abs(values - mean), weights=weight))} if is_fine else {}


def _biases(subject: Subject) -> list[float]:
    """Give each model's mean prediction minus the mean label, where that is known."""
    if residuals := subject.find(Residuals):
        return [each.totals()["moments"].mean.item() for each in residuals.values()]
    errors = [each.totals()["moments"].mean[..., 2] for each in subject.find(R2).values()]
    return [-each.item() for each in errors] if all(each.size == 1 for each in errors) else []


def task_of(subject: Subject) -> Task | None:
    if not any(subject.find(kind) for kind in (Regression, RegressionEvaluation, R2)):
        return None
    if not all(own.get("count") for own in subject.figures.values()):
        return None
    trivial, residuals, cards, finding = {}, subject.find(Residuals), [], ""
    if evaluations := list(subject.find(RegressionEvaluation).values()):
        labels = evaluations[-1].totals()["labels"]
        trivial = {"mse": labels.variance.item(), "rmse": math.sqrt(labels.variance.item())}
        if residuals:
            trivial.update(_trivial_mae(list(residuals.values())[-1], labels.mean.item(), trivial["rmse"]))
    if biases := _biases(subject):
        definition = "The mean prediction minus the mean label. 0 is best."
        name = f"{subject.name}/bias".lstrip("/")
        cards = [Card(name, " → ".join(map(signed, biases)), ["trivial model: 0"], definition)]
        if biases[-1] ** 2 > 0.1 * subject.latest.get("mse", math.inf) > 0:
            way = "high" if biases[-1] > 0 else "low"
            finding = f"Its predictions are too {way} by {short(abs(biases[-1]))} on average."
    drawn, notes = _charts(residuals) if residuals else [], []
    if not residuals:
        notes = [
            "Stat files hold no residuals. To see those, give the predictions to `fleetmetrics eval --html`."
        ]
        if names := [name for name in ("rmse", "mae", "r2", "pearson") if name in subject.latest][:2]:
            values = {
                n or "model": [own.get(name, math.nan) for name in names]
                for n, own in subject.figures.items()
            }
            values.update(
                {"trivial model": [trivial.get(name, math.nan) for name in names]} if trivial else {}
            )
            drawn = [Chart("Errors" if "rmse" in names else "Fit", charts.side_by_side(names, values))]
    if not trivial and "r2" not in subject.latest:
        notes.append("Only fm.R2 keeps the labels' variance, by which a model is set beside a trivial one.")
    section = Section(subject.titled("Errors"), charts=drawn, notes=notes)
    return Task("always predicting the mean", trivial, cards=cards, sections=[section], finding=finding)
