"""Writes one rank's state to a stat file, and resumes from a directory of them."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import InputError, LaunchError, StatFileError
from .._inputs.arrays import whole_number
from .._launch import launchers
from .._marks import new_mark
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header, Writer
from .._transport import world
from .._types import INT64_MIN, Arrays
from . import writers
from .saving import load_into, saved

_SECOND_WRITER = (
    "Give each writer a directory of its own, and aggregate them together. Or number the writers of all tasks "
    "from 0, and pass rank= and world_size=."
)


class Place(NamedTuple):
    rank: int
    size: int
    #: Whether the call passed them, and not a launcher.
    is_chosen: bool


def place(comm: Any, rank: int | None, world_size: int | None) -> Place:
    is_chosen = (rank, world_size) != (None, None)
    if rank is None or world_size is None:
        own_rank, own_size = world.place(comm)
        if comm is None and own_size > 1:
            world.refuse_helper_process()
        if own_size == 1 and comm is None and launchers.in_job_array() and not launchers.asked_to_run_alone():
            raise LaunchError(
                "This is a task of a job array, which no launcher numbers. Pass rank= (from 0) and world_size=. "
                "For a task that is a whole job of its own, those are 0 and 1."
            )
        if is_chosen and own_size == 1:
            raise InputError(f"rank is {rank} and world_size is {world_size}. With no launcher, pass both.")
        rank, world_size = own_rank if rank is None else rank, own_size if world_size is None else world_size
    world_size = whole_number(world_size, "world_size", 1)
    try:
        return Place(whole_number(rank, "rank", 0, world_size - 1), world_size, is_chosen)
    except InputError as error:
        if not launchers.in_job_array():
            raise
        raise InputError(
            f"{error} In a job array, pass the task's position and not its id: for --array=1-16 that is "
            "range(1, 17).index(id), and for 0-30:2 it is range(0, 31, 2).index(id)."
        ) from None


def as_path(directory: Any) -> Path:
    if not isinstance(directory, (str, os.PathLike)):
        raise InputError(f"directory is {directory!r}. It must be a path.")
    return Path(directory)


def file_name(rank: int) -> str:
    return f"rank-{rank:05d}.npz"


def prepare(x: Any, call: str, directory: Path, step: int | None, own: Place) -> tuple[Header, Arrays]:
    spec, arrays, origins = saved(x, call)
    path = str(directory / file_name(own.rank))
    return Header(path, statfile.spec_text(spec), [new_mark()], origins, own.rank, own.size, step), arrays


def write(x: Any, header: Header, arrays: Arrays, me: Writer, overwrite: bool, root: Path, cure: str) -> Path:
    """`root` is the folder that the user named, and `cure` what to tell a second writer."""
    path = Path(header.path)
    if not (overwrite and os.path.lexists(path)):
        try:
            statfile.write(header._replace(writer=json.dumps(me)), arrays, overwrite=False)
            overwrite = False
        except StatFileError:
            if not (overwrite and os.path.lexists(path)):  # Otherwise another writer has just come first.
                raise
    if overwrite:
        with writers.held(path) as old:
            if old is not None:
                writers.refuse_second_writer(x, old, header, me, root, cure)
            statfile.write(header._replace(writer=json.dumps(writers.after(me, old))), arrays, overwrite=True)
    writers.note_dump(x, path, me)
    return path


def dump(x: Any, directory: Any, step: int | None, overwrite: bool, own: Place) -> Path:
    root = as_path(directory)
    step = None if step is None else whole_number(step, "step", INT64_MIN)
    header, arrays = prepare(x, "fleet.dump", root, step, own)
    return write(x, header, arrays, writers.this_writer(own.is_chosen), overwrite, root, _SECOND_WRITER)


def restore(x: Any, directory: Any, own: Place) -> int | None:
    root = as_path(directory)
    headers = [statfile.read_header(path) for path in survey.find(root)]
    survey.check(headers, allow_partial=False)
    load_into(x, "fleet.restore", headers[0], headers[own.rank :: own.size])
    writers.note_restore(root)
    return headers[0].step
