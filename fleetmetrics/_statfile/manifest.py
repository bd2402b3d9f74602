"""What a file says about itself."""

from __future__ import annotations

from typing import NamedTuple


class Header(NamedTuple):
    path: str
    #: The spec, as JSON.
    spec: str
    #: This file's random id, or those of the files that were merged into it.
    ids: list[int]
    #: For each metric or counter, the marks of its rows.
    origins: dict[str, list[int]]
    #: None in a merged file, which stands alone. A Paddle file has a rank only if its name gives one.
    rank: int | None = None
    world_size: int | None = None
    step: int | None = None
    missing_ranks: int = 0
    #: When it was written, in seconds since the epoch. None in Paddle's files, and in those of early releases.
    time: float | None = None
