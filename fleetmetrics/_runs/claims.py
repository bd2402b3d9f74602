"""Lets a process record a kind of figure to a run only if that hides nothing that another has recorded."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._base.errors import StatFileError, listed
from .._statfile import locks
from .format import Kind
from .reader import Reader
from .timeline import Timeline
from .writer import RunWriter

APART = "give each metric a name of its own, as in fm.Scope({'train': metric}), or a run of its own"


def names_of(kinds: Iterable[Kind]) -> str:
    return listed(sorted("/".join(filter(None, kind)) for kind in kinds), 4)


def claim(writer: RunWriter, reader: Reader, kinds: frozenset[Kind], step: int) -> None:
    """Add to the kinds that `writer` holds. Raises OSError if the run cannot be written."""
    before = writer.kinds or frozenset()

    def attempt() -> None:
        writer.folder.mkdir(parents=True, exist_ok=True)
        timeline = reader.read()
        _refuse_live_writer(timeline, kinds)
        _refuse_other_metric(writer, timeline, kinds - before, step)
        writer.hold(before | kinds)
        try:  # Of two jobs that start at once, at least one now sees the other.
            _refuse_live_writer(reader.read(), kinds)
        except locks.LockedError as error:
            error.is_tie = True
            if before:
                writer.hold(before)
            else:
                writer.discard()
            raise

    locks.patiently(attempt)


def _refuse_live_writer(timeline: Timeline, kinds: frozenset[Kind]) -> None:
    for segment in timeline.segments:
        hold = segment.hold
        if hold is None or hold.kinds.isdisjoint(kinds) or hold.owner.is_replaced():
            continue
        if locks.is_held_by_another(segment.path):
            raise locks.LockedError(
                segment.path,
                hold.owner,
                f"It records {names_of(hold.kinds & kinds)} too, and one would hide the other. Let it end, or "
                f"{APART}.",
            )


def _refuse_other_metric(writer: RunWriter, timeline: Timeline, kinds: frozenset[Kind], step: int) -> None:
    """A restart may have more figures of a metric, or fewer. A Mean after an AUC, which share `count`, is none."""
    from_here_on = np.unique(timeline.track[timeline.steps >= step]).tolist()
    for metric in {metric for metric, _ in kinds}:
        new = {kind for kind in kinds if kind[0] == metric}
        olds = [{kind for kind in each if kind[0] == metric} for each in timeline.track_kinds]
        if any(old and (old <= new or new <= old) for old in olds):
            continue
        if shared := new.intersection(kind for track in from_here_on for kind in olds[track]):
            raise StatFileError(
                f"{writer.folder} holds {names_of(shared)} of another kind of metric, which this one would hide. "
                f"Remove the run to start anew, or {APART}."
            )
