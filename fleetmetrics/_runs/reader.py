"""Follows a run's folder, reading each byte once."""

from __future__ import annotations

from pathlib import Path

from .format import numbered_files
from .segment import Segment
from .timeline import Timeline


class Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._segments: dict[Path, Segment] = {}
        self._seen: list[tuple[Segment, int, str | None]] = []
        self._timeline = Timeline([])

    def read(self) -> Timeline:
        """Gives the same object for as long as nothing changes. Raises OSError if the folder is unreadable."""
        known, self._segments = self._segments, {}
        for _, path in numbered_files(self.folder):
            segment = known.get(path) or Segment(path)
            while not segment.refresh():
                segment = Segment(path)
            self._segments[path] = segment
        segments = list(self._segments.values())
        seen = [(segment, segment.consumed, segment.problem) for segment in segments]
        if seen != self._seen:
            self._seen = seen
            self._timeline = Timeline(segments, [each.problem for each in segments if each.problem])
        return self._timeline
