"""What is said of each run as a whole: its state, its settings, its findings, and its last and best values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import StatFileError
from .._report.directions import badness, better_of
from .._runs.timeline import Timeline
from .attention.findings import Finding, findings_of
from .charts import listed
from .columns import ColumnCache
from .search import figure_names
from .status import Status, status_of

_DEFAULT_FIGURES, _MOST_FINDINGS = 2, 50


class RunHealth(NamedTuple):
    status: Status
    findings: list[Finding]


def overview_of(timeline: Timeline, stalled_after: float | None) -> RunHealth:
    status = status_of(timeline, stalled_after)
    try:
        return RunHealth(status, findings_of(timeline))
    except StatFileError as error:
        return RunHealth(status._replace(problems=[*status.problems, str(error)]), [])


def described(
    name: str, timeline: Timeline, overview: RunHealth, most: int | None = None
) -> dict[str, object]:
    attention = [each._asdict() for each in overview.findings[:most]]
    return {"name": name, **overview.status._asdict(), "config": timeline.config, "attention": attention}


def _last_and_best(timeline: Timeline, names: Sequence[str], columns: ColumnCache) -> dict[str, object]:
    try:
        recorded = columns.of(timeline, [name for name in names if name in timeline.figures])
    except StatFileError:  # Its state says so at the next look, and the other runs are still shown.
        return {}
    found: dict[str, object] = {}
    for name, column in recorded.items():
        kind = timeline.figures[name].kind
        entries, better = timeline.holding(kind), better_of(kind)
        values = column[entries]
        best = None
        if better is not None and np.isfinite(values).any():
            best = int(np.where(np.isfinite(values), badness(values, better), np.inf).argmin())
        found[name] = {
            "last": listed(values[-1:])[0],
            "best": None if best is None else values[best],
            "best_step": None if best is None else int(timeline.steps[entries[best]]),
        }
    return found


def table(
    timelines: Mapping[str, Timeline],
    chosen: Sequence[str],
    stalled_after: float | None,
    columns: ColumnCache,
) -> dict[str, object]:
    figures = {name: each for timeline in timelines.values() for name, each in timeline.figures.items()}
    choices = figure_names(figures.values(), "")
    names = [name for name in chosen if name in figures] if chosen else choices[:_DEFAULT_FIGURES]
    rows = []
    for run, timeline in timelines.items():
        overview = overview_of(timeline, stalled_after)
        more = {"findings": len(overview.findings), "figures": _last_and_best(timeline, names, columns)}
        rows.append(described(run, timeline, overview, _MOST_FINDINGS) | more)
    shown = [{"name": name, "better": better_of(figures[name].kind)} for name in names]
    return {"runs": rows, "choices": choices, "figures": shown}
