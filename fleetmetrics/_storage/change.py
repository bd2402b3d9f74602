"""Changes state all at once or not at all.

Whatever can fail or take long happens first, and only lists the steps that would change the state. Each step
is a function written in C, and one call written in C runs them all. Python runs signal handlers only between
its own instructions, so neither a handler nor a KeyboardInterrupt can come between two steps.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import chain, compress, count
from operator import eq, methodcaller
from typing import TypeVar

import numpy as np

from .._base.signals import reentrant_lock

T = TypeVar("T")


#: Guards every state. One lock cannot deadlock, and makes a snapshot of a whole scope consistent.
LOCK = reentrant_lock()
# A child forked while another thread holds the lock would never get it.
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def is_locked_here() -> bool:
    """Whether this thread holds the lock, as in a user's update, or in a signal handler that interrupts ours."""
    return LOCK._is_owned()  # type: ignore[attr-defined, no-any-return]  # noqa: SLF001


#: Holds one number, which is new after each change of a store.
Version = list[int]

_CALL = methodcaller("__call__")
next_version = count(1).__next__


class Change:
    #: Whether some step is one of numpy's, which might otherwise stop to warn of an infinity.
    calculates = False

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []
        self._versions: list[Version] = []
        self._seen: list[Version] = []

    def do(self, function: Callable[..., object], *arguments: object) -> None:
        """Add a step. The function must be written in C, and must need no memory to speak of."""
        self._steps.append(partial(function, *arguments))

    def reads(self, version: Version) -> None:
        """Say that the steps hold only while this store stays as it is now. A signal handler may change it."""
        self._versions.append(version)
        self._seen.append(version.copy())

    def writes(self, version: Version) -> None:
        self._steps.append(partial(version.__setitem__, 0, next_version()))

    def is_out_of_date(self) -> bool:
        return self._versions != self._seen

    def commit(self) -> bool:
        """Run every step. Gives False, having run none, if they are out of date."""
        done: list[bool] = []
        self._steps.append(partial(done.append, True))
        # All of this is lazy, so the versions are compared within the one call that runs the steps.
        is_current = map(eq, (self._versions,), (self._seen,))
        steps = map(_CALL, chain.from_iterable(compress((self._steps,), is_current)))
        if self.calculates:
            with np.errstate(all="ignore"):
                deque(steps, 0)
        else:
            deque(steps, 0)
        return bool(done)


class _Immediate(Change):
    def do(self, function: Callable[..., object], *arguments: object) -> None:
        function(*arguments)

    def reads(self, version: Version) -> None:
        return None

    def writes(self, version: Version) -> None:
        return None


#: Takes each step at once. It is for private stores, which nothing else can see half changed.
NOW: Change = _Immediate()


def atomically(stage: Callable[[Change], T]) -> T:
    """Let `stage` list its steps, and run them. Gives what `stage` gives."""
    with LOCK:
        while True:
            change = Change()
            result = stage(change)
            if change.commit():
                return result
