"""One class a row, or several labels: a table of them, worst first, and what is mistaken for what."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ... import Classification, MulticlassAUC, MultiLabel, PrecisionRecall, RowMetric
from ..._base.types import Array
from ..._core.part import spec_of
from ..._kernels.grids import class_bucket_count
from ..._metrics.class_aucs import aucs_of_classes
from ..._metrics.evaluation import ClassEvaluation
from ..comparison_text import signed
from ..document import Cell, Grid, Section, bars, short
from .task import Subject, Task, amount, now_and_before

#: A larger matrix cannot be read, so it is cut to the classes that are confused most.
_MOST_IN_MATRIX, _MOST_PAIRS = 30, 10
#: For each model, each figure of each class. "rows" is the weight of the class.
_ByClass = dict[str, dict[str, Array]]
_Names = Callable[[int], str]


class _Confusion(NamedTuple):
    """The cells of the matrix that have rows."""

    truth: Array
    guess: Array
    weight: Array


def _confusion(metric: Classification) -> _Confusion:
    _, cell, weight = metric.totals()["confusion"].cells()
    truth, guess = np.divmod(cell, spec_of(metric)["options"]["num_classes"])
    return _Confusion(truth, guess, weight)


def _of_decisions(hits: Array, predicted: Array, actual: Array) -> dict[str, Array]:
    """As in scikit-learn, a class that is never predicted has a precision of 0."""
    precision = np.where(predicted > 0, hits / predicted, 0)
    return {
        "rows": actual,
        "recall": hits / actual,
        "precision": precision,
        "f1": 2 * hits / (predicted + actual),
    }


def _by_class(metric: RowMetric) -> dict[str, Array]:
    totals, options = metric.totals(), spec_of(metric)["options"]
    size = options.get("num_labels") or options["num_classes"] or 2
    if isinstance(metric, Classification):
        truth, guess, weight = _confusion(metric)
        sums = (truth, weight * (truth == guess)), (guess, weight), (truth, weight)
        return _of_decisions(*(np.bincount(at, own, size).astype(float) for at, own in sums))
    if isinstance(metric, PrecisionRecall):
        return _of_decisions(*(totals[name].table()[0] for name in ("hits", "predicted", "actual")))

    def rows_in(name: str) -> Array:
        _, cell, weight = totals[name].cells()
        return np.bincount(cell // class_bucket_count(size), weight, size)

    find, rows = aucs_of_classes(totals, size), rows_in("stat_pos")
    found = {"rows": rows, "share": rows / (rows + rows_in("stat_neg"))}
    found.update(auc=find("auc")()[0], pr_auc=find("pr_auc")()[0])
    if isinstance(metric, MultiLabel):
        outcomes = totals["outcomes"].table()[0]
        found.update(_of_decisions(outcomes[:, 1, 1], outcomes[:, :, 1].sum(axis=1), rows))
    return found


def _worst_first(models: _ByClass, lead: str, ignored: int | None) -> tuple[list[int], Array]:
    """Give the classes that occur, and what they are ordered by: the figure, or of two models its change."""
    *before, now = models.values()
    order_by = now[lead] - before[0][lead] if before else now[lead]
    occurs = np.any(
        [(own["rows"] > 0) | ~np.isnan(own.get("f1", own[lead])) for own in models.values()], axis=0
    )
    order = np.lexsort((-now["rows"], order_by)).tolist()
    return [each for each in order if occurs[each] and each != ignored], order_by


def _table(models: _ByClass, lead: str, order: list[int], order_by: Array, kind: str, named: _Names) -> Grid:
    now, is_pair = list(models.values())[-1], len(models) > 1
    others = [name for name in ("recall", "precision", "f1", "auc", "pr_auc") if name in now and name != lead]
    drawn = bars([(float(order_by[each]), None, None) for each in order], 0, filled=True)
    rows: list[list[str | Cell]] = []
    for each, bar in zip(order, drawn, strict=True):
        first, *rest = (
            now_and_before([float(own[name][each]) for own in models.values()]) for name in (lead, *others)
        )
        change = [signed(float(order_by[each]))] * is_pair
        tone = "worse" if _is_alarming(models, lead, each) else "moved"
        rows.append(
            [
                Cell(named(each), tone="worse" * (tone == "worse")),
                amount(now["rows"][each]),
                first,
                *change,
                Cell(bar=bar, tone=tone),
                *rest,
            ]
        )
    caption = f"All {len(order):,}, the {'greatest fall in' if is_pair else 'lowest'} {lead} first."
    caption += " Rows count by their weights."
    heads = [kind, "positives" if kind == "label" else "rows", lead, *["change"] * is_pair, "", *others]
    return Grid(heads, rows, caption)


def _is_alarming(models: _ByClass, lead: str, each: int) -> bool:
    """Whether a class is never found, or has lost half of what the baseline had above that."""
    *before, now = (own[lead][each] - (0.5 if lead == "auc" else 0) for own in models.values())
    return bool(now <= before[0] / 2 and now < before[0] if before else now <= 0)


def _finding(models: _ByClass, lead: str, worst: int, name: str) -> str:
    *before, now = (short(float(own[lead][worst])) for own in models.values())
    first, last = next(iter(models.values())), list(models.values())[-1]
    rows = f"on {amount(last['rows'][worst])} rows"
    if np.isnan(last[lead][worst]) or (before and not last[lead][worst] < first[lead][worst]):
        return ""
    if before:
        return f"Its {lead} fell most for {name}, from {before[0]} to {now} {rows}."
    return f"It is worst at {name}, with {lead} {now} {rows}." if last[lead][worst] < 1 else ""


def _pairs(models: Mapping[str, _Confusion], named: _Names) -> Grid:
    truth, guess, weight = list(models.values())[-1]
    rows: list[list[str | Cell]] = []
    wrong, totals = np.flatnonzero(truth != guess), np.bincount(truth, weight)
    for at in wrong[np.argsort(-weight[wrong], kind="stable")[:_MOST_PAIRS]]:
        *before, now = (
            amount(own.weight[(own.truth == truth[at]) & (own.guess == guess[at])].sum())
            for own in models.values()
        )
        cell = Cell(now, f"was {before[0]}" if before else "")
        rows.append([named(truth[at]), named(guess[at]), cell, f"{weight[at] / totals[truth[at]]:.1%}"])
    return Grid(["true class", "mistaken for", "rows", "of the class"], rows, "The most confused pairs.")


def _in_matrix(confusion: _Confusion) -> tuple[list[int], int]:
    """Give the classes to show, and the number that occur."""
    truth, guess, weight = confusion
    by_mistakes = np.argsort(-weight * (truth != guess), kind="stable")
    classes = list(dict.fromkeys(np.column_stack([truth, guess])[by_mistakes].ravel().tolist()))
    return sorted(classes[:_MOST_IN_MATRIX]), len(classes)


def _matrix(confusion: _Confusion, shown: list[int], named: _Names) -> Grid:
    truth, guess, weight = confusion
    totals, kept = np.bincount(truth, weight), np.isin(truth, shown) & np.isin(guess, shown)
    cells = {
        (row, column): Cell(amount(own), shade=own / totals[row])
        for row, column, own in zip(*(each[kept].tolist() for each in confusion), strict=True)
        if own
    }
    rows: list[list[str | Cell]] = [
        [named(row), *(cells.get((row, column), "0") for column in shown)] for row in shown
    ]
    return Grid(["true \\ predicted", *map(named, shown)], rows)


def _confusion_section(subject: Subject, named: _Names) -> Section:
    models = {name: _confusion(each) for name, each in subject.find(Classification).items()}
    grids = []
    if models:
        shown, occurring = _in_matrix(list(models.values())[-1])
        which = f"the {len(shown)} most confused of {occurring:,} classes" if occurring > len(shown) else ""
        caption = (
            f"A row for each {f'of {which}' if which else 'true class'}, shaded by its share of that class."
        )
        for name, each in reversed(models.items()):
            words = {"closed": "The baseline's matrix"} if name == "baseline" else {"caption": caption}
            grids.append(Grid(*_matrix(each, shown, named)[:2], **words))
        grids += [pairs] if (pairs := _pairs(models, named)).rows else []
    return Section(subject.titled("Confusion matrix"), grids=grids)


def _trivial(rows: Array, is_macro: bool) -> dict[str, float]:
    """The figures of giving every row the classes' shares as its scores, and so predicting the commonest."""
    shares = rows[rows > 0] / rows.sum()
    most, classes = shares.max(), len(shares)
    f1 = 2 * most / (1 + most)
    found = {"acc": most, "balanced_acc": 1 / classes, "logloss": -(shares * np.log(shares)).sum()}
    if is_macro:
        found.update(f1=f1 / classes, weighted_f1=f1 * most, recall=1 / classes, pr_auc=1 / classes)
        found.update(precision=most / classes, iou=most / classes)
    return {name: float(value) for name, value in found.items()}


