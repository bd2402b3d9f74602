"""Writes one rank's state to a stat file, and resumes from a directory of them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .._errors import InputError, LaunchError
from .._inputs.arrays import whole_number
from .._launch import launchers
from .._marks import new_mark
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header
from .._transport import world
from .._types import INT64_MIN
from .saving import load_into, saved


def place(comm: Any, rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None or world_size is None:
        own_rank, own_size = world.place(comm)
        if comm is None and own_size > 1:
            world.refuse_helper_process()
        if own_size == 1 and comm is None and launchers.in_job_array() and not launchers.asked_to_run_alone():
            raise LaunchError(
                "This is a task of a job array, which no launcher numbers. Pass rank= (from 0) and world_size=. "
                "For a task that is a whole job of its own, those are 0 and 1."
            )
        if (rank, world_size) != (None, None) and own_size == 1:
            raise InputError(f"rank is {rank} and world_size is {world_size}. With no launcher, pass both.")
        rank, world_size = own_rank if rank is None else rank, own_size if world_size is None else world_size
    world_size = whole_number(world_size, "world_size", 1)
    return whole_number(rank, "rank", 0, world_size - 1), world_size


def _as_path(directory: Any) -> Path:
    if not isinstance(directory, (str, os.PathLike)):
        raise InputError(f"directory is {directory!r}. It must be a path.")
    return Path(directory)


def dump(x: Any, directory: Any, step: int | None, overwrite: bool, rank: int, world_size: int) -> Path:
    path = _as_path(directory) / f"rank-{rank:05d}.npz"
    step = None if step is None else whole_number(step, "step", INT64_MIN)
    spec, arrays, origins = saved(x, "fleet.dump")
    header = Header(str(path), statfile.spec_text(spec), [new_mark()], origins, rank, world_size, step)
    statfile.write(header, arrays, overwrite)
    return path


def restore(x: Any, directory: Any, rank: int, world_size: int) -> int | None:
    headers = [statfile.read_header(path) for path in survey.find(_as_path(directory))]
    survey.check(headers, allow_partial=False)
    load_into(x, "fleet.restore", headers[0], headers[rank::world_size])
    return headers[0].step
