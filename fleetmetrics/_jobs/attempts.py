"""Remembers what this process resumed from, so that its checkpoints never mix with another attempt's."""

from __future__ import annotations

import os
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import LaunchError
from .._statfile.checkpoints import Checkpoint
from .dumps import Place


class Attempt(NamedTuple):
    #: The same on all ranks that resumed together.
    name: str
    #: The step that it resumed from, if any.
    base: int | None

    def abandons(self, other: Checkpoint) -> bool:
        """Whether this attempt went back to before a checkpoint, and so does that step's work again."""
        return self.name not in ("", other.attempt) and (self.base is None or other.step > self.base)


_NOT_RESUMED = Attempt("", None)
#: The last attempt in each folder, for each place, of ranks that a launcher numbers.
_by_place: dict[tuple[str, int, int], Attempt] = {}
#: The last attempt that each live object was resumed in, by the folder, the object's id and any chosen rank.
_by_object: dict[tuple[str, int, int | None], tuple[Place, Attempt]] = {}


def begin(x: Any, directory: Path, own: Place, attempt: Attempt) -> None:
    folder = os.path.realpath(directory)
    if (
        not own.is_chosen
    ):  # With rank= one rank may resume just to look, which must not part it from the others.
        _by_place[folder, own.rank, own.size] = attempt
    key = (folder, id(x), own.rank if own.is_chosen else None)
    _by_object[key] = own, attempt
    weakref.finalize(x, _by_object.pop, key, None)


def current(x: Any, directory: Path, own: Place) -> Attempt:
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
