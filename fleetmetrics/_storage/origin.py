"""Where a store's rows come from, as far as is needed to count none twice.

One rule serves replicas, a saved state that is loaded on several ranks, and copied files: two states that share a mark
share rows. An odd mark is a hash of the first rows that were fed, where those are too varied to be equal by chance.
An even one is random, and is given when a state is first saved or merged.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._base.marks import new_mark
from .._kernels.twin_sample import MARK, WORDS
from .change import Change

#: A state that is merged again and again keeps no more than this, so that its memory stays fixed.
_MOST_MARKS = 4096


class Origin:
    def __init__(self, marks: frozenset[int] = frozenset(), is_global: bool = False) -> None:
        self.marks = marks
        #: Whether the store holds every rank's rows already.
        self.is_global = is_global
        #: The running hash of the first rows, which the kernel `sample_rows` keeps.
        self.sample = np.zeros(WORDS, np.uint64)

    def all_marks(self) -> frozenset[int]:
        return self.marks | {mark} if (mark := self.sample.item(MARK)) else self.marks

    def copy(self) -> Origin:
        return Origin(self.all_marks(), self.is_global)

    def give_random_mark(self) -> None:
        if all(mark & 1 for mark in self.marks):
            self.marks |= {new_mark() & ~1}

    def add(self, other: Origin, change: Change) -> None:
        marks = self.marks | other.all_marks()
        marks = marks if len(marks) <= _MOST_MARKS else self.marks
        change.do(self.__dict__.update, {"marks": marks, "is_global": self.is_global or other.is_global})

    def become(self, other: Origin, change: Change) -> None:
        change.do(self.__dict__.update, {"marks": other.all_marks(), "is_global": other.is_global})
        change.do(self.sample.fill, 0)


def saved_only(marks: Iterable[int]) -> frozenset[int]:
    """Drop the marks of rows, for a job whose equal rows all count."""
    return frozenset(mark for mark in marks if not mark & 1)
