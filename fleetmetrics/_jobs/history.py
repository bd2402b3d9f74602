"""The figures by step of a run, or of a folder of dumps."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from .._base.errors import InputError, StatFileError, listed, warn
from .._base.types import Figures
from .._runs.format import FigureName, folder_path, numbered_files
from .._runs.reader import Reader
from .._runs.timeline import Timeline
from .._statfile.paths import refuse_url
from .._transport.single import ALONE
from .dump_history import DumpReader


def runs_within(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        inner = sorted(Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False))
    return [each for each in inner if os.access(each, os.R_OK) and numbered_files(each)]


class Follower:
    """Reads a folder again and again, and each time pays only for what is new."""

    def __init__(self, folder: Path, follow_links: bool = True) -> None:
        self._run, self._dumps = Reader(folder), DumpReader(folder, follow_links)

    def read(self) -> Timeline:
        """Raises OSError if the folder cannot be read."""
        timeline = self._run.read()
        return timeline if timeline.segments else self._dumps.read()


def read(run: object) -> Timeline:
    """What is left out is named in a warning. If that is everything, it is an error."""
    refuse_url(run)
    folder = Path(folder_path(run))
    try:
        if ALONE.backlog is not None:  # A process with no peers reads what it has just recorded.
            ALONE.backlog.finish()
        timeline = Follower(folder).read()
        inner = [] if timeline.segments else runs_within(folder)
    except OSError as error:
        raise StatFileError(f"{error.filename} cannot be read as a run: {error.strerror}.") from error
    if inner:
        raise StatFileError(
            f"{folder} is not a run. These folders in it are, so name one: {listed(inner, 4)}."
        )
    if timeline.problems and not len(timeline):
        raise StatFileError(" ".join(timeline.problems[:4]))
    for problem in timeline.problems:
        warn(problem)
    return timeline


def column_name(name: str) -> str:
    return f"figures/{name}" if name in ("step", "time") else name


def chosen_names(timeline: Timeline, only: str | Iterable[str] | None) -> list[str]:
    if only is None:
        return list(timeline.figures)
    patterns = list(only) if isinstance(only, Iterable) and not isinstance(only, (str, bytes)) else [only]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError(f"only is {only!r}. It must be a glob such as '*/auc', or a list of them.")
    chosen: set[str] = set()
    for pattern in patterns:
        found = [name for name in timeline.figures if fnmatchcase(name, pattern)]
        if not found and timeline.figures:
            raise InputError(f"{pattern!r} matches no figure of this run. It has {listed(timeline.figures)}.")
        chosen.update(found)
    return [name for name in timeline.figures if name in chosen]


def rows(timeline: Timeline, names: Sequence[str]) -> Iterator[Figures]:
    """One dict for each step that has any of the named figures, however many calls recorded them."""
    wanted, row = set(names), None
    figures: Sequence[FigureName] | None = None
    for entry in timeline.entries():
        if entry.figures is not figures:
            figures = entry.figures
            places = [place for place, figure in enumerate(figures) if figure.name in wanted]
            columns = [column_name(figures[place].name) for place in places]
        if figures and not places:
            continue
        if row is None or row["step"] != entry.step:
            if row is not None:
                yield row
            row = {"step": entry.step, "time": entry.time}
        row["time"] = entry.time
        values = entry.values if len(places) == len(figures) else [entry.values[place] for place in places]
        row.update(zip(columns, values, strict=True))
    if row is not None:
        yield row


def history(run: object, only: str | Iterable[str] | None) -> list[Figures]:
    timeline = read(run)
    return list(rows(timeline, chosen_names(timeline, only)))
