"""Figures that come in a series: a ranker's at each cut-off, pass@k, and quantiles."""

from __future__ import annotations

import math

from ..._figures.meanings import QUANTILE, family
from ..._figures.table import natural_order
from .. import charts
from ..document import Chart, Section
from .task import Subject, Task

_MOST_BARS = 8


def _chart(subject: Subject, title: str, *families: str) -> list[Chart]:
    names = [name for name in subject.latest if family(name) in families and "/" not in name]
    names = sorted(names, key=lambda name: (families.index(family(name)), natural_order(name)))[:_MOST_BARS]
    models = {name or "model": own for name, own in subject.figures.items()}
    models.update({"random order": subject.in_random_order} if subject.in_random_order else {})
    values = {model: [own.get(name, math.nan) for name in names] for model, own in models.items()}
    return [Chart(title, charts.side_by_side(names, values))] if names else []


def task_of(subject: Subject) -> Task | None:
    families = set(map(family, subject.latest))
    if {"ndcg_#", "pair_ratio"} <= families:
        drawn = [
            *_chart(subject, "The order", "ndcg_#", "map", "mrr"),
            *_chart(subject, "The top places", "precision_#", "recall_#", "hit_#"),
        ]
        words = "a random order" if subject.in_random_order else "a random order of the same results"
        return Task(
            words, subject.in_random_order, sections=[Section(subject.titled("Ranking"), charts=drawn)]
        )
    if "pass_#" in families:
        main = sorted((name for name in subject.latest if family(name) == "pass_#"), key=natural_order)
        drawn = _chart(subject, "The chance of a right answer, by samples drawn", "pass_#")
        return Task(main=main[:4], sections=[Section(subject.titled("pass@k"), charts=drawn)])
    if QUANTILE in families:
        return Task(
            sections=[Section(subject.titled("Spread"), charts=_chart(subject, "Quantiles", QUANTILE))]
        )
    return None
