"""Writes one rank's file of a checkpoint, and removes the checkpoints that are no longer needed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._errors import warn
from .._inputs.arrays import whole_number
from .._statfile import checkpoints
from .._statfile.checkpoints import Checkpoint
from .._types import INT64_MIN
from . import attempts, dumps, writers
from .attempts import Attempt

_SECOND_WRITER = (
    "Give each job a directory of its own. If they are one job, number its writers from 0, and pass rank= and "
    "world_size=."
)


def checkpoint(x: Any, directory: Any, step: int, keep: int, own: dumps.Place) -> Path:
    root = dumps.as_path(directory)
    step, keep = whole_number(step, "step", INT64_MIN), whole_number(keep, "keep", 1)
    attempt, me = attempts.current(x, root, own), writers.this_writer(own.is_chosen)
    new = checkpoints.named(root, step, own.size, attempt.name)
    header, arrays = dumps.prepare(x, "fleet.checkpoint", new.path, step, own)
    for other in checkpoints.scan(root):  # Two jobs in one folder would remove each other's checkpoints.
        if other != new and (old := writers.readable_header(other.path / dumps.file_name(own.rank))):
            writers.refuse_second_writer(x, old, header, me, root, _SECOND_WRITER)
    path = dumps.write(x, header, arrays, me, True, root, _SECOND_WRITER)
    _prune(checkpoints.scan(root), new, attempt, keep)
    return path


def _prune(found: list[Checkpoint], new: Checkpoint, attempt: Attempt, keep: int) -> None:
    whole = [each for each in found if not attempt.abandons(each) and each.is_whole()]
    if whole and whole[-1].step > new.step:
        warn(
            f"{whole[-1].path} is of a later step than {new.step}, so fleet.resume will choose it. Call "
            "fleet.resume before the first checkpoint, count steps upwards, or use a new directory."
        )
    steps = sorted({each.step for each in whole if each.step <= new.step})
    ours = {each.step for each in whole if (each.attempt, each.world_size) == (new.attempt, new.world_size)}
    for each in found:
        is_old = len(steps) >= keep and each.step < steps[-keep]
        is_redone = each != new and each.step == new.step and new.step in ours
        # Until this attempt has a whole checkpoint, those that it abandoned are the best that there are.
        if is_old or is_redone or (ours and attempt.abandons(each)):
            each.remove()
