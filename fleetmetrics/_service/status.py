"""Says how a run is doing."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from .._runs.timeline import Timeline

#: A run has stalled after this many times its longest recent pause, within the bounds below.
_PAUSES, _RECENT_ENTRIES = 3, 1000
_LEAST_SECONDS, _SECONDS_AFTER_ONE_ENTRY = 30.0, 600.0


class Status(NamedTuple):
    #: "waiting", "live", "stalled", "finished", "failed", or "damaged" if nothing of it can be read.
    state: str
    problems: list[str]
    entries: int = 0
    step: int | None = None
    time: float | None = None
    age: float | None = None
    stalled_after: float | None = None
    #: What the job raised, if it failed.
    error: str | None = None


def _usual_limit(timeline: Timeline, newest: int) -> float:
    pauses = np.diff(timeline.segments[timeline.writer[newest]].times[-_RECENT_ENTRIES:])
    # Calls that record one step say nothing about the time between steps.
    if len(np.unique(timeline.segments[timeline.writer[newest]].steps[-_RECENT_ENTRIES:])) < 2:
        return _SECONDS_AFTER_ONE_ENTRY
    return max(_LEAST_SECONDS, _PAUSES * float(np.nan_to_num(pauses).max()))


def status_of(timeline: Timeline, stalled_after: float | None) -> Status:
    if not len(timeline):
        return Status("damaged" if timeline.problems else "waiting", timeline.problems)
    newest = timeline.newest()
    step, when = int(timeline.steps[newest]), float(timeline.times[newest])
    limit = stalled_after or _usual_limit(timeline, newest)
    age = max(time.time() - when, 0.0)
    if ending := timeline.segments[timeline.writer[newest]].ending:
        state, error = "failed" if ending.error else "finished", ending.error
    else:
        state, error = "stalled" if age > limit else "live", None
    return Status(
        state,
        timeline.problems,
        len(timeline),
        step,
        when,
        age,
        limit if math.isfinite(limit) else None,
        error,
    )
