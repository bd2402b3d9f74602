"""A folder of checkpoints, as docs/run-files.md specifies it. The names in it show which are whole."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._base.errors import StatFileError
from .drafts import is_draft
from .paths import retried, unreadable

_FOLDER = re.compile(r"step-(-?\d+)-of-([1-9]\d*)(?:-([0-9a-f]{12}))?")
_FILE = re.compile(r"rank-(\d{5,})\.npz")


class Checkpoint(NamedTuple):
    step: int
    world_size: int
    #: Shared by the ranks that resumed together, or "" for a job that did not call resume.
    attempt: str
    path: Path

    def ranks(self) -> set[int]:
        return {int(file[1]) for file in map(_FILE.fullmatch, _names(self.path)) if file}

    def is_whole(self) -> bool:
        return sum(rank < self.world_size for rank in self.ranks()) == self.world_size

    def remove(self) -> None:
        """Other ranks may be doing the same. What the user has put in the folder stays."""
        with suppress(OSError, StatFileError):
            for name in _names(self.path):
                if _FILE.fullmatch(name) or is_draft(name):
                    (self.path / name).unlink(missing_ok=True)
            self.path.rmdir()


def _names(directory: Path) -> list[str]:
    def read() -> list[str]:
        try:
            return os.listdir(directory)
        except FileNotFoundError:
            return []
        except OSError as error:
            # NFS calls a folder stale when another host has removed it, but also in passing.
            with suppress(OSError):
                if directory.name not in ("", "..", *os.listdir(directory.parent)):
                    return []
            raise unreadable(directory, error) from error

    return retried(read)


def named(directory: Path, step: int, world_size: int, attempt: str) -> Checkpoint:
    name = f"step-{step:08d}-of-{world_size}" + (f"-{attempt}" if attempt else "")
    return Checkpoint(step, world_size, attempt, directory / name)


def scan(directory: Path) -> list[Checkpoint]:
    """The checkpoints in `directory`, whole or not, by step."""
    folders = filter(None, map(_FOLDER.fullmatch, _names(directory)))
    return sorted(
        Checkpoint(int(name[1]), int(name[2]), name[3] or "", directory / name[0]) for name in folders
    )
