"""Reads a folder of dumps or checkpoints as if it were a run."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._base.errors import FleetMetricsError
from .._core.part import plan_of
from .._runs.format import RunEntry, figures_of
from .._runs.segment import Segment
from .._runs.timeline import Timeline
from .._statfile import listing
from .aggregate import add_up

#: The name, size and time of change of each of a dump's files.
_Stamp = list[tuple[Path, int, int]]


class _AddedDump(NamedTuple):
    stamp: _Stamp
    step: int | None = None
    #: With step 0, until all dumps are known. None if it cannot be added up.
    entry: RunEntry | None = None
    problem: str | None = None


def _add_up(directory: Path, stamp: _Stamp) -> _AddedDump:
    dump = listing.inspect(directory)
    if dump.problem:
        return _AddedDump(
            stamp, problem=dump.problem.partition(", so the figures would not be global")[0].rstrip(".") + "."
        )
    try:
        state = add_up([header.path for header in dump.headers], allow_partial=False).state
        table = plan_of(state).local_table()
        values = list(table.flat().values())
    except FleetMetricsError as error:
        return _AddedDump(stamp, problem=str(error))
    time = dump.time or max(changed for *_, changed in stamp) / 1e9
    return _AddedDump(stamp, dump.step, RunEntry(0, time, figures_of(table), values))


def _steps_from_names(directories: list[Path]) -> list[int]:
    """For dumps that were given no step: the number in each one's name, or failing that its place."""
    numbers = [int(found[-1]) for each in directories if (found := re.findall(r"\d{1,18}", each.name))]
    return numbers if len(set(numbers)) == len(directories) else list(range(len(directories)))


class DumpReader:
    """Each dump is added up once, and again only if its files change."""

    def __init__(self, folder: Path, follow_links: bool) -> None:
        self._folder, self._follow_links = folder, follow_links
        self._added: dict[Path, _AddedDump] = {}
        self._timeline = Timeline([])

    def read(self) -> Timeline:
        stamps: dict[Path, _Stamp] = defaultdict(list)
        for file in listing.stat_files(self._folder):
            with suppress(FileNotFoundError):  # An old checkpoint is being removed.
                status = file.lstat()
                stamps[file.parent].append((file, status.st_size, status.st_mtime_ns))
        if stamps != {directory: added.stamp for directory, added in self._added.items()}:
            self._added = {directory: self._current(directory, stamp) for directory, stamp in stamps.items()}
            self._timeline = self._assemble()
        return self._timeline

    def _current(self, directory: Path, stamp: _Stamp) -> _AddedDump:
        if (known := self._added.get(directory)) and known.stamp == stamp:
            return known
        root = self._folder.resolve()
        if not self._follow_links and not all(file.resolve().is_relative_to(root) for file, *_ in stamp):
            return _AddedDump(stamp, problem="It links to files outside the run.")
        return _add_up(directory, stamp)

    def _assemble(self) -> Timeline:
        problems = {directory: added.problem for directory, added in self._added.items() if added.problem}
        steps = [added.step for added in self._added.values()]
        if all(step is None for step in steps):
            steps = list(_steps_from_names(list(self._added)))
        entries = []
        for step, (directory, added) in zip(steps, self._added.items(), strict=True):
            if added.entry and step is None:
                problems[directory] = "It has no step, and the other dumps have one."
            elif added.entry and step is not None:
                entries.append(added.entry._replace(step=step))
        entries.sort(key=lambda entry: (entry.step, entry.time))
        said = [f"The dump {directory} is left out. {problem}" for directory, problem in problems.items()]
        return Timeline([Segment.of_entries(self._folder, entries)], said)
