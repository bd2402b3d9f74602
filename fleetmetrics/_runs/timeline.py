"""A run at one moment: the entries of all its files that no restart has superseded, by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from .._types import INT64_MAX, Array
from .format import Entry, Figure, Kind
from .segment import Segment


def _superseded(steps: Array, writers: Array) -> Array:
    """A new writer, or a step that goes back, supersedes what came before it from that step on."""
    restarts = np.r_[False, (steps[1:] < steps[:-1]) | (writers[1:] != writers[:-1])]
    lowest_to_come = np.minimum.accumulate(np.r_[steps[restarts], INT64_MAX][::-1])[::-1]
    attempt = np.cumsum(restarts)
    return (attempt < attempt[-1]) & (steps >= lowest_to_come[attempt])


def _joined(pieces: Sequence[object], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *(np.array(piece, dtype) for piece in pieces)])


class Timeline:
    """Each array has an element for each entry. A step has several if it was recorded in several calls."""

    def __init__(self, segments: Sequence[Segment], problems: Sequence[str] = ()) -> None:
        self.segments, self.problems = list(segments), list(problems)
        #: How many entries each segment had at this moment.
        self.sizes = [len(segment.steps) for segment in segments]
        numbered: dict[frozenset[Kind], int] = {}
        tracks = []
        for segment in segments:
            of_layout = [numbered.setdefault(layout.kinds, len(numbered)) for layout in segment.layouts]
            tracks.append(np.array(of_layout, np.int64)[np.array(segment.layout_of, np.int64)])
        #: A track is the entries that hold the same kinds of figure, such as those of one scope.
        self.track_kinds = list(numbered)
        steps, track = _joined([each.steps for each in segments], np.int64), _joined(tracks, np.int64)
        writer = np.repeat(np.arange(len(segments)), self.sizes).astype(np.int64)
        kept = np.flatnonzero(~self._find_superseded(steps, writer, track))
        kept = kept[np.argsort(steps[kept], kind="stable")]
        self.steps, self.track, self.writer = steps[kept], track[kept], writer[kept]
        self.times = _joined([each.times for each in segments], np.float64)[kept]
        #: The entry's number within its writer's segment.
        self.place = kept - np.cumsum([0, *self.sizes])[self.writer]

    def _find_superseded(self, steps: Array, writer: Array, track: Array) -> Array:
        """Only entries that share a figure supersede each other, so two scopes may count steps differently."""
        superseded = np.zeros(len(steps), bool)
        for number, kinds in enumerate(self.track_kinds):
            shares = np.array([other == kinds or not other.isdisjoint(kinds) for other in self.track_kinds])
            if len(rivals := np.flatnonzero(shares[track])):
                superseded[rivals] |= _superseded(steps[rivals], writer[rivals]) & (track[rivals] == number)
        return superseded

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The figures by name, in order of first appearance. A slice may be in superseded entries alone."""
        kinds = {kind for track in np.unique(self.track) for kind in self.track_kinds[track]}
        recorded = (figure for each in self.segments for figure in list(each.figures.values()))
        return {figure.name: figure for figure in recorded if figure.kind in kinds}

    def holding(self, kind: Kind) -> Array:
        """For each step that has a figure of this kind, the last entry that holds it."""
        found = np.flatnonzero(np.array([kind in kinds for kinds in self.track_kinds], bool)[self.track])
        steps = self.steps[found]
        return found[np.r_[steps[1:] != steps[:-1], True][: len(found)]]

    def newest(self) -> int:
        """The last entry of the writer that wrote last."""
        own = np.flatnonzero(self.writer == self.writer[np.argmax(self.times)])
        return int(own[np.argmax(self.place[own])])

    def latest_values(self) -> dict[Figure, int | float]:
        """The newest entry, with the last word of its writer on each kind of figure that it lacks."""
        own = np.flatnonzero(self.writer == self.writer[self.newest()])
        own = own[np.argsort(-self.place[own], kind="stable")]
        lasts = own[np.sort(np.unique(self.track[own], return_index=True)[1])]
        latest: dict[Figure, int | float] = {}
        seen: set[Kind] = set()
        for track, entry in zip(self.track[lasts], self.entries(lasts), strict=True):
            pairs = zip(entry.figures, entry.values, strict=True)
            latest.update(pair for pair in pairs if pair[0].kind not in seen)
            seen |= self.track_kinds[track]
        return latest

    def entries(self, chosen: Array | slice = slice(None)) -> Iterator[Entry]:
        pairs = zip(self.writer[chosen].tolist(), self.place[chosen].tolist(), strict=True)
        for writer, own in groupby(pairs, key=lambda pair: pair[0]):
            yield from self.segments[writer].entries([place for _, place in own])

    def ranks(self, entry: int) -> Array:
        return self.segments[self.writer[entry]].ranks(self.place[entry])

    def values(self, names: Sequence[str], chosen: Array) -> Array:
        """A row for each name and a column for each chosen entry, with NaN where there is no value."""
        table = np.empty((len(names), len(chosen)))
        for writer in np.unique(self.writer[chosen]):
            own = np.flatnonzero(self.writer[chosen] == writer)
            table[:, own] = self.segments[writer].values(names, self.place[chosen[own]])
        return table
