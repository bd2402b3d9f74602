"""GroupedAUC, beside pandas and scikit-learn."""

import numpy as np
import pandas
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm

from .harness import clicks, in_turn, race_head, race_row, read_once, require_close
from .workloads import users

p, y = clicks(10**6)
user = users(10**6)
frame = pandas.DataFrame({"p": p, "y": y, "user": user})
answers: dict[str, float] = {}


def ours() -> None:
    metric = fm.GroupedAUC()
    metric.update(p, y, group=user)
    answers["ours"] = metric.compute_local()["uauc"]


def auc_of(rows: pandas.DataFrame) -> float:
    return float(roc_auc_score(rows.y, rows.p)) if 0 < rows.y.sum() < len(rows) else np.nan


def theirs() -> None:
    answers["theirs"] = frame.groupby("user")[["y", "p"]].apply(auc_of).mean()


if __name__ == "__main__":
    seconds = in_turn(ours, theirs, read_once(p, y, user), rounds=3)
    require_close(answers["ours"], answers["theirs"], 1e-12)
    race_head()
    race_row("`GroupedAUC`, 10^6 rows, 20,000 users", 100, seconds)
