"""Remembers what this process resumed from, so that its checkpoints never mix with another attempt's."""

from __future__ import annotations

import os
import weakref
from pathlib import Path
from typing import Any, NamedTuple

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
_attempts: dict[tuple[str, int, int, int], Attempt] = {}


def begin(x: Any, directory: Path, own: Place, attempt: Attempt) -> None:
    # With rank= one rank may resume alone, just to look. That must not part it from the others.
    key = (os.path.realpath(directory), own.rank, own.size, id(x) if own.is_chosen else 0)
    _attempts[key] = attempt
    if own.is_chosen:
        weakref.finalize(x, _attempts.pop, key, None)


def current(x: Any, directory: Path, own: Place) -> Attempt:
    key = (os.path.realpath(directory), own.rank, own.size)
    return _attempts.get((*key, id(x))) or _attempts.get((*key, 0), _NOT_RESUMED)
