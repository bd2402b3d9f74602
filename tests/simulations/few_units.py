"""Small test sets. The runs of a cell are the slices of one metric, so that a thousand cost one compute."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as sk

import fleetmetrics as fm
from fleetmetrics import fleet

UNITS, ACCURACIES = (15, 30, 164, 1000), (0.5, 0.9, 0.97, 1.0)
VALUES = {"continuous": stats.lognorm(1), "integer": stats.geom(0.21)}


class Cell(NamedTuple):
    #: The shares of runs whose interval misses the truth, and that have none.
    missed: float
    absent: float
    #: The mean width over that of the textbook's interval, and whether all are in range and have a width.
    width: float
    is_sound: bool


def fed(metric, folds, ids, **columns):
    """Each column has a line for each run, and a value for each of its rows.

    With no `folds` all runs have the same ids. The units are then few enough to be kept apart, as in one run alone.
    """
    ids = ids if folds else np.broadcast_to(ids[0], ids.shape)
    runs, rows = next(iter(columns.values())).shape
    bars = fm.ErrorBars(fm.Sliced(metric), folds=folds or 32)
    flat = {name: column.ravel() for name, column in columns.items()}
    bars.update(**flat, by=np.repeat(np.arange(runs), rows), unit=ids.ravel())
    return bars


def _ids(rng, runs, units, rows_each=1):
    return rng.integers(0, 2**62, (runs, units)).repeat(rows_each, axis=1)


def _cells(bars, runs, truths, within=(0, 1), textbook=np.nan):
    figures, cells = bars.compute_local(), {}
    for name, truth in truths.items():
        low, high = (
            np.array([figures[f"{run}/{name}_{end}"] for run in range(runs)]) for end in ("low", "high")
        )
        given = ~np.isnan(low)
        is_sound = ((within[0] <= low) & (low < high) & (high <= within[1]))[given].all()
        width = (
            (high - low)[given].sum() / np.broadcast_to(textbook, runs)[given].sum()
            if given.any()
            else np.nan
        )
        cells[name] = Cell(((truth < low) | (truth > high)).mean(), 1 - given.mean(), width, is_sound)
    return cells


def accuracy(units, truth, runs, folds=None, rows_each=1):
    """The textbook's interval is Wilson's. With `rows_each`, all rows of a unit are right or wrong together."""
    rng = np.random.default_rng([units, int(100 * truth)])
    right = rng.random((runs, units)) < truth
    wilson = {
        k: np.ptp(stats.binomtest(k, units).proportion_ci(method="wilson"))
        for k in set(right.sum(axis=1).tolist())
    }
    pred = right.repeat(rows_each, axis=1) * 1.0
    bars = fed(fm.Accuracy(), folds, _ids(rng, runs, units, rows_each), pred=pred, label=np.ones_like(pred))
    return _cells(bars, runs, {"acc": truth}, textbook=[wilson[k] for k in right.sum(axis=1)])["acc"]


def uneven_units(units, runs):
    """The shares of runs whose interval misses a mean, and that call two equal models different."""
    rng = np.random.default_rng(units)
    unit = np.repeat(np.arange(runs * units), np.ceil(rng.lognormal(1, 1, runs * units)).astype(int))
    models = [fm.ErrorBars(fm.Sliced(fm.Mean())) for _ in range(2)]
    for model in models:
        value = rng.normal(size=runs * units)[unit] + rng.normal(size=len(unit))
        model.update(value, by=unit // units, unit=unit % units)
    missed = _cells(models[0], runs, {"mean": 0}, (-np.inf, np.inf))["mean"].missed
    return missed, _called(*models, runs, ["mean"])["mean"]


def macro_accuracy(sizes, truth, runs):
    """The share of runs whose interval misses the mean of the accuracies of slices of these sizes."""
    rng, by, missed = np.random.default_rng(sizes), np.repeat(np.arange(len(sizes)), sizes), 0
    bars = fm.ErrorBars(fm.Sliced(fm.Mean(), macro=True))
    for _ in range(runs):
        bars.reset()
        bars.update(rng.random(len(by)) < truth, by=by)
        low, high = bars.compute_local(only=["macro_mean_low", "macro_mean_high"]).values()
        missed += not low <= truth <= high
    return missed / runs


def quantiles(units, kind, runs, folds=32):
    """The textbook's interval lies between the two order statistics that the binomial distribution gives."""
    rng = np.random.default_rng([units, len(kind)])
    values = VALUES[kind].rvs((runs, units), random_state=rng)
    ordered, cells = np.sort(values), {}
    for q in (0.5, 0.9, 0.99):
        first, last = stats.binom.ppf([0.025, 0.975], units, q).astype(int)
        textbook = ordered[:, min(last, units - 1)] - ordered[:, max(first - 1, 0)]
        bars = fed(fm.Quantiles(q=q), folds, _ids(rng, runs, units), value=values)
        cells |= _cells(bars, runs, {f"p{100 * q:.0f}": VALUES[kind].ppf(q)}, (0, np.inf), textbook)
    return cells


