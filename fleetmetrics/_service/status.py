"""Says how a run is doing."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._runs.format import Kind
from .._runs.segment import Segment
from .._runs.timeline import Timeline
from .._statfile import locks

#: A run has stalled after this many times its longest recent pause, within the bounds below.
_PAUSES, _RECENT_ENTRIES = 3, 1000
_LEAST_SECONDS, _SECONDS_AFTER_ONE_ENTRY = 30.0, 600.0
#: Of the states of a run's writers, the first in this list is the run's.
_FIRST_TO_SHOW = ("failed", "killed", "live", "stalled", "waiting", "finished")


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


def _usual_limit(segment: Segment) -> float:
    # Calls that record one step say nothing about the time between steps.
    if len(np.unique(segment.steps[-_RECENT_ENTRIES:])) < 2:
        return _SECONDS_AFTER_ONE_ENTRY
    pauses = np.diff(segment.times[-_RECENT_ENTRIES:])
    return max(_LEAST_SECONDS, _PAUSES * float(np.nan_to_num(pauses).max()))


def _current(timeline: Timeline) -> Iterator[Segment]:
    """The writers that no later one has taken over from, such as a job's last attempt and its evaluator."""
    later: set[Kind] = set()
    is_last = True
    for segment in reversed(timeline.segments):
        if segment.hold is None and not segment.steps:
            continue
        kinds = {kind for layout in segment.layouts for kind in layout.kinds}
        kinds |= segment.hold.kinds if segment.hold else set()
        if is_last or (kinds and kinds.isdisjoint(later)):
            yield segment
        later, is_last = later | kinds, False


def _was_killed(segment: Segment) -> bool:
    """Only on the writer's own host is a free lock sure to mean that, since a mount may keep its locks local."""
    hold, path = segment.hold, segment.path
    if hold is None or not hold.is_locked or hold.owner.host != os.uname().nodename:
        return False
    if locks.is_held_here(path) or locks.is_held_by_another(path):
        return False
    with suppress(OSError):  # It may have noted its end, and exited, since the file was read.
        return path.stat().st_size == segment.size
    return False


def _state_of(segment: Segment, stalled_after: float | None) -> str:
    if segment.ending:
        return "failed" if segment.ending.error else "finished"
    if _was_killed(segment):
        return "killed"
    if not segment.steps:
        return "waiting"
    return "stalled" if time.time() - segment.times[-1] > (stalled_after or _usual_limit(segment)) else "live"


def status_of(timeline: Timeline, stalled_after: float | None) -> Status:
    states = [(_state_of(each, stalled_after), each.ending) for each in _current(timeline)]
    state, ending = min(states, key=lambda pair: _FIRST_TO_SHOW.index(pair[0]), default=("waiting", None))
    state, error = "stalled" if state == "killed" else state, ending.error if ending else None
    if not len(timeline):
        return Status("damaged" if timeline.problems else state, timeline.problems, error=error)
    newest = timeline.newest()
    step, when = int(timeline.steps[newest]), float(timeline.times[newest])
    limit = stalled_after or _usual_limit(timeline.segments[timeline.writer[newest]])
    age, shown_limit = max(time.time() - when, 0.0), limit if math.isfinite(limit) else None
    return Status(state, timeline.problems, len(timeline), step, when, age, shown_limit, error)
