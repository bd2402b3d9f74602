"""One of every kind of metric, with rows to feed it, and the helpers that many tests share."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm

from .own_metrics import Everything, Panel, Wrappers

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"


def shared(name):
    if not SHARED.is_dir():
        pytest.skip(f"the real predictions are not at {SHARED}")
    return SHARED / name


def shared_table(name):
    with open(shared(name), newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t" if name.endswith(".tsv") else ",")
    return {title: np.array(cells) for title, cells in zip(header, zip(*rows, strict=True), strict=True)}


def assert_same(figures, expected, rel=1e-12):
    assert figures == pytest.approx(expected, rel=rel, abs=1e-15, nan_ok=True)
    assert {name: type(value) for name, value in figures.items()} == {n: type(v) for n, v in expected.items()}


def without_marks(state):
    """Marks say where rows are from, and are random."""
    return {name: array for name, array in state.items() if not name.endswith(":marks")}


def assert_same_state(state, expected):
    state, expected = without_marks(state), without_marks(expected)
    assert state.keys() == expected.keys()
    for name in state:
        np.testing.assert_array_equal(state[name], expected[name], name)


def grouped_by_sklearn(pred, label, group, weight=None):
    weight = np.ones(len(pred)) if weight is None else weight
    members = {}
    for row, key in enumerate(np.asarray(group, object)):
        if weight[row]:
            members.setdefault(key, []).append(row)
    scored = [rows for rows in members.values() if len(set(label[rows])) == 2]
    aucs = [roc_auc_score(label[rows], pred[rows], sample_weight=weight[rows]) for rows in scored]
    return {
        "gauc": float(np.average(aucs, weights=[weight[rows].sum() for rows in scored])),
        "uauc": float(np.mean(aucs)),
        "groups": len(scored),
        "groups_skipped": len(members) - len(scored),
        "count": int(np.count_nonzero(weight)),
    }


class Spread(fm.Metric):
    """A user's metric."""

    def __init__(self, power=1):
        self.power = power
        self.sum = self.counter("sum")
        self.rows = self.counter("rows", dtype="int64")
        self.peak = self.counter("peak", reduce="max")

    def update(self, value, weight=None):
        kept = np.asarray(value)[np.asarray(weight) > 0] if weight is not None else np.asarray(value)
        self.rows += len(kept)
        if np.isnan(kept).any():
            raise fm.InputError("value holds nan")
        self.sum += (kept**self.power).sum()
        self.peak.update(kept.max(initial=-np.inf))

    def calculate(self):
        return {"moment": self.sum / self.rows, "peak": self.peak, "rows": self.rows}


def binary(rng, n):
    pred = rng.random(n).round(2)
    return {"pred": pred, "label": (rng.random(n) < pred).astype(np.int64)}


def logits(rng, n):
    return {"pred": rng.normal(0, 5, n).astype(np.float32), "label": rng.random(n) < 0.4}


def classes(rng, n):
    return {"pred": rng.integers(0, 4, (n, 5)).astype(np.float32), "label": rng.integers(0, 5, n)}


def values(rng, n):
    return {"value": rng.normal(3, 2, n)}


def losses(rng, n):
    return {"value": rng.exponential(2, n)}


def verdicts(rng, n):
    return {"value": (rng.random(n) < 0.3).astype(np.int64)}


def probabilities(rng, n):
    counts = rng.integers(1, 6, (n, 3))
    return {"pred": counts / counts.sum(axis=1, keepdims=True), "label": rng.integers(0, 3, n)}


def tags(rng, n):
    pred = rng.random((n, 3)).round(1)
    return {"pred": pred, "label": (rng.random((n, 3)) < pred).astype(np.int64)}


def graded(rng, n):
    return {"pred": rng.integers(0, 9, n) / 4, "label": rng.choice([0, 0, 0, 1, 2], n)}


def lists(rng, n):
    return graded(rng, (n, 4))


def targets(rng, n):
    label = rng.normal(3, 2, (n, 2))
    return {"pred": label + rng.normal(0.2, 1, (n, 2)), "label": label}


def plus(draw, **keys):
    return lambda rng, n: {**draw(rng, n), **{name: rng.choice(each, n) for name, each in keys.items()}}


@dataclass
class Case:
    make: Callable
    draw: Callable
    #: Whether a stat file gives its figures, and not only its counters.
    built_in: bool = True

    def rows(self, seed, n=300, weighted=True):
        rng = np.random.default_rng(seed)
        rows = self.draw(rng, n)
        return {**rows, "weight": rng.choice([0, 0.25, 1, 3.5], n)} if weighted else rows

    def fed(self, rows, where=slice(None)):
        metric = self.make()
        metric.update(**{name: column[where] for name, column in rows.items()})
        return metric


