"""Whether two models had the same rows, and which figures only one of them has."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from .._base.errors import listed
from .._base.types import Array, Spec
from .differences import Model, Series
from .jackknife import Tally

#: Sums over a metric's rows that no prediction changes, by the words that name them.
Totals = dict[str, float]

_WEIGHT, _POSITIVES, _LABELS = "total weight", "weight of positives", "sum of labels"
_NO_UNITS = (
    "The rows have no unit, so each is known by its place, and another order or other ranks are enough for that. "
    "If they are the same rows, give each a unit{how}, such as its user or its own id."
)


def totals_of(spec: Spec, arrays: Mapping[str, Array]) -> Totals:
    """Give what the state of a built-in metric tells of its weights and labels. Those of ranks add up."""

    def weight_of(rows: str) -> Array:
        return arrays.get(f"{rows}/weight", np.ones(len(arrays[f"{rows}/score"])))

    def by_class(name: str, cells: int) -> dict[str, float | Array]:
        weights = arrays[name].ravel()
        classes = arrays.get(f"{name}:at", np.arange(len(weights))) // cells
        return {_WEIGHT: weights.sum(), _LABELS: weights @ classes}

    found: dict[str, float | Array] = {}
    if spec["kind"] in ("AUC", "CTR", "MultiLabel"):
        found = {_POSITIVES: arrays["stat_pos"].sum(), "weight of negatives": arrays["stat_neg"].sum()}
    elif spec["kind"] == "ExactAUC":
        found = {_POSITIVES: weight_of("rows/pos").sum(), "weight of negatives": weight_of("rows/neg").sum()}
    elif spec["kind"] in ("GroupedAUC", "Ranking"):
        weights, labels = weight_of("rows/all"), arrays.get("rows/all/label", arrays.get("rows/all/grade"))
        found = {_WEIGHT: weights.sum(), _LABELS: 0 if labels is None else weights @ labels}
    elif spec["kind"] == "PrecisionRecall":
        found = by_class("actual", 1)
    elif spec["kind"] == "Classification":
        found = by_class("confusion", spec["options"]["num_classes"])
    elif spec["kind"] == "Calibration":
        found = {_WEIGHT: arrays["weight"].sum()}
    elif spec["kind"] != "Custom" and "total" in arrays:
        found = {_WEIGHT: arrays["total"].sum()}
    return {name: float(value) for name, value in found.items()}


def _of_totals(a: Totals, b: Totals) -> str:
    for name in (name for name in a if name in b):
        # One run may have had its weights as float32, and the other as float64.
        if not math.isclose(a[name], b[name], rel_tol=2e-7):
            return f"Their labels or weights differ: the {name} is {a[name]:,.10g} and {b[name]:,.10g}."
    return ""


def _of_counts(a: float, b: float, where: str = "") -> str:
    return "" if a == b else f"The baseline has {a:,} rows{where} and the candidate {b:,}."


def _of_tallies(a: Tally, b: Tally, no_units: str) -> str:
    what = ""
    (rows_a, labelled_a, *digests_a), (rows_b, labelled_b, *digests_b) = a.digests, b.digests
    if rows_a == a.rows.sum() and rows_b == b.rows.sum():
        units, labels, weights = np.subtract(digests_a, digests_b) % 2**32
        labels *= (labelled_a, labelled_b) == (rows_a, rows_b)
        what = "units" if units else "labels" if labels else "weights" if weights else ""
    elif len(a.rows) == len(b.rows):  # Some rows are from before there were digests.
        if (a.rows != b.rows).any():
            what = "units"
        elif not np.allclose(a.labels, b.labels, rtol=1e-9, atol=1e-9):
            what = "labels"
    if not what:
        return ""
    found = _of_counts(int(a.rows.sum()), int(b.rows.sum())) or f"Their {what} differ."
    return f"{found} {no_units}" if "differ" in found and (a.unnamed.any() or b.unnamed.any()) else found


def _of_keys(old: Series, new: Series) -> str:
    before, after = old.keys(), new.keys()
    for role, own, other in (("baseline", before, after), ("candidate", after, before)):
        if alone := [repr(key) for key in own if key not in other]:
            return f"Only the {role} has the slice{'s' * (len(alone) > 1)} {listed(alone, 5)}."
    return ""


def _where(key: str | None) -> str:
    return "" if key is None else f" in the slice {key!r}"


def _of_rows(old: Series, new: Series) -> Iterator[str]:
    """Compare the series of two counts."""
    for key in (key for key in new.slots if key in old.slots):
        yield _of_counts(old.values([old.slots[key]])[0], new.values([new.slots[key]])[0], _where(key))


def _of_folds(old: Series, new: Series, no_units: str) -> Iterator[str]:
    """Compare the series of an estimate. Rows in each fold also show what one model omitted, or sliced otherwise."""
    first, second = old.estimate(), new.estimate()
    if first is None or second is None:
        return
    first, second = first.in_folds(), second.in_folds()
    yield _of_tallies(first.tally, second.tally, no_units)
    if first.rows is not None and second.rows is not None and len(first.rows) == len(second.rows):
        keys = [key for key in new.slots if key in old.slots]
        a, b = (
            first.rows[:, [old.slots[key] for key in keys]],
            second.rows[:, [new.slots[key] for key in keys]],
        )
        for index in np.flatnonzero((np.abs(a - b) > 0).any(axis=0))[:1]:
            advice = f" {no_units}" * bool(first.tally.unnamed.any())
            yield f"They have as many rows{_where(keys[index])}, but of other units.{advice}"


def other_rows(
    baseline: Model, candidate: Model, totals: Mapping[str, tuple[Totals, Totals]], unit_flag: str
) -> dict[str, str]:
    """Say how the rows differ, for each metric whose rows do. `totals` has the two models', by metric."""
    no_units = _NO_UNITS.format(how=unit_flag and f" with {unit_flag}")
    blocks: dict[tuple[str, str, bool], list[tuple[Series, Series]]] = {}
    for place in (place for place in candidate if place in baseline):
        blocks.setdefault(place[:3], []).append((baseline[place], candidate[place]))
    signs: dict[str, list[str]] = {}
    for pairs in blocks.values():
        own = signs.setdefault(pairs[0][1].metric, [])
        own.append(_of_keys(*pairs[0]))
        for pair in (pair for pair in pairs if pair[1].figure == "count"):
            own += filter(None, _of_rows(*pair))
        for pair in [pair for pair in pairs if pair[1].has_error_bars][:1]:
            own += _of_folds(*pair, no_units)
    for metric in signs.keys() & totals.keys():
        signs[metric].append(_of_totals(*totals[metric]))
    return {metric: next(filter(None, own)) for metric, own in signs.items() if any(own)}