def _clicks(rng, shape, rate):
    """Two equally good models, and labels of which about `rate` are 1."""
    signal = rng.normal(logit(rate) - 1, 1.5, shape)
    return *expit(signal + rng.normal(0, 0.5, (2, *shape))), (rng.random(shape) < expit(signal)) * 1


@cache
def _true_figures(rate):
    pred, _, label = _clicks(np.random.default_rng(0), (1_000_000,), rate)
    share, loss = label.mean(), sk.log_loss(label, pred)
    recall = (pred[label == 1] >= rate).mean()
    ctr = {"auc": sk.roc_auc_score(label, pred), "logloss": loss, "ne": loss / stats.bernoulli.entropy(share)}
    ctr |= {"copc": share / pred.mean(), "actual_ctr": share}
    return ctr, {
        "recall": recall,
        "precision": label[pred >= rate].mean(),
        "f1": sk.f1_score(label, pred >= rate),
    }


def rare_positives(units, rate, runs, folds=32):
    rng = np.random.default_rng([units, int(1000 * rate)])
    (pred, _, label), ids, cells = _clicks(rng, (runs, units), rate), _ids(rng, runs, units), {}
    for metric, truths in zip(
        (fm.CTR(), fm.PrecisionRecall(threshold=rate)), _true_figures(rate), strict=True
    ):
        cells |= _cells(fed(metric, folds, ids, pred=pred, label=label), runs, truths, (0, np.inf))
    alone = fed(fm.AUC(), folds, ids, pred=pred, label=label)
    cells["auc of AUC"] = _cells(alone, runs, {"auc": _true_figures(rate)[0]["auc"]})["auc"]
    return cells


def _called(old, new, runs, names):
    """For each figure, the share of runs with a p below 5%."""
    found = fleet.compare(old, new, different_rows=True)
    return {name: np.mean([found[f"{run}/{name}/p"] < 0.05 for run in range(runs)]) for name in names}


def _pair(make, rng, runs, sizes, folds, draw):
    """Two sizes that are equal give the same rows. `draw` gives the columns of two models for a shape."""
    if sizes[0] == sizes[1]:
        ids = _ids(rng, runs, sizes[0])
        return [fed(make(), folds, ids, **columns) for columns in draw((runs, sizes[0]))]
    return [fed(make(), folds, _ids(rng, runs, size), **draw((runs, size))[0]) for size in sizes]


def equal_accuracies(sizes, truth, runs, folds=None):
    """The share of runs that call two equal models different. They answer half of the questions alike."""
    rng = np.random.default_rng([*sizes, int(100 * truth)])

    def draw(shape):
        old, new, alike = rng.random((3, *shape))
        return [{"value": (each < truth) * 1.0} for each in (old, np.where(alike < 0.5, old, new))]

    return _called(*_pair(fm.Mean, rng, runs, sizes, folds, draw), runs, ["mean"])["mean"]


def quantile_pair(sizes, kind, runs, folds=32, seed=0, likeness=0.95):
    rng = np.random.default_rng([*sizes, len(kind), seed])

    def draw(shape):
        shared, *own = rng.normal(size=(3, *shape))
        levels = (stats.norm.cdf(likeness**0.5 * shared + (1 - likeness) ** 0.5 * each) for each in own)
        return [{"value": VALUES[kind].ppf(each)} for each in levels]

    return _pair(fm.Quantiles, rng, runs, sizes, folds, draw)


def equal_quantiles(sizes, kind, runs, folds=32):
    return _called(*quantile_pair(sizes, kind, runs, folds), runs, ["p50", "p90", "p99"])


def flagged_quantiles(rows, runs):
    """The share of runs that flag any of 50 slices of two samples of one distribution."""
    found = (
        fleet.compare(*quantile_pair((rows, rows), "continuous", 50, seed=s, likeness=0)) for s in range(runs)
    )
    return np.mean(
        [any(v != "no clear difference" for n, v in each.verdicts.items() if "/" in n) for each in found]
    )


def equal_clicks(make, names, sizes, rate, runs, folds=32):
    rng = np.random.default_rng([*sizes, int(1000 * rate)])

    def draw(shape):
        *scores, label = _clicks(rng, shape, rate)
        return [{"pred": pred, "label": label} for pred in scores]

    return _called(*_pair(make, rng, runs, sizes, folds, draw), runs, names)


def gain(units, truth, change, runs, folds=None, loss=0.0):
    """The candidate gains `change` more questions than the share `loss` that it loses.

    Gives the shares of runs that find it and whose interval misses it, and the mean detectable difference.
    """
    rng = np.random.default_rng([units, int(1000 * change)])
    level, ids = rng.random((runs, units)), _ids(rng, runs, units)
    right = (level < truth, (loss <= level) & (level < truth + loss + change))
    found = fleet.compare(*(fed(fm.Mean(), folds, ids, value=each * 1.0) for each in right))
    low, high, seen = (
        np.array([found[f"{r}/mean/{p}"] for r in range(runs)]) for p in ("low", "high", "detectable")
    )
    return (low > 0).mean(), ((change < low) | (change > high)).mean(), seen.mean()
