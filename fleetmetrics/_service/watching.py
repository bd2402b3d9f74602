"""The runs that are served: finds them, names them, and keeps up with each."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .. import FleetMetricsError
from .._figures.table import natural_order
from .._jobs.history import Follower
from .._runs.format import SUFFIX, numbered_files
from .._runs.timeline import Timeline

#: A slower search, as of a large tree on a shared disk, is repeated only so that it takes this share of the time.
_QUICK_SECONDS, _SHARE_OF_TIME = 0.1, 0.05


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


def _names(found: dict[Path, int]) -> list[str]:
    """So many of the last parts of each folder's path, and as many more as tell it from the others."""
    depths = list(found.values())
    while True:
        names = ["/".join(folder.parts[1:][-depth:]) for folder, depth in zip(found, depths, strict=True)]
        counts = Counter(names)
        if len(counts) == len(names):
            # A name goes into addresses and labels, which hold only Unicode.
            return [os.fsencode(name).decode(errors="backslashreplace") for name in names]
        depths = [depth + (counts[name] > 1) for depth, name in zip(depths, names, strict=True)]


def _runs_at(given: Path) -> list[Path]:
    """The runs at any depth, not through links. With none, the folder is a run to come, or one of dumps."""
    found = []
    for folder, inner, files in os.walk(given):
        inner.sort(key=natural_order)
        with suppress(OSError):
            if any(name.endswith(SUFFIX) for name in files) and numbered_files(Path(folder)):
                found.append(Path(folder))
    return found or [given]


class Runs:
    """A given folder is a run, or holds runs. It is searched again and again, since runs come and go."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._given = [Path(os.path.abspath(folder)) for folder in folders]
        self._runs: dict[Path, Run] = {}
        self._named: dict[str, Run] = {}
        self._next_search = -math.inf
        self._lock = threading.Lock()

    def by_name(self) -> dict[str, Run]:
        with self._lock:
            if (start := time.monotonic()) >= self._next_search:
                self._search()
                if (seconds := time.monotonic() - start) > _QUICK_SECONDS:
                    self._next_search = start + seconds / _SHARE_OF_TIME
            return self._named

    def _search(self) -> None:
        found = {
            folder: max(len(folder.parts) - len(given.parts), 1)
            for given in self._given
            for folder in _runs_at(given)
        }
        self._runs = {folder: self._runs.get(folder) or Run(folder) for folder in found}
        self._named = dict(zip(_names(found), self._runs.values(), strict=True))