def only_in(own: Model, other: Model) -> Iterator[tuple[str, str]]:
    """Yield the name of each figure that the other model lacks, and words for it or for all that it is part of."""
    metrics = {series.metric for series in other.values()}
    sliced = {place[:2] for place in other if place[2]}
    for place, series in own.items():
        twin, of_path = other.get(place), f" of {series.block.path}" if series.block.path else ""
        if series.figure == "auc_stderr":  # Under error bars that is a bound.
            continue
        for key in (key for key in series.slots if twin is None or key not in twin.slots):
            name = series.name(key)
            if series.metric and series.metric not in metrics:
                yield name, series.metric
            elif key is None or (twin is None and place[:2] in sliced):
                yield name, series.name(None)
            else:
                yield name, f"the slices{of_path}" if twin is None else f"the slice {key!r}{of_path}"


def weakness(old: Series, new: Series) -> str:
    """Say why the difference of a figure has a wider interval than it could have, or none."""
    first, second = old.estimate(), new.estimate()
    if first and second:
        a, b = len(first.tally.rows), len(second.tally.rows)
        is_wider = a != b and not (first.from_folds and second.from_folds)
        return f"The baseline has {a} folds and the candidate {b}, so the intervals are wider." * is_wider
    if first or second:
        return f"Only the {'baseline' if first else 'candidate'} has error bars, so differences have none."
    return ""
