"""Keeps the values of the figures that are being watched, so that a long run is not read at every step."""

from __future__ import annotations

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence

import numpy as np

from .._base.types import Array
from .._runs.segment import Segment
from .._runs.timeline import Timeline

_MOST_BYTES = 192 * 2**20
_NOTHING = np.empty(0)


class ColumnCache:
    def __init__(self) -> None:
        #: The least recently used first. A segment only grows, so what is kept never goes stale.
        self._kept: OrderedDict[tuple[Segment, str], Array] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def of(self, timeline: Timeline, names: Sequence[str]) -> dict[str, Array]:
        """Each figure's value in every entry of the timeline."""
        with self._lock:
            pieces = [
                self._of_segment(*pair, names) for pair in zip(timeline.segments, timeline.sizes, strict=True)
            ]
            while self._bytes > _MOST_BYTES:
                self._bytes -= self._kept.popitem(last=False)[1].nbytes
        places = np.cumsum([0, *timeline.sizes])[timeline.writer] + timeline.place
        return {
            name: np.concatenate([_NOTHING, *(piece[name] for piece in pieces)])[places] for name in names
        }

    def _of_segment(self, segment: Segment, size: int, names: Sequence[str]) -> dict[str, Array]:
        by_length = defaultdict(list)
        for name in dict.fromkeys(names):
            by_length[len(self._kept.setdefault((segment, name), _NOTHING))].append(name)
            self._kept.move_to_end((segment, name))
        for length, short in by_length.items():
            if length < size:
                for name, more in zip(short, segment.values(short, np.arange(length, size)), strict=True):
                    self._kept[segment, name] = np.concatenate([self._kept[segment, name], more])
                    self._bytes += more.nbytes
        return {name: self._kept[segment, name][:size] for name in names}
