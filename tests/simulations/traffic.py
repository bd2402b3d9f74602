"""Made-up traffic, and its true figures from scikit-learn and numpy on a very large sample."""

from functools import cache

import numpy as np
from scipy.special import expit
from sklearn import metrics as sk

USERS = 500
#: The users or rows that stand for the whole population.
MANY_USERS, MANY_ROWS = 200_000, 3_000_000


def by_users(rng, effect, users=USERS):
    """Users have 15 rows on average, and the largest of 500 about 200. Two equally good models score them.

    With an effect, each user has a click rate that the models miss, and each model has its own bias for each user.
    """
    sizes = np.ceil(rng.lognormal(2.2, 1, users)).astype(int)
    user = np.repeat(np.arange(users), sizes)
    signal, own = rng.normal(-1, 1, len(user)), effect * rng.normal(size=(3, users))[:, user]
    label = (rng.random(len(user)) < expit(signal + own[0])).astype(int)
    old, new = expit(signal + own[1:] / 2 + rng.normal(0, 0.5, (2, len(user))))
    return {"old": old, "new": new, "label": label, "user": rng.integers(0, 2**62, users)[user]}


def by_rows(rng, order, rows=4000):
    """Independent rows, in a "random" order, "sorted" by score, or "periodic" with a period of 32."""
    signal = rng.normal(-1, 1, rows)
    label = (rng.random(rows) < expit(signal)).astype(int)
    old, new = expit(signal + rng.normal(0, 0.5, (2, rows)))
    place = np.argsort(old) if order == "sorted" else np.arange(rows)
    if (
        order == "periodic"
    ):  # Dealt out in turn, each of 32 folds would get one band of the scores and labels.
        place = np.lexsort((old, label)).reshape(32, -1).T.reshape(-1)
    return {"old": old[place], "new": new[place], "label": label[place]}


def _pooled(pred, label):
    rate = label.mean()
    return {
        "auc": sk.roc_auc_score(label, pred),
        "ne": sk.log_loss(label, pred) / -(rate * np.log(rate) + (1 - rate) * np.log(1 - rate)),
        "copc": rate / pred.mean(),
        "f1": sk.f1_score(label, pred >= 0.5),
        "rmse": np.sqrt(np.mean((pred - label) ** 2)),
        "p90": np.quantile(pred, 0.9),
    }


def within_users(pred, label, user):
    """Scores are never tied, so each user's AUC follows from the places of the positives."""
    group = np.unique(user, return_inverse=True)[1]
    order = np.lexsort((-pred, group))
    group, label = group[order], label[order]
    rows, clicks = np.bincount(group), np.bincount(group, label).astype(int)
    place = np.arange(len(group)) - (rows.cumsum() - rows)[group]
    pairs, discounts = clicks * (rows - clicks), 1 / np.log2(np.arange(10) + 2)
    lost = np.bincount(group, label * place) - clicks * (clicks - 1) / 2
    gain = np.bincount(group, label * (place < 10) * discounts[np.minimum(place, 9)])
    return {
        "gauc": np.average(1 - lost[pairs > 0] / pairs[pairs > 0], weights=rows[pairs > 0]),
        "ndcg_10": np.mean(gain[clicks > 0] / discounts.cumsum()[np.minimum(clicks[clicks > 0], 10) - 1]),
    }


@cache
def truth(effect, share=1.0):
    """An effect of None is the population of `by_rows`."""
    rng = np.random.default_rng(99)
    if effect is None:
        rows = by_rows(rng, "random", int(MANY_ROWS * share))
        return _pooled(rows["old"], rows["label"])
    rows = by_users(rng, effect, int(MANY_USERS * share))
    return {**_pooled(rows["old"], rows["label"]), **within_users(rows["old"], rows["label"], rows["user"])}


def delong_error(old, new, label):
    """The standard error of the difference of two AUCs on the same rows, from each row's placement value."""
    variance = 0.0
    for own in (label == 1, label == 0):
        before, after = (np.searchsorted(np.sort(p[~own]), p[own]) / (~own).sum() for p in (old, new))
        variance += np.var(after - before, ddof=1) / own.sum()
    return np.sqrt(variance)
