"""Why a figure is NaN. A reason is looked for only when a person is about to read the figure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import listed
from .._base.types import Array

if TYPE_CHECKING:
    pass

#: Each has a bool for every slot, or one for all. The first that holds counts.
Reasons = Mapping[str, object]
#: Gives the reasons of a figure, from its name.
Why = Callable[[str], Reasons]

NO_ROWS = "there are no rows"


def unknown(figure: str) -> Reasons:
    return {}


def one_class(positives: Array, negatives: Array) -> dict[str, Array]:
    return {"no label is 1": positives == 0, "no label is 0": negatives == 0}


def of_slots(why: Why, slots: list[int]) -> Why:
    """Give the reasons of a block that holds only these slots, in this order."""
    return lambda figure: {
        reason: own[slots] if (own := np.asarray(holds)).ndim else holds
        for reason, holds in why(figure).items()
    }


def first_reasons(reasons: Reasons, slots: int) -> list[str]:
    """Give each slot's reason, or "" where none holds."""
    found = np.full(slots, "", object)
    for reason, holds in reversed(list(reasons.items())):
        found[np.broadcast_to(np.asarray(holds, bool), slots)] = reason
    return found.tolist()


def sentences(undefined: Iterable[tuple[str, str | None, str, str]]) -> list[str]:
    """Sum up each (metric, slice, figure, reason), with one sentence for all that share figures and a reason."""
    figures: dict[tuple[str, str | None, str], list[str]] = {}
    for metric, key, figure, reason in undefined:
        figures.setdefault((metric, key, reason), []).append(figure)
    keys: dict[tuple[str, bool, tuple[str, ...], str], list[str | None]] = {}
    for (metric, key, reason), names in figures.items():
        keys.setdefault((metric, key is not None, tuple(names), reason), []).append(key)
    found = []
    for (metric, is_sliced, own, reason), among in keys.items():
        subject = listed(filter(None, own), 5)
        subject = f"{metric}: {subject}" if metric and subject else metric or subject
        where = f" in the slice{'s' * (len(among) > 1)} {listed(among, 5)}" if is_sliced else ""
        found.append(f"{subject} {'are' if len(own) > 1 else 'is'} NaN{where}, since {reason}")
    return found
