"""The runs that are served: finds them, names them, and keeps up with each."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._errors import FleetMetricsError
from .._jobs.history import Follower, runs_within
from .._runs.format import numbered_files
from .._runs.timeline import Timeline


class Run:
    def __init__(self, folder: Path) -> None:
        self._follower = Follower(folder, follow_links=False)
        self._lock = threading.Lock()

    def read(self) -> Timeline:
        """Never raises, so that one bad run leaves the others working."""
        with self._lock:
            try:
                return self._follower.read()
            except FileNotFoundError:
                return Timeline([])
            except OSError as error:
                return Timeline([], [f"{error.filename} cannot be read: {error.strerror}."])
            except FleetMetricsError as error:
                return Timeline([], [str(error)])


def _names(folders: Sequence[Path]) -> list[str]:
    """Each folder's name, with as many of its parents as tell it from the others."""
    depths = [1] * len(folders)
    while True:
        names = ["/".join(folder.parts[1:][-depth:]) for folder, depth in zip(folders, depths, strict=True)]
        counts = Counter(names)
        if len(counts) == len(names):
            # A name goes into addresses and labels, which hold only Unicode.
            return [os.fsencode(name).decode(errors="backslashreplace") for name in names]
        depths = [depth + (counts[name] > 1) for depth, name in zip(depths, names, strict=True)]


class Runs:
    """A given folder is a run, or holds runs. It is looked at anew each time, since runs come and go."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._given = [Path(os.path.abspath(folder)) for folder in folders]
        self._runs: dict[Path, Run] = {}
        self._lock = threading.Lock()

    def by_name(self) -> dict[str, Run]:
        with self._lock:
            folders = list(dict.fromkeys(each for given in self._given for each in self._runs_at(given)))
            self._runs = {folder: self._runs.get(folder) or Run(folder) for folder in folders}
            return dict(zip(_names(folders), self._runs.values(), strict=True))

    @staticmethod
    def _runs_at(folder: Path) -> list[Path]:
        with suppress(OSError):  # The run will say what is wrong with it.
            if inner := runs_within(folder):
                return [folder, *inner] if numbered_files(folder) else inner
        return [folder]
