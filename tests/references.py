"""The figures of the metrics of classes, lists and values, by scikit-learn, numpy or brute force.

Each function takes a metric's columns, and gives every figure that it has an opinion on.
"""

import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import fleetmetrics as fm

from . import cases


def classification(pred, label, weight=None):
    guess, w = pred.argmax(axis=1) if pred.ndim == 2 else pred, {"sample_weight": weight}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        precision, recall, f1, _ = sk.precision_recall_fscore_support(label, guess, average="macro", **w)
        return {
            "acc": sk.accuracy_score(label, guess, **w),
            "balanced_acc": sk.balanced_accuracy_score(label, guess, **w),
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "iou": sk.jaccard_score(label, guess, average="macro", **w),
            "weighted_f1": sk.f1_score(label, guess, average="weighted", **w),
            "mcc": sk.matthews_corrcoef(label, guess, **w),
            "kappa": sk.cohen_kappa_score(label, guess, **w),
        }


def multiclass_auc(pred, label, weight=None):
    one_hot = np.eye(pred.shape[1])[label]
    return {
        "auc": sk.roc_auc_score(label, pred, multi_class="ovr", sample_weight=weight),
        "pr_auc": sk.average_precision_score(one_hot, pred, sample_weight=weight),
        "logloss": sk.log_loss(label, pred, sample_weight=weight),
    }


def multilabel(pred, label, weight=None, cut=0.5):
    w = {"sample_weight": weight}
    return {
        "auc": sk.roc_auc_score(label, pred, **w),
        "map": sk.average_precision_score(label, pred, **w),
        "f1": sk.f1_score(label, pred >= cut, average="macro", **w),
        "micro_auc": sk.roc_auc_score(label, pred, average="micro", **w),
        "micro_f1": sk.f1_score(label, pred >= cut, average="micro", **w),
    }


def calibration(pred, label, weight=None, bins=15):
    """The weights must be whole quarters, since scikit-learn's curve takes none and the rows are repeated."""
    brier = sk.brier_score_loss(label, pred, sample_weight=weight)
    if pred.ndim == 2:
        pred, label = pred.max(axis=1), pred.argmax(axis=1) == label
    repeats = 1 if weight is None else (4 * weight).astype(int)
    pred, label = np.repeat(pred, repeats), np.repeat(label, repeats)
    gaps = np.abs(np.subtract(*calibration_curve(label, pred, n_bins=bins, strategy="uniform")))
    sizes = np.unique(np.digitize(pred, np.linspace(0, 1, bins + 1)[1:-1], right=True), return_counts=True)[1]
    return {"ece": np.average(gaps, weights=sizes), "mce": gaps.max(), "brier": brier}


def perplexity(pred, label, weight=None):
    loss = np.average(-log_softmax(pred.astype(float), axis=1)[np.arange(len(label)), label], weights=weight)
    return {
        "perplexity": math.exp(loss),
        "logloss": loss,
        "acc": np.average(pred.argmax(axis=1) == label, weights=weight),
    }


def quantiles(value, weight=None):
    repeated = np.repeat(value, 1 if weight is None else (4 * weight).astype(int))
    found = np.quantile(repeated, [0.5, 0.9, 0.99], method="inverted_cdf")
    return {
        **dict(zip(("p50", "p90", "p99"), found, strict=True)),
        "min": value.min(),
        "max": value.max(),
        "mean": repeated.mean(),
    }


def r2(pred, label, weight=None):
    columns = zip(pred.reshape(len(pred), -1).T, label.reshape(len(pred), -1).T, strict=True)
    covariances = [np.cov(p, y, aweights=weight) for p, y in columns]
    return {
        "r2": sk.r2_score(label, pred, sample_weight=weight),
        "explained_variance": sk.explained_variance_score(label, pred, sample_weight=weight),
        "pearson": np.mean([c[0, 1] / math.sqrt(c[0, 0] * c[1, 1]) for c in covariances]),
    }


def sampled_ctr(pred, label, weight=None, rate=0.25):
    weight = np.ones(len(pred)) if weight is None else weight
    p, y = np.tile(pred / (pred + (1 - pred) / rate), 2), np.repeat([1, 0], len(pred))
    w = np.r_[weight * label, weight * (1 - label) / rate]
    return {
        "auc": sk.roc_auc_score(y, p, sample_weight=w),
        "pr_auc": sk.average_precision_score(y[w > 0], p[w > 0], sample_weight=w[w > 0]),
        "logloss": sk.log_loss(y, p, sample_weight=w),
        "mae": sk.mean_absolute_error(y, p, sample_weight=w),
        "mse": sk.mean_squared_error(y, p, sample_weight=w),
        "actual_ctr": np.average(y, weights=w),
        "predicted_ctr": np.average(p, weights=w),
    }


