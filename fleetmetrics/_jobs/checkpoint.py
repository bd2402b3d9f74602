"""Writes one rank's file of a checkpoint, and removes the checkpoints that are no longer needed."""

from __future__ import annotations

import os
from pathlib import Path

from .._base.errors import StatFileError
from .._base.types import INT64_MIN
from .._inputs.arrays import whole_number
from .._statfile import checkpoints, locks
from .._statfile.checkpoints import Checkpoint
from .._statfile.manifest import Writer
from . import attempts, dumps, recorder, writers
from .attempts import Attempt

#: Each rank holds its newest file in a folder of checkpoints.
HOLDS = locks.Holds()
_SECOND_WRITER = (
    "Give each job a directory of its own. If they are one job, number its writers from 0, and pass rank= and "
    "world_size=."
)


def checkpoint(x: object, directory: object, step: int, keep: int, own: dumps.DumpPlace) -> Path:
    root = dumps.as_path(directory)
    step, keep = whole_number(step, "step", INT64_MIN), whole_number(keep, "keep", 1)
    attempt, me = attempts.current(x, root, own), writers.this_writer(own.is_chosen)
    new, folder = checkpoints.named(root, step, own.size, attempt.name), os.path.realpath(root)
    recorder.make_durable()
    header, arrays = dumps.prepare(x, "fleet.checkpoint", new.path, step, own)
    attempts.refuse_second_metric(x, root, own, step)
    path = Path(header.path)

    def write() -> None:
        is_first = not HOLDS.renew(folder, own.rank)
        others = [each for each in _scan_unheld(root, path.name, me) if each != new]
        for other in others if is_first and attempt.base is None else []:
            if old := writers.readable_header(other.path / path.name):
                writers.refuse_other_task(x, old, header, me, _SECOND_WRITER)
        _refuse_rivals(others, new, attempt)
        is_new = not path.exists()
        HOLDS.keep(folder, own.rank, writers.write(x, header, arrays, me, True, _SECOND_WRITER))
        try:
            if is_first and is_new:  # Of two jobs that start at once, at least one now sees the other.
                _scan_unheld(root, path.name, me)
        except locks.LockedError as error:
            error.is_tie = True
            HOLDS.keep(folder, own.rank, None)
            path.unlink(missing_ok=True)
            raise

    locks.patiently(write)
    attempts.note_save(x, root, own, step, path)
    _prune(checkpoints.scan(root), new, attempt, keep)
    return path


def _scan_unheld(root: Path, name: str, me: Writer) -> list[Checkpoint]:
    """Give the checkpoints, unless another job holds this rank's file in one of them."""
    seen, found = None, checkpoints.scan(root)
    while found != seen:  # Its lock moves on with each checkpoint.
        for each in found:
            if locks.is_held_by_another(each.path / name):
                writers.refuse_holder(each.path / name, me, _SECOND_WRITER)
        seen, found = found, checkpoints.scan(root)
    return found


def _refuse_rivals(others: list[Checkpoint], new: Checkpoint, attempt: Attempt) -> None:
    """Refuse to remove what another job has saved since this one resumed, or to be passed over by `resume`."""
    for each in reversed(others):
        if attempt.abandons(each):
            if each.path.name not in attempt.known and each.is_whole():
                raise StatFileError(
                    f"Another job has saved {each.path} since this one resumed. {_SECOND_WRITER}"
                )
        elif each.step > new.step and each.is_whole():
            raise StatFileError(
                f"{each.path} is of a later step than {new.step}, so fleet.resume would choose it. Call "
                "fleet.resume before the first checkpoint, and count steps upwards. To start anew, remove "
                f"{each.path.parent} or use another directory."
            )


def _prune(found: list[Checkpoint], new: Checkpoint, attempt: Attempt, keep: int) -> None:
    whole = [each for each in found if not attempt.abandons(each) and each.is_whole()]
    steps = sorted({each.step for each in whole if each.step <= new.step})
    ours = {each.step for each in whole if (each.attempt, each.world_size) == (new.attempt, new.world_size)}
    for each in found:
        is_old = len(steps) >= keep and each.step < steps[-keep]
        is_redone = each != new and each.step == new.step and new.step in ours
        # Until this attempt has a whole checkpoint, those that it abandoned are the best that there are.
        if is_old or is_redone or (ours and attempt.abandons(each)):
            each.remove()
