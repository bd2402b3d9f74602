"""Remembers what this process resumed from and saved, so that its checkpoints never mix with others."""

from __future__ import annotations

import os
import weakref
from pathlib import Path
from typing import NamedTuple

from .._base.errors import InputError, LaunchError
from .._statfile.checkpoints import Checkpoint
from .dumps import DumpPlace


class Attempt(NamedTuple):
    #: The same on all ranks that resumed together.
    name: str
    #: The step that it resumed from, if any.
    base: int | None
    #: The folders of the checkpoints that were whole at that moment.
    known: frozenset[str] = frozenset()

    def abandons(self, other: Checkpoint) -> bool:
        """Whether this attempt went back to before a checkpoint, and so does that step's work again."""
        return self.name not in ("", other.attempt) and (self.base is None or other.step > self.base)


class _Saves(NamedTuple):
    """The metrics that a rank has saved to a folder since it resumed. The last is the folder's present one."""

    metrics: list[weakref.ref[object]]
    step: int
    path: Path


_NOT_RESUMED = Attempt("", None)
#: The last attempt in each folder, for each place, of ranks that a launcher numbers.
_by_place: dict[tuple[str, int, int], Attempt] = {}
#: The last attempt that each live object was resumed in, by the folder, the object's id and any chosen rank.
_by_object: dict[tuple[str, int, int | None], tuple[DumpPlace, Attempt]] = {}
_saves: dict[tuple[str, int, int], _Saves] = {}


def begin(x: object, directory: Path, own: DumpPlace, attempt: Attempt) -> None:
    folder = os.path.realpath(directory)
    # With rank= one rank may resume just to look, which must not part it from the others.
    if not own.is_chosen:
        _by_place[folder, own.rank, own.size] = attempt
    key = (folder, id(x), own.rank if own.is_chosen else None)
    _by_object[key] = own, attempt
    weakref.finalize(x, _by_object.pop, key, None)
    _saves.pop((folder, own.rank, own.size), None)


def current(x: object, directory: Path, own: DumpPlace) -> Attempt:
    folder = os.path.realpath(directory)
    for rank in (own.rank, None):
        place, attempt = _by_object.get((folder, id(x), rank), (None, _NOT_RESUMED))
        if place is not None and place[:2] == own[:2]:
            return attempt
        if place is not None and place.size < own.size and attempt.base is not None and not own.is_chosen:
            raise LaunchError(
                f"This was resumed as rank {place.rank} of {place.size}, and is now rank {own.rank} of {own.size}, "
                "so several ranks may hold the same rows. Call fleet.resume once the ranks have joined."
            )
    return _by_place.get((folder, own.rank, own.size), _NOT_RESUMED)


def refuse_second_metric(x: object, directory: Path, own: DumpPlace, step: int) -> None:
    """A new metric may take over at a later step. Two that share a step, or take turns, would pass for each other."""
    saves = _saves.get((os.path.realpath(directory), own.rank, own.size))
    if saves is None or saves.metrics[-1]() is x or not saves.path.exists():
        return
    if step == saves.step or any(each() is x for each in saves.metrics):
        raise InputError(
            f"Another metric was saved to {directory} at step {saves.step}, and fleet.resume would take one for "
            "the other. Put both in one fm.Scope, or give each a directory of its own."
        )


def note_save(x: object, directory: Path, own: DumpPlace, step: int, path: Path) -> None:
    key = (os.path.realpath(directory), own.rank, own.size)
    others = [each for each in _saves[key].metrics if each() is not None] if key in _saves else []
    _saves[key] = _Saves([*(each for each in others if each() is not x), weakref.ref(x)], step, path)
