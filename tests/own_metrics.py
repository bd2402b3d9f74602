"""Metrics as users write them."""

import numpy as np

import fleetmetrics as fm


class Everything(fm.RowMetric):
    """One field of each kind."""

    def __init__(self, nan_policy="raise"):
        fields = {
            "total": fm.Sum(),
            "powers": fm.Sum(2),
            "positives": fm.Sum(dtype="int64", weighted=False),
            "top": fm.Max(),
            "bottom": fm.Min(2),
            "tenths": fm.Counts((2, 11)),
            "fine": fm.Counts(10**9),
            "moments": fm.Moments(variables=2),
            "users": fm.RowsBy("group", {"score": float, "click": bool}, order="score"),
            "ranked": fm.RankedRows(),
        }
        columns = {"pred": fm.Probability(), "label": fm.Binary(), "group": fm.Key()}
        super().__init__(columns=columns, fields=fields, nan_policy=nan_policy)

    def terms(self, rows):
        pred, label = rows["pred"].astype(float), rows["label"]
        return {
            "total": 1,
            "powers": np.c_[pred, pred**2],
            "positives": label,
            "top": pred,
            "bottom": np.c_[pred, -pred],
            "tenths": 11 * label + (10 * pred).astype(int),
            "fine": ((pred * (10**9 - 1)).astype(int), 2.0),
            "moments": np.c_[pred, label],
            "users": {"score": pred, "click": label},
            "ranked": (pred, label),
        }

    def group_terms(self, groups):
        best = groups["score"][groups.starts + groups.lengths - 1]
        return {"best": best, "clicks": groups.sum(groups["click"]), "users": 1}

    def figures(self, totals):
        return {
            "power": totals["powers"] / totals["total"][:, None],
            "positives": totals["positives"],
            "top": totals["top"],
            "{}/bottom": totals["bottom"],
            "high_clicks": totals["tenths"].table()[:, 1, 5:].sum(axis=1),
            "distinct": lambda: np.bincount(totals["fine"].cells()[0], minlength=len(totals["count"])),
            "doubled": totals["fine"].total,
            "covariance": totals["moments"].covariance[:, 0, 1],
            "mean_best": lambda: totals["users"]["best"] / totals["users"]["users"],
            "auc": lambda: totals["ranked"]["auc"],
        }


class Panel(fm.Metric):
    """Made of metrics, whose figures it reads in each way that a user might."""

    def __init__(self):
        self.exact, self.inner = fm.ExactAUC(), fm.Scope({"grouped": fm.GroupedAUC(), "ctr": fm.CTR()})
        self.rows = self.counter("rows", dtype="int64")

    def update(self, pred, label, weight=None, *, group):
        self.exact.update(pred, label, weight)
        self.inner.observe(pred, label, weight, group=group)
        self.rows += len(label) if weight is None else np.count_nonzero(weight)

    def calculate(self):
        inner = self.inner.compute_local(only=["grouped/gauc", "ctr/ne"])
        return {
            "auc": self.exact.compute_local()["auc"],
            "again": self.exact.calculate()["auc"],
            "rows": self.rows,
            **inner,
        }


class Wrappers(fm.Metric):
    """Made of a window and of slices."""

    def __init__(self):
        self.window, self.sliced = fm.Windowed(fm.ExactAUC(), 100), fm.Sliced(fm.ExactAUC())
        self.rows = self.counter("rows", dtype="int64")

    def update(self, pred, label, weight=None, *, by):
        self.window.update(pred, label, weight)
        self.sliced.update(pred, label, weight, by=by)
        self.rows += len(label) if weight is None else np.count_nonzero(weight)

    def calculate(self):
        return {
            "recent": self.window.compute_local()["auc"],
            "copy": self.window.recent().compute_local()["auc"],
            "overall": self.sliced.overall().compute_local()["auc"],
            "rows": self.rows,
            **{f"of_{key}": metric.compute_local()["auc"] for key, metric in self.sliced.slices().items()},
        }