def task_of(subject: Subject) -> Task | None:
    found: list[Mapping[str, RowMetric]] = [
        subject.find(kind) for kind in (Classification, PrecisionRecall, MulticlassAUC, MultiLabel)
    ]
    models: _ByClass = {name: {} for name in subject.parts}
    for name, metric in (pair for each in found for pair in each.items()):
        models[name].update(_by_class(metric))
        options = spec_of(metric)["options"]
    listed = [spec_of(each)["options"]["classes"] for each in subject.find(ClassEvaluation).values()]
    if not all(own and own["rows"].any() for own in models.values()):
        return None
    now = list(models.values())[-1]
    if any(len(own["rows"]) != len(now["rows"]) for own in models.values()) or listed[:1] != listed[-1:]:
        return Task(sections=[Section(subject.titled("Classes"), notes=["The two have different classes."])])

    def named(each: int) -> str:
        return str(listed[0][each] if listed else each)

    is_labels = "num_labels" in options
    kind, lead = "label" if is_labels else "class", "auc" if is_labels or "recall" not in now else "recall"
    order, order_by = _worst_first(models, lead, None if is_labels else options.get("ignore_index"))
    table = _table(models, lead, order, order_by, kind, named)
    sections = [Section(subject.titled("Labels" if is_labels else "Classes"), grids=[table])]
    if is_labels:
        words, trivial = "always predicting each label's rate", {"map": now["share"][now["rows"] > 0].mean()}
        main = ["auc", "map", "f1", "micro_f1"]
    else:
        words = "always predicting the commonest class"
        trivial = _trivial(now["rows"], is_macro=options["num_classes"] is not None)
        main = [name for name in ("acc", "f1", "balanced_acc", "auc", "logloss") if name in subject.latest]
    return Task(
        words,
        trivial,
        main,
        sections=[*sections, _confusion_section(subject, named)],
        finding=_finding(models, lead, order[0], f"the {kind} {named(order[0])}"),
        is_alarming=any(_is_alarming(models, lead, each) for each in order),
    )
