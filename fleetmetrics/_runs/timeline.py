"""A run at one moment: the entries of all its files that no restart has superseded, by step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from .._base.types import INT64_MAX, Array
from .config import Config
from .format import FigureName, Kind, RunEntry
from .segment import Segment


def _superseded(steps: Array, writers: Array, is_strict: Array) -> Array:
    """A new writer, or a step that goes back, supersedes what came before it from that step on.

    A strict writer repeats a step only after a resume, so there that counts as going back.
    """
    goes_back = np.where(is_strict[1:], steps[1:] <= steps[:-1], steps[1:] < steps[:-1])
    restarts = np.r_[False, goes_back | (writers[1:] != writers[:-1])]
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
        is_strict = np.array([each.hold is not None for each in segments], bool)[writer]
        left = self._tracks_left(steps, writer, track, is_strict)
        kept = np.flatnonzero(left >= 0)
        kept = kept[np.argsort(steps[kept], kind="stable")]
        self.steps, self.track, self.writer = steps[kept], left[kept], writer[kept]
        #: Whether some of the entry's figures are superseded.
        self._is_cut = self.track != track[kept]
        self.times = _joined([each.times for each in segments], np.float64)[kept]
        #: 1 for an entry that was recorded with `reset=True`, 0 for another, and -1 if its file does not say.
        self.resets = _joined([each.resets for each in segments], np.int8)[kept]
        #: The settings that `fleet.record` was given. Of each, the last value counts.
        self.config: Config = {name: value for each in segments for name, value in each.config.items()}
        #: The entry's number within its writer's segment.
        self.place = kept - np.cumsum([0, *self.sizes])[self.writer]

    def _tracks_left(self, steps: Array, writer: Array, track: Array, is_strict: Array) -> Array:
        """Give each entry the track of those of its figures that stand, or -1 if none does.

        Each kind of figure is superseded by itself, so two scopes may count steps differently.
        """
        holders: dict[Kind | None, list[int]] = defaultdict(list)
        for number, kinds in enumerate(self.track_kinds):
            for kind in kinds or [None]:
                holders[kind].append(number)
        groups: dict[tuple[int, ...], set[Kind | None]] = defaultdict(set)
        for kind, numbers in holders.items():
            groups[tuple(numbers)].add(kind)
        left, numbered = track.copy(), {kinds: number for number, kinds in enumerate(self.track_kinds)}
        for tracks, group in groups.items():
            if len(rivals := np.flatnonzero(np.isin(track, tracks))):
                hit = rivals[_superseded(steps[rivals], writer[rivals], is_strict[rivals])]
                was = left[hit]
                for number in np.unique(was).tolist():
                    rest = self.track_kinds[number] - group
                    if rest and rest not in numbered:
                        numbered[rest] = len(self.track_kinds)
                        self.track_kinds.append(rest)
                    left[hit[was == number]] = numbered[rest] if rest else -1
        return left

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def figures(self) -> dict[str, FigureName]:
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

    def latest_values(self) -> dict[FigureName, int | float]:
        """The newest entry, with the last word of its writer on each kind of figure that it lacks."""
        own = np.flatnonzero(self.writer == self.writer[self.newest()])
        own = own[np.argsort(-self.place[own], kind="stable")]
        lasts = own[np.sort(np.unique(self.track[own], return_index=True)[1])]
        latest: dict[FigureName, int | float] = {}
        seen: set[Kind] = set()
        for track, entry in zip(self.track[lasts], self.entries(lasts), strict=True):
            pairs = zip(entry.figures, entry.values, strict=True)
            latest.update(pair for pair in pairs if pair[0].kind not in seen)
            seen |= self.track_kinds[track]
        return latest

    def entries(self, chosen: Array | slice = slice(None)) -> Iterator[RunEntry]:
        cuts = np.where(self._is_cut[chosen], self.track[chosen], -1).tolist()
        for track, entry in zip(cuts, self._whole_entries(chosen), strict=True):
            if track < 0:
                yield entry
            else:
                kinds = self.track_kinds[track]
                pairs = [
                    pair for pair in zip(entry.figures, entry.values, strict=True) if pair[0].kind in kinds
                ]
                yield entry._replace(figures=[pair[0] for pair in pairs], values=[pair[1] for pair in pairs])

    def _whole_entries(self, chosen: Array | slice) -> Iterator[RunEntry]:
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
        for track in np.unique(self.track[chosen][self._is_cut[chosen]]):
            kinds = self.track_kinds[track]
            gone = [name not in self.figures or self.figures[name].kind not in kinds for name in names]
            table[np.ix_(np.array(gone, bool), self.track[chosen] == track)] = np.nan
        return table
