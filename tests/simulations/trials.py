"""Each trial gives a share or a ratio over many runs."""

from collections import Counter

import numpy as np
from scipy import stats

import fleetmetrics as fm
from fleetmetrics import fleet

from . import traffic

#: The user effect, or the order of rows that have no unit.
SCENARIOS = {"users alike": 0, "users differ": 1, "periodic rows": "periodic", "sorted rows": "sorted"}
_POOLED = {"auc": "ctr", "ne": "ctr", "copc": "ctr", "rmse": "ctr", "f1": "cut", "p90": "scores"}
_GROUPED = {"gauc": "users", "ndcg_10": "lists"}


class Model:
    """One set of metrics serves every run."""

    def __init__(self, is_grouped):
        metrics = {
            "ctr": fm.CTR(),
            "cut": fm.PrecisionRecall(),
            "scores": fm.Quantiles(q=0.9, relative_error=1e-4),
        }
        if is_grouped:
            metrics.update(users=fm.GroupedAUC(), lists=fm.Ranking(k=10))
        self.bars = fm.Scope({name: fm.ErrorBars(metric) for name, metric in metrics.items()})
        self.names = {
            f"{path}/{name}": name for name, path in {**_POOLED, **_GROUPED}.items() if path in metrics
        }

    def fed(self, rows, scores):
        self.bars.reset()
        self.bars.observe(rows[scores], rows["label"], value=rows[scores], group=rows.get("user"))
        return self.bars


def _draws(scenario, runs):
    kind = SCENARIOS[scenario]
    rng = np.random.default_rng(list(SCENARIOS).index(scenario))
    return ((traffic.by_rows if isinstance(kind, str) else traffic.by_users)(rng, kind) for _ in range(runs))


def coverage(scenario, runs, population=1.0):
    """For each figure, the share of runs whose 95% interval holds its true value."""
    effect = None if isinstance(SCENARIOS[scenario], str) else SCENARIOS[scenario]
    model, truth, held = Model(effect is not None), traffic.truth(effect, population), Counter()
    for rows in _draws(scenario, runs):
        figures = model.fed(rows, "old").compute_local()
        for path, name in model.names.items():
            held[name] += bool(figures[f"{path}_low"] <= truth[name] <= figures[f"{path}_high"])
    return {name: count / runs for name, count in held.items()}


def false_alarms(scenario, runs):
    """For each figure, the share of runs in which two equally good models are called different."""
    old, new, called = Model(True), Model(True), Counter()
    for rows in _draws(scenario, runs):
        verdicts = fleet.compare(old.fed(rows, "old"), new.fed(rows, "new")).verdicts
        called.update({name: verdicts[path] != "no clear difference" for path, name in old.names.items()})
    return {name: count / runs for name, count in called.items()}


def flagged_runs(runs, users=10_000, thinning=1.0):
    """The share of runs that flag any of 200 unchanged slices, which have from 15 users to about 150.

    `thinning` keeps that share of the positives. At 0.03 a small slice has two or three.
    """
    rng, flagged = np.random.default_rng(7), 0
    shares = np.geomspace(1, 10, 200)
    for _ in range(runs):
        rows = traffic.by_users(rng, 1, users)
        ids, user = np.unique(rows["user"], return_inverse=True)
        by = rng.choice(200, len(ids), p=shares / shares.sum())[user]
        label = rows["label"] * (rng.random(len(by)) < thinning)
        models = [fm.ErrorBars(fm.Sliced(fm.CTR(num_thresholds=255))) for _ in range(2)]
        for model, scores in zip(models, ("old", "new"), strict=True):
            model.update(rows[scores] * thinning, label, unit=rows["user"], by=by)
        verdicts = fleet.compare(*models, only=["*/auc", "*/ne", "*/copc"]).verdicts
        assert len(verdicts) > 300
        flagged += any(verdict != "no clear difference" for verdict in verdicts.values())
    return flagged / runs


def ratio_to_delong(runs):
    """The mean of our paired error of an AUC difference over DeLong's, on independent rows."""
    rng, ratios = np.random.default_rng(8), []
    for _ in range(runs):
        rows, models = traffic.by_rows(rng, "random"), [fm.ErrorBars(fm.AUC()) for _ in range(2)]
        for model, scores in zip(models, ("old", "new"), strict=True):
            model.update(rows[scores], rows["label"])
        found = fleet.compare(*models, only="auc")
        stderr = (found["auc/high"] - found["auc/diff"]) / stats.t.isf(0.025, 31)
        ratios.append(stderr / traffic.delong_error(**rows))
    return float(np.mean(ratios))
