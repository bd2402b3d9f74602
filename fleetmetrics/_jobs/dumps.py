"""Writes one rank's state to a stat file, and resumes from a directory of them."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._base.errors import InputError, LaunchError
from .._base.marks import new_mark
from .._base.types import INT64_MIN, Arrays
from .._inputs.arrays import whole_number
from .._launch import launchers
from .._statfile import format as statfile
from .._statfile import locks, survey
from .._statfile.manifest import Header
from .._statfile.paths import refuse_url
from .._transport import world
from . import writers
from .saving import load_into, saved

HOLDS = locks.Holds()
_SECOND_WRITER = (
    "Give each writer a directory of its own, and aggregate them together. Or number the writers of all tasks "
    "from 0, and pass rank= and world_size=. A process that has done with a folder lets go of it with fleet.finish."
)


class DumpPlace(NamedTuple):
    rank: int
    size: int
    #: Whether the call passed them, and not a launcher.
    is_chosen: bool
    #: For each rank, the first of those that hold the same rows, if the job has replicas.
    firsts: tuple[int, ...] = ()

    @property
    def is_spare(self) -> bool:
        return bool(self.firsts) and self.firsts[self.rank] != self.rank

    def share(self, files: int) -> list[int]:
        """Give the files that this rank restores. Replicas all take those of each of them, and so stay alike."""
        firsts = self.firsts or range(self.size)
        return [file for file in range(files) if firsts[file % self.size] == firsts[self.rank]]


def place(comm: object, rank: int | None, world_size: int | None) -> DumpPlace:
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
        rank = whole_number(rank, "rank", 0, world_size - 1)
    except InputError as error:
        if not launchers.in_job_array():
            raise
        raise InputError(
            f"{error} In a job array, pass the task's position and not its id: for --array=1-16 that is "
            "range(1, 17).index(id), and for 0-30:2 it is range(0, 31, 2).index(id)."
        ) from None
    # A job that numbers its writers in another way has dealt with its replicas itself.
    has_replicas = world.WORLD.replicas() is not None and (rank, world_size) == world.place(comm)
    return DumpPlace(rank, world_size, is_chosen, world.firsts(comm) if has_replicas else ())


def as_path(directory: object) -> Path:
    if not isinstance(directory, (str, os.PathLike)):
        raise InputError(f"directory is {directory!r}. It must be a path.")
    refuse_url(directory)
    return Path(directory)


def file_name(rank: int) -> str:
    return f"rank-{rank:05d}.npz"


def prepare(x: object, call: str, directory: Path, step: int | None, own: DumpPlace) -> tuple[Header, Arrays]:
    spec, arrays, origins, rows = saved(x, call, bool(own.firsts), own.is_spare)
    path = str(directory / file_name(own.rank))
    header = Header(path, statfile.spec_text(spec), [new_mark()], origins, own.rank, own.size, step)
    return header._replace(first_replica=own.firsts[own.rank] if own.firsts else None, rows_held=rows), arrays


def _of_further_ranks(root: Path, size: int) -> list[Path]:
    """Give the files of an earlier dump's ranks from `size` up, which no rank of this one will replace."""
    try:
        names = set(os.listdir(root)).difference(map(file_name, range(size)))
    except OSError:  # There is no folder yet, or the write will say what is wrong with it.
        return []
    headers = (writers.readable_header(root / name) for name in sorted(names) if name.startswith("rank-"))
    return [
        Path(each.path)
        for each in headers
        if each and each.world_size and each.rank and Path(each.path).name == file_name(each.rank)
    ]


def dump(x: object, directory: object, step: int | None, overwrite: bool, own: DumpPlace) -> Path:
    root = as_path(directory)
    step = None if step is None else whole_number(step, "step", INT64_MIN)
    header, arrays = prepare(x, "fleet.dump", root, step, own)
    me = writers.this_writer(own.is_chosen)
    surplus = _of_further_ranks(root, own.size) if overwrite and own.rank == 0 else []

    def write() -> int | None:
        for path in surplus:  # Before anything changes.
            with writers.replacing(path, x, header, me, _SECOND_WRITER):
                pass
        return writers.write(x, header, arrays, me, overwrite, _SECOND_WRITER)

    HOLDS.keep(os.path.realpath(root), own.rank, locks.patiently(write))
    for path in surplus:
        with suppress(OSError):  # Readers name a file that stays.
            path.unlink()
    return Path(header.path)


def restore(x: object, directory: object, own: DumpPlace) -> int | None:
    root = as_path(directory)
    headers = [statfile.read_header(path) for path in survey.find(root)]
    survey.check(headers, allow_partial=False, counts_equal_rows=world.WORLD.counts_equal_rows)
    load_into(x, "fleet.restore", headers[0], [headers[file] for file in own.share(len(headers))])
    writers.note_restore(headers)
    return headers[0].step
