"""A day of clicks in 8 columns, from users who differ, with causes planted in it. The simulations use it too."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The share of each key. The first four columns describe the user, and the others the impression.
SHARES = {
    "country": [0.3, 0.15, 0.15, 0.1, 0.1, 0.05, 0.05, 0.04, 0.03, 0.03],
    "device": [0.45, 0.2, 0.25, 0.1],
    "age": [0.1, 0.2, 0.25, 0.2, 0.15, 0.1],
    "plan": [0.7, 0.3],
    "app": [0.3, 0.1, 0.2, 0.15, 0.1, 0.05, 0.05, 0.05],
    "slot": [0.4, 0.25, 0.15, 0.1, 0.1],
    "hour": [1 / 12] * 12,
    "topic": list(1 / np.arange(1, 21) / (1 / np.arange(1, 21)).sum()),
}
#: It holds 3% of the rows.
BROKEN = {"country": 1, "device": 1}
#: Clicks are commoner there, and harder to foresee.
HARD = {"app": 1}
GROWN_SHARE = 0.2
ROWS_A_USER = 15

Column = NDArray[Any]


class Day(NamedTuple):
    pred: Column
    label: Column
    unit: Column
    keys: dict[str, Column]
    #: The predictions, had nothing broken.
    sound: Column


def within(keys: dict[str, Column], segment: dict[str, int]) -> Column:
    return np.logical_and.reduce([keys[column] == key for column, key in segment.items()])


def day(
    rows: int,
    seed: int,
    number: int = 0,
    *,
    is_broken: bool = False,
    has_grown: bool = False,
    is_correlated: bool = False,
    has_hard_app: bool = True,
) -> Day:
    """The days of one seed have the same users. Each user has a taste and a mood, which the model does not know."""
    people, rng = np.random.default_rng(seed), np.random.default_rng([seed, number + 1])
    users = rows // ROWS_A_USER
    activity = people.lognormal(0, 0.8, users)
    unit = rng.permutation(np.repeat(np.arange(users), rng.multinomial(rows, activity / activity.sum())))
    keys: dict[str, Column] = {}
    for place, (name, shares) in enumerate(SHARES.items()):
        source, count = (people, users) if place < 4 else (rng, rows)
        if name == "app" and has_grown:
            shares = [
                GROWN_SHARE if key == HARD["app"] else share * 8 / 9 for key, share in enumerate(shares)
            ]
        drawn = np.cumsum(shares)[:-1].searchsorted(source.random(count))
        keys[name] = drawn[unit] if place < 4 else drawn
    if is_correlated:
        for name, leader in (("age", "country"), ("plan", "device"), ("slot", "app"), ("topic", "app")):
            follows = people.random(users)[unit] if name in ("age", "plan") else rng.random(rows)
            keys[name] = np.where(follows < 0.5, keys[leader] % len(SHARES[name]), keys[name])
    is_hard = within(keys, HARD) & has_hard_app
    known = np.where(is_hard, -1.2, -2.2) + np.where(is_hard, 0.4, 1.1) * rng.standard_normal(rows)
    unknown = (people.normal(0, 0.5, users) + rng.normal(0, 0.3, users))[unit]
    label = (rng.random(rows) < 1 / (1 + np.exp(-known - unknown))).astype(np.int64)
    pred, sound = (1 / (1 + np.exp(-known - off)) for off in (1.5 * is_broken * within(keys, BROKEN), 0))
    return Day(pred, label, unit, keys, sound)
