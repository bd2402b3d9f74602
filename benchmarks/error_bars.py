"""Error bars: what they add to an update, and a comparison beside a bootstrap by user."""

from functools import partial
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import (
    clicks,
    duration,
    head,
    in_turn,
    marked,
    race_head,
    race_row,
    read_once,
    require_close,
    row,
)
from .workloads import users

ROUNDS = 200


def updates(rows: int) -> None:
    p, y = clicks(rows)
    unit, plain, bars = users(rows), fm.CTR(), fm.ErrorBars(fm.CTR())
    require_close(bars(p, y, unit=unit)["ne"], plain(p, y)["ne"], 1e-12)
    ours, without = in_turn(partial(bars.update, p, y, unit=unit), partial(plain.update, p, y))
    target = marked("5x", ours <= 5 * without)
    name = f"`ErrorBars(CTR()).update`, {rows:,} rows"
    row(name, duration(ours), duration(without), f"{ours / without:.3g}x", target)


def bootstrap(scores: list[Any], y: Any, user: Any) -> Any:
    """The standard errors of the differences in AUC and log loss. Each model is sorted once, not once a round."""
    rng, member = np.random.default_rng(0), np.unique(user, return_inverse=True)[1]
    count, models = member.max() + 1, []
    for p in scores:
        order = np.argsort(p)
        losses = np.bincount(member, -np.log(np.where(y, p, 1 - p)))
        models.append((member[order], y[order].astype(float), losses))
    differences = []
    for _ in range(ROUNDS):
        draws, figures = np.bincount(rng.integers(0, count, count), minlength=count).astype(float), []
        for owner, label, losses in models:
            weight = draws[owner]
            pos = weight * label
            below = np.cumsum(weight - pos)
            figures.append((pos @ below / pos.sum() / below[-1], draws @ losses / weight.sum()))
        differences.append(np.subtract(figures[1], figures[0]))
    return np.std(differences, axis=0, ddof=1)


def comparison(rows: int) -> None:
    p, y = clicks(rows)
    noise = np.exp(np.random.default_rng(1).normal(0, 0.3, rows)).astype(np.float32)
    scores, user = [p, p * noise / (p * noise + 1 - p)], users(rows)
    answers: dict[str, Any] = {}

    def fed() -> list[Any]:
        models = [fm.ErrorBars(fm.CTR()) for _ in scores]
        for model, own in zip(models, scores, strict=True):
            model.update(own, y, unit=user)
        return models

    def ours() -> None:
        answers["ours"] = fleet.compare(*fed())

    def theirs() -> None:
        answers["theirs"] = bootstrap(scores, y, user)

    whole, alone, peer, limit = in_turn(
        ours, partial(fleet.compare, *fed()), theirs, read_once(*scores, y, user), rounds=3
    )
    # 2.04 is Student's t for 31 degrees. An error from 32 folds is itself good to about 13%.
    errors = [
        (answers["ours"][f"{n}/high"] - answers["ours"][f"{n}/diff"]) / 2.04 for n in ("auc", "logloss")
    ]
    require_close(errors / answers["theirs"], 1, 0.4)
    race_row("`fleet.compare`, 10^6 rows, beside a bootstrap by user", 50, (alone, peer, limit))
    race_row("the same, with both models' updates", 50, (whole, peer, limit))


if __name__ == "__main__":
    head("work", "ours", "plain update", "ratio", "at most")
    for size in (256, 4096, 2**16, 2**20):
        updates(size)
    print()
    race_head()
    comparison(10**6)
