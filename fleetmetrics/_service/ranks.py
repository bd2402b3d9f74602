"""The page's table of ranks: their rows, and who keeps the others waiting."""

from __future__ import annotations

import numpy as np

from .._runs.timeline import Timeline
from .charts import listed

_RECENT_ENTRIES, _MOST_RANKS = 50, 32
#: Less lateness than this is within the error of measuring it.
_NOTICEABLE_SECONDS = 0.01


def table(timeline: Timeline) -> dict[str, object]:
    """Means over the newest writer's recent entries, for the ranks that are latest."""
    if not len(timeline):
        return {"total": 0, "rows": []}
    newest = timeline.newest()
    is_like_newest = (timeline.writer == timeline.writer[newest]) & (timeline.track == timeline.track[newest])
    recent = [timeline.ranks(entry) for entry in np.flatnonzero(is_like_newest)[-_RECENT_ENTRIES:].tolist()]
    if not (size := recent[-1].shape[1]):
        return {"total": 0, "rows": []}
    rows = recent[-1][0]
    lateness = np.array([each[1] for each in recent if each.shape[1] == size])
    mean = lateness.mean(axis=0)
    came_last = ((lateness == lateness.max(axis=1, keepdims=True)) & (lateness > _NOTICEABLE_SECONDS)).mean(
        axis=0
    )
    columns = {"rows": listed(rows), "lateness": listed(mean), "came_last": listed(came_last)}
    order = np.argsort(-np.where(mean > _NOTICEABLE_SECONDS, mean, 0), kind="stable")
    if size > _MOST_RANKS and np.isfinite(rows).all():  # The ranks with the fewest and most rows always show.
        ends = [
            rank
            for rank in dict.fromkeys((rows.argmin(), rows.argmax()))
            if rank not in order[: _MOST_RANKS - 2]
        ]
        order = np.r_[order[: _MOST_RANKS - 2], np.array(ends, int)]
    shown = order[:_MOST_RANKS].tolist()
    is_culprit = mean[shown[0]] > _NOTICEABLE_SECONDS and came_last[shown[0]] > 0.6
    return {
        "total": size,
        "entries": len(lateness),
        "culprit": shown[0] if is_culprit else None,
        "rows": [{"rank": rank} | {name: values[rank] for name, values in columns.items()} for rank in shown],
    }
