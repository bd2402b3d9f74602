"""Says what weakens a comparison: figures that only one model has, and rows that are not the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._errors import listed
from .differences import Model, Series
from .jackknife import Tally

_WEAKER = "The pairing is weaker, so the intervals are wider."


def _only_in(own: Model, other: Model) -> list[str]:
    """Name a whole metric or a whole slice, where the other model has none of it."""
    metrics = {series.metric for series in other.values()}
    sliced = {place[:2] for place in other if place[2]}
    found: dict[str, None] = {}
    for place, series in own.items():
        twin, path = other.get(place), series.block.path
        if twin is not None and place[2]:
            lacking = (key for key in series.slots if key not in twin.slots)
            found.update(
                dict.fromkeys(f"the slice {key!r}{f' of {path}' if path else ''}" for key in lacking)
            )
        elif twin is not None or series.figure == "auc_stderr":  # Under error bars that is a bound.
            continue
        elif series.metric and series.metric not in metrics:
            found[series.metric] = None
        elif not place[2]:
            found[series.name(None)] = None
        elif place[:2] not in sliced:
            found[f"the slices{f' of {path}' if path else ''}"] = None
    return list(found)


def _of_rows(a: int | float, b: int | float) -> str:
    return f"The baseline has {a:,} rows and the candidate {b:,}, so part of a difference may come from the rows."


def _of_tallies(a: Tally, b: Tally) -> str:
    if len(a.rows) != len(b.rows):
        return (
            f"The baseline has {len(a.rows)} folds and the candidate {len(b.rows)}, so they cannot be paired."
        )
    if a.rows.sum() != b.rows.sum():
        return f"{_of_rows(int(a.rows.sum()), int(b.rows.sum()))} {_WEAKER}"
    is_same = (a.rows == b.rows).all() and np.allclose(a.labels, b.labels, rtol=1e-9, atol=1e-9)
    if not is_same and a.unnamed.any() and b.unnamed.any():
        return (
            f"The rows have no unit, and differ or came in another order or on other ranks. {_WEAKER} "
            "Give each row a unit, such as its user or its own id."
        )
    return "" if (a.rows == b.rows).all() else f"The two have as many rows, but their units differ. {_WEAKER}"


def _weakness(old: Series, new: Series) -> str:
    first, second = old.jackknife(), new.jackknife()
    if first and second:
        return _of_tallies(first.tally, second.tally)
    if first or second:
        return f"Only the {'baseline' if first else 'candidate'} has error bars, so differences have none."
    if new.figure == "count" and not (old.block.jackknives or new.block.jackknives):
        (a,), (b,) = old.values([0]), new.values([0])
        return "" if a == b else _of_rows(a, b)
    return ""


def caveats(baseline: Model, candidate: Model) -> Iterator[str]:
    for role, own, other in (("baseline", baseline, candidate), ("candidate", candidate, baseline)):
        if alone := _only_in(own, other):
            yield f"Only the {role} has {listed(alone)}."
    metrics: dict[str, dict[str, None]] = defaultdict(dict)
    for place, new in candidate.items():
        if place in baseline and not place[2] and (weakness := _weakness(baseline[place], new)):
            metrics[weakness][new.metric] = None
    for weakness, names in metrics.items():
        yield f"{listed(names, 5)}: {weakness}" if any(names) else weakness
