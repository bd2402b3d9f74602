"""Lists the dumps or checkpoints in a folder, and says which are whole."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from .._base.errors import StatFileError
from . import format as statfile
from . import survey
from .manifest import Header


class Dump(NamedTuple):
    directory: Path
    #: None if it was dumped with no step, or if none of its files can be read.
    step: int | None
    #: When its last file was written. None if its files do not say.
    time: float | None
    headers: list[Header]
    #: Why it cannot be added up, or None if it is whole. Only its manifests have been read.
    problem: str | None


def inspect(directory: Path) -> Dump:
    headers: list[Header] = []
    problem = None
    try:
        for path in survey.find(directory):
            headers.append(statfile.read_header(path))
        survey.check(headers, allow_partial=False)
    except StatFileError as error:
        problem = str(error)
    step = max((header.step for header in headers if header.step is not None), default=None)
    time = max((header.time for header in headers if header.time is not None), default=None)
    return Dump(directory, step, time, headers, problem)


def stat_files(directory: Path) -> list[Path]:
    """Those in `directory` and in its subfolders, with the numbers in their names in order."""
    patterns = ("[!.]*.[nN][pP][zZ]", "[!.]*/[!.]*.[nN][pP][zZ]")
    files = (file for pattern in patterns for file in directory.glob(pattern))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
