"""The other metrics, each beside the fastest way that we know to get the same figure."""

from functools import partial
from typing import Any

import numpy as np
import pandas
import polars
import pyarrow
import torch
from torcheval import metrics as torchevals

import fleetmetrics as fm

from .harness import clicks, in_turn, race_head, race_row, read_once, require_close
from .workloads import users


def small_updates() -> None:
    p, y = clicks(4096)
    pred, label, target = torch.from_numpy(p), torch.from_numpy(y), torch.from_numpy(y.astype(np.float32))
    pairs = [
        ("Regression", "mse", torchevals.MeanSquaredError, (pred, target)),
        ("Mean", "mean", torchevals.Mean, (pred,)),
        ("Accuracy", "acc", torchevals.BinaryAccuracy, (pred, label)),
        ("PrecisionRecall", "precision", torchevals.BinaryPrecision, (pred, label)),
    ]
    for name, figure, make, batch in pairs:
        ours, theirs = getattr(fm, name)(), make()
        require_close(ours(*batch)[figure], float(theirs.update(*batch).compute()), 1e-6)
        limit = read_once(*(column.numpy() for column in batch))
        seconds = in_turn(partial(ours.update, *batch), partial(theirs.update, *batch), limit)
        race_row(f"`{name}().update`, 4,096 rows; torcheval's `{make.__name__}`", 3, seconds)


def auc_in_polars(frame: polars.DataFrame) -> float:
    column = polars.col
    groups = frame.group_by("user").agg(
        ranks=(column("p").rank() * column("y")).sum(), pos=column("y").sum(), rows=polars.len()
    )
    pos, neg = column("pos"), column("rows") - column("pos")
    auc = (column("ranks") - pos * (pos + 1) / 2) / (pos * neg)
    return float(groups.filter((pos > 0) & (neg > 0)).select(auc.mean()).item())


def grouped() -> None:
    (p, y), ids = clicks(10**6), users(10**6)
    texts = pyarrow.array(ids).cast(pyarrow.string())

    def ours(group: Any) -> float:
        metric = fm.GroupedAUC()
        metric.update(p, y, group=group)
        return metric.compute_local()["uauc"]

    in_pandas = pandas.Series(pandas.arrays.ArrowExtensionArray(texts))
    for kind, group, target in (
        ("integer ids", ids, 5),
        ("strings in Arrow", texts, 1.5),
        ("strings in pandas", in_pandas, 1.5),
    ):
        frame = polars.DataFrame({"p": p, "y": y, "user": ids if group is ids else polars.from_arrow(texts)})
        require_close(ours(group), auc_in_polars(frame), 1e-12)
        seconds = in_turn(partial(ours, group), partial(auc_in_polars, frame), read_once(p, y, ids), rounds=5)
        race_row(f"`GroupedAUC`, 10^6 rows, {kind}; polars", target, seconds)


def exact() -> None:
    p, y = clicks(10**7)

    def ours() -> float:
        metric = fm.ExactAUC()
        metric.update(p, y)
        return metric.compute_local()["auc"]

    def theirs() -> float:
        pos, neg = np.sort(p[y == 1]), np.sort(p[y == 0])
        return float(
            (neg.searchsorted(pos, "left") + neg.searchsorted(pos, "right")).sum() / 2 / len(pos) / len(neg)
        )

    require_close(ours(), theirs(), 1e-12)
    race_row("`ExactAUC`, 10^7 rows; two numpy sorts", 2.5, in_turn(ours, theirs, read_once(p, y), rounds=5))


if __name__ == "__main__":
    race_head()
    small_updates()
    grouped()
    exact()
