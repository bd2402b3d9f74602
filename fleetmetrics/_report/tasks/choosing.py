"""Finds each metric's task, and gathers what that needs from all the ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ... import ErrorBars, Ranking, Scope, Windowed
from ..._base.paths import join
from ..._base.types import Figures
from ..._core.metric_or_scope import MetricOrScope
from ..._core.part import Part, holding, parts_of, plan_of
from ..._core.wrapper import innermost
from ..._figures.selection import EVERYTHING
from ..._jobs import compute
from ..._metrics.stored import Stored
from ..._storage.rows import KeptRows
from ..._transport.link import Link
from . import binary, classes, lists, regression
from .task import Subject, Task

#: What a model that has learnt nothing gets, whatever the labels are.
_BY_CHANCE = {
    **dict.fromkeys(("auc", "gauc", "uauc"), 0.5),
    **dict.fromkeys(("mcc", "kappa", "r2", "explained_variance", "pearson"), 0),
    **dict.fromkeys(("ne", "pair_ratio"), 1),
}


class Gathered(NamedTuple):
    """What a page needs of one model, besides its figures. It is of the rows of all ranks."""

    state: MetricOrScope
    #: A regression's `Residuals`, or a scope of them.
    residuals: MetricOrScope | None
    #: By the path of each ranker.
    in_random_order: Mapping[str, Figures]


def _metrics_in(part: Part, path: str = "") -> Iterator[tuple[str, Part]]:
    """Yield each metric with the prefix of its figures. Wrappers and their like add nothing to that."""
    if isinstance(part, Windowed):
        part = part.recent()
    if isinstance(part, ErrorBars):
        part = part.overall()
    yield path, part
    for name, child in parts_of(part).items():
        yield from _metrics_in(child, join(path, name) if isinstance(part, (Scope, Stored)) else path)


def _in_random_order(ranker: Ranking, link: Link) -> Figures:
    """Tied scores give the mean over their orders. Rows that came as whole lists are not kept, so they give nothing."""
    stores = plan_of(ranker).copies()
    for held in (held for store in stores for held in store.accumulators.values()):
        if isinstance(held, KeptRows):
            held.chunks = [{**chunk, "score": np.zeros_like(chunk["score"])} for chunk in held.chunks]
    tied = compute.reduced(holding(ranker, stores), "fleetmetrics", EVERYTHING, link)
    return {} if tied.global_copy().totals()["list_counts"].any() else tied.table().flat()


def gather(
    share: MetricOrScope, whole: compute.Computation, residuals: MetricOrScope | None, link: Link
) -> Gathered:
    """Every rank calls this, with its share of a model and the computation of all the model's figures."""
    has_ranker = any(isinstance(each, Ranking) for _, each in innermost(share))
    metrics = _metrics_in(share) if has_ranker else ()
    return Gathered(
        whole.global_copy(),
        None if residuals is None else compute.merged(residuals, link),
        {path: _in_random_order(each, link) for path, each in metrics if isinstance(each, Ranking)},
    )


def tasks_of(
    models: Mapping[str, Gathered], names: Mapping[str, str], figures: Mapping[str, Mapping[str, Figures]]
) -> dict[str, Task]:
    """`names` has a reader's name for each metric's path, and `figures` each model's figures by that path."""
    parts: dict[tuple[str, str], list[Part]] = defaultdict(list)
    for model, own in models.items():
        for path, part in _metrics_in(own.state):
            parts[model, path].append(part)
        kept = {} if own.residuals is None else dict(innermost(own.residuals))
        for path in (path for path, name in names.items() if name in kept):
            parts[model, path].append(kept[names[path]])
    tasks = {}
    for place, (path, name) in enumerate(names.items()):
        subject = Subject(
            name,
            {model: figures[model][path] for model in models},
            {model: parts[model, path] for model in models},
            list(models.values())[-1].in_random_order.get(path, {}),
        )
        with np.errstate(all="ignore"):
            found = (each.task_of(subject) for each in (binary, classes, regression, lists))
            task = next(filter(None, found), Task())
        sections = [each._replace(anchor=f"task-{place}-{at}") for at, each in enumerate(task.sections)]
        trivial = {**_BY_CHANCE, **task.trivial}
        tasks[path] = task._replace(trivial=trivial, sections=sections)
    return tasks