COUNTRIES = ["de", "日本", "us", "a/b", ""]
CASES = {
    "auc": Case(fm.AUC, binary),
    "auc-even": Case(lambda: fm.AUC(num_thresholds=200, nan_policy="omit"), binary),
    "ctr": Case(fm.CTR, binary),
    "ctr-even": Case(lambda: fm.CTR(num_thresholds=4095), binary),
    "ctr-logits": Case(lambda: fm.CTR(from_logits=True), logits),
    "accuracy": Case(fm.Accuracy, binary),
    "top-2": Case(lambda: fm.Accuracy(k=2), classes),
    "precision": Case(fm.PrecisionRecall, binary),
    "macro": Case(lambda: fm.PrecisionRecall(num_classes=5), classes),
    "regression": Case(fm.Regression, logits),
    "mean": Case(fm.Mean, values),
    "exact": Case(fm.ExactAUC, binary),
    "grouped": Case(fm.GroupedAUC, plus(binary, group=np.arange(-20, 20))),
    "grouped-text": Case(fm.GroupedAUC, plus(logits, group=COUNTRIES)),
    "ctr-sampled": Case(lambda: fm.CTR(num_thresholds=99, negative_rate=0.25, soft_labels=True), binary),
    "classification": Case(lambda: fm.Classification(5, per_class=True, ignore_index=4), classes),
    "multiclass-auc": Case(lambda: fm.MulticlassAUC(3), probabilities),
    "multilabel": Case(lambda: fm.MultiLabel(3), tags),
    "calibration": Case(fm.Calibration, probabilities),
    "perplexity": Case(fm.Perplexity, classes),
    "perplexity-losses": Case(lambda: fm.Perplexity(from_losses=True), losses),
    "pass-at-k": Case(lambda: fm.PassAtK(k=(1, 3)), plus(verdicts, group=np.arange(8))),
    "quantiles": Case(fm.Quantiles, values),
    "r2": Case(lambda: fm.R2(outputs=2), targets),
    "ranking": Case(lambda: fm.Ranking(k=(1, 5)), plus(graded, group=np.arange(40))),
    "ranking-lists": Case(lambda: fm.Ranking(k=2, gain="exponential"), lists),
    "sliced": Case(lambda: fm.Sliced(fm.CTR()), plus(binary, by=COUNTRIES)),
    "sliced-mean": Case(lambda: fm.Sliced(fm.Mean()), plus(values, by=np.arange(-3, 90))),
    "sliced-exact": Case(lambda: fm.Sliced(fm.ExactAUC()), plus(binary, by=[1, 2, 3])),
    "sliced-grouped": Case(lambda: fm.Sliced(fm.GroupedAUC()), plus(binary, by=[1, 2], group=COUNTRIES)),
    "windowed": Case(lambda: fm.Windowed(fm.CTR(), 4), binary),
    "windowed-mean": Case(lambda: fm.Windowed(fm.Mean(), 4), values),
    "windowed-exact": Case(lambda: fm.Windowed(fm.ExactAUC(), 4), logits),
    "windowed-sliced": Case(lambda: fm.Windowed(fm.Sliced(fm.AUC()), 4), plus(binary, by=COUNTRIES)),
    "bars": Case(lambda: fm.ErrorBars(fm.CTR(), folds=4), plus(binary, unit=np.arange(60))),
    "bars-sliced-grouped": Case(
        lambda: fm.ErrorBars(fm.Sliced(fm.GroupedAUC()), folds=3),
        plus(binary, by=[1, 2], group=np.arange(20)),
    ),
    "windowed-bars": Case(
        lambda: fm.Windowed(fm.ErrorBars(fm.Sliced(fm.Mean()), folds=3), 4),
        plus(values, by=COUNTRIES, unit=list("abcdefghij")),
    ),
    "custom": Case(lambda: Spread(2), values, built_in=False),
    "sliced-custom": Case(lambda: fm.Sliced(Spread()), plus(values, by=[7, 8]), built_in=False),
    "declared": Case(Everything, plus(binary, group=np.arange(9)), built_in=False),
    "sliced-declared": Case(
        lambda: fm.Sliced(Everything()), plus(binary, by=[1, 2], group=COUNTRIES), built_in=False
    ),
    "of-metrics": Case(Panel, plus(binary, group=COUNTRIES), built_in=False),
    "of-wrappers": Case(Wrappers, plus(binary, by=[1, 2]), built_in=False),
    "sliced-of-metrics": Case(
        lambda: fm.Sliced(Panel()), plus(binary, by=[1, 2], group=[4, 5, 6]), built_in=False
    ),
    "windowed-custom": Case(lambda: fm.Windowed(Spread(), 2), values, built_in=False),
}

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())


def whole_scope(where=slice(None), seed=5):
    """Every built-in metric, and each kind of counter."""
    scope = fm.Scope(
        {name: case.fed(case.rows(seed, 60), where) for name, case in CASES.items() if case.built_in}
    )
    scope["inner"] = inner = fm.Scope()
    for value in np.arange(60)[where]:
        inner.counter("seen", dtype="int64").update(1)
        inner.counter("peak", reduce="max").update(value)
    inner.counter("seen", dtype="int64"), inner.counter("peak", reduce="max")
    inner.counter("untouched", 2, "int64", "min")
    return scope
