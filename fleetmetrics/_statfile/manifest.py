"""What a file says about itself."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

#: How far the clocks of two hosts may differ, in seconds, without ranks of one job being taken for those of two.
CLOCK_SKEW = 30.0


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
    #: A Writer as a JSON list, which is small and can be sent to other ranks. Only a rank's own dump has one.
    writer: str | None = None
    #: In a job with replicas, the first rank that holds this one's rows, and how many each of this one's stores had.
    #: A later replica's file has none of them.
    first_replica: int | None = None
    rows_held: Sequence[int] = ()


class Writer(NamedTuple):
    """The process that dumped a file."""

    host: str
    #: A random mark of the process.
    process: str
    started: float
    #: Whether the call passed `rank=`.
    chose_rank: bool
    #: The job array and the task in it, or "".
    array: str
    task: str
    #: In a worker of a pool, a mark of the program that runs the pool. Otherwise 0.
    pool: int
    #: When an earlier job wrote the file that this process replaced, or 0.
    replaced: float
    pid: int = 0
    #: Slurm's job, and how often it has been requeued.
    job: str = ""
    restarts: int = 0
    #: How often this process has written this file, or 0 if the file does not say.
    turn: int = 0

    def skew(self, other: Writer) -> float:
        return 0.0 if self.host == other.host else CLOCK_SKEW


def writer_of(header: Header) -> Writer | None:
    return None if header.writer is None else Writer(*json.loads(header.writer))
