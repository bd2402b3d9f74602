"""Writes one rank's state to a stat file, and resumes from a directory of them."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ._arrays import whole_number
from ._calls import require_local
from ._errors import InputError, LaunchError, MismatchError, StatFileError
from ._state.part import LOCK, export, refuse_aliases
from ._state.tree import Tree, mark, new_mark, owners
from ._statfile import format as statfile
from ._statfile import survey
from ._statfile.header import Header
from ._transport import launch, world
from ._types import INT64_MIN, Arrays, Spec


def place(comm: Any, rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None or world_size is None:
        own_rank, own_size = world.place(comm)
        if comm is None and own_size > 1:
            world.refuse_helper_process()
        if own_size == 1 and comm is None and launch.in_job_array() and not launch.asked_to_run_alone():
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


def dump(x: Tree, directory: Any, step: int | None, overwrite: bool, rank: int, world_size: int) -> Path:
    require_local(x, "fleet.dump")
    path = _as_path(directory) / f"rank-{rank:05d}.npz"
    step = None if step is None else whole_number(step, "step", INT64_MIN)
    with LOCK:
        for _, owner in owners(x):
            mark(owner)
        origins = {name: sorted(owner._origins) for name, owner in owners(x) if owner._origins}
        copy = x._clone()
    header = Header(
        str(path), statfile.spec_text(copy._describe()), [new_mark()], origins, rank, world_size, step
    )
    statfile.write(header, export(copy), overwrite)
    return path


def absorb(state: Tree, header: Header, arrays: Arrays) -> None:
    try:
        state._absorb(arrays, "")
    except (ValueError, TypeError, IndexError, MismatchError) as error:
        raise StatFileError(f"{header.path} cannot be added: {error}") from error


def _without_limits(spec: Spec) -> Spec:
    """A job may resume with a higher limit on keys."""
    text = json.dumps(spec)
    stripped: Spec = json.loads(
        text, object_hook=lambda o: {**o, "options": {}} if o.get("kind") == "Sliced" else o
    )
    return stripped


def restore(x: Tree, directory: Any, rank: int, world_size: int) -> int | None:
    require_local(x, "fleet.restore")
    refuse_aliases(x)
    headers = [statfile.read_header(path) for path in survey.find(_as_path(directory))]
    survey.check(headers, allow_partial=False)
    specs = {headers[0].path: json.loads(headers[0].spec), f"this {type(x).__name__}": x._describe()}
    survey.require_same_spec({holder: _without_limits(spec) for holder, spec in specs.items()})
    own = headers[rank::world_size]
    loaded = x._clone(empty=True)
    for header in own:
        absorb(loaded, header, statfile.read_arrays(header))
    with LOCK:
        x._become(loaded)
        for name, owner in owners(x):
            owner._origins = frozenset(mark for header in own for mark in header.origins.get(name, ()))
    return headers[0].step