def _of_one_order(gains, ks):
    def dcg(gains, k):
        return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:k]))

    places = [place + 1 for place, gain in enumerate(gains) if gain > 0]
    figures = {
        "mrr": 1 / places[0],
        "map": sum((found + 1) / place for found, place in enumerate(places)) / len(places),
        "right": sum(a > b for a, b in itertools.combinations(gains, 2)),
        "wrong": sum(a < b for a, b in itertools.combinations(gains, 2)),
    }
    for k in ks:
        hits = sum(place <= k for place in places)
        figures[f"ndcg_{k}"] = dcg(gains, k) / dcg(sorted(gains, reverse=True), k)
        figures.update({f"precision_{k}": hits / k, f"recall_{k}": hits / len(places), f"hit_{k}": hits > 0})
    return figures


def ranking(pred, label, weight=None, group=None, ks=(1, 3), gain=lambda grade: grade):
    """Every order of each group's tied scores is tried."""
    weight = np.ones(len(pred)) if weight is None else weight
    if group is None:
        group, weight = (np.repeat(each, pred.shape[1]) for each in (np.arange(len(pred)), weight))
    members = defaultdict(list)
    for key, *row in zip(
        group.tolist(), pred.ravel().tolist(), label.ravel().tolist(), weight.tolist(), strict=True
    ):
        members[key].append(row)
    scored, sums = (
        [rows for rows in members.values() if any(grade for _, grade, _ in rows)],
        defaultdict(float),
    )
    for rows in scored:
        ties = [
            [gain(g) for s, g, _ in rows if s == score]
            for score in sorted({s for s, _, _ in rows}, reverse=True)
        ]
        orders = list(itertools.product(*(set(itertools.permutations(tie)) for tie in ties)))
        share = sum(w for _, _, w in rows) / len(rows) / len(orders)
        for order in orders:
            for name, value in {"weight": 1, **_of_one_order(sum(order, ()), ks)}.items():
                sums[name] += share * value
    right, wrong, total = (sums.pop(name) for name in ("right", "wrong", "weight"))
    counts = {"groups": len(scored), "groups_skipped": len(members) - len(scored)}
    return {
        **{name: each / total for name, each in sums.items()},
        "pair_ratio": right / wrong if wrong else math.inf,
        **counts,
    }


def soft(rng, n):
    return {"pred": rng.integers(1, 20, n) / 20, "label": rng.choice([0, 0.3, 1], n)}


def of_logits(reference):
    return lambda pred, **rest: reference(softmax(pred.astype(float), axis=1), **rest)


@dataclass
class Reference(cases.Case):
    figures: Callable = None
    rel: float = 1e-9

    def check(self, figures, rows, where=slice(None), prefix=""):
        rows = {name: column[where] for name, column in rows.items()}
        if "weight" in rows:
            rows = {name: column[rows["weight"] > 0] for name, column in rows.items()}
        expected = {**self.figures(**rows), "count": len(next(iter(rows.values())))}
        assert {name: figures[prefix + name] for name in expected} == pytest.approx(
            expected, rel=self.rel, abs=1e-12
        )


def _real_logits(rng, n):
    return {"pred": rng.normal(0, 2, (n, 4)).astype(np.float32), "label": rng.integers(0, 4, n)}


# Where a metric has buckets, the scores lie further apart than those, and so the figures are exact.
REFERENCES = {
    "classification": Reference(lambda: fm.Classification(5), cases.classes, figures=classification),
    "multiclass-auc": Reference(lambda: fm.MulticlassAUC(3), cases.probabilities, figures=multiclass_auc),
    "multilabel": Reference(lambda: fm.MultiLabel(3), cases.tags, figures=multilabel),
    "calibration": Reference(fm.Calibration, cases.binary, figures=calibration),
    "top-calibration": Reference(fm.Calibration, cases.probabilities, figures=calibration),
    "logit-calibration": Reference(
        lambda: fm.Calibration(from_logits=True), _real_logits, figures=of_logits(calibration)
    ),
    "perplexity": Reference(fm.Perplexity, cases.classes, figures=perplexity),
    "quantiles": Reference(fm.Quantiles, cases.values, figures=quantiles, rel=0.005),
    "r2": Reference(lambda: fm.R2(outputs=2), cases.targets, figures=r2),
    "sampled": Reference(lambda: fm.CTR(negative_rate=0.25, soft_labels=True), soft, figures=sampled_ctr),
    "ranking": Reference(
        lambda: fm.Ranking(k=(1, 3)), cases.plus(cases.graded, group=np.arange(50)), figures=ranking
    ),
    "ranking-lists": Reference(lambda: fm.Ranking(k=(1, 3)), cases.lists, figures=ranking),
}

every_reference = pytest.mark.parametrize("reference", REFERENCES.values(), ids=REFERENCES.keys())
