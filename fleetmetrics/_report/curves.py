"""Finds the histograms that a page draws curves from, in one model or in two."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._engine.holder import definition_of, parts_of
from .._engine.tree import Tree
from .._grids import lower_edges, sigmoid
from .._metrics.bucketed import Bucketed
from .._metrics.paddle_counters import PaddleCounters
from .charts import Histogram, charts
from .summary import metrics_in


class Section(NamedTuple):
    path: str
    #: The title and the SVG of each chart. There are none unless both classes have rows.
    charts: list[tuple[str, str]]


def _histograms(state: Tree) -> Iterator[tuple[str, Histogram]]:
    for path, metric in metrics_in(state):
        if isinstance(metric, (Bucketed, PaddleCounters)) and "stat_pos" in parts_of(metric):
            options = definition_of(metric).spec()["options"]
            from_logits = options.get("from_logits", False)
            edges = lower_edges(options["num_thresholds"] or 0, from_logits)
            pos, neg = metric.counter("stat_pos").value, metric.counter("stat_neg").value
            yield path, Histogram(pos, neg, sigmoid(edges) if from_logits else edges)


def _are_alike(a: Histogram, b: Histogram) -> bool:
    return all(x.shape == y.shape and np.allclose(x, y, 1e-9, 0) for x, y in zip(a, b, strict=True))


def sections(models: dict[str, Tree]) -> Iterator[Section]:
    """Draw each metric that all the models have, unless it only repeats an earlier one."""
    found = {name: dict(_histograms(state)) for name, state in models.items()}
    drawn: list[dict[str, Histogram]] = []
    for path in next(iter(found.values())):
        own = {name: each[path] for name, each in found.items() if path in each}
        if len(own) < len(models) or any(all(_are_alike(own[n], old[n]) for n in own) for old in drawn):
            continue
        drawn.append(own)
        has_both = all(each.pos.any() and each.neg.any() for each in own.values())
        yield Section(path, list(charts(own)) if has_both else [])
