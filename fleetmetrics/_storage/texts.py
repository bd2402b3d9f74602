"""A column of strings, kept as a number for each row. It serves as an array in a chunk of rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from .._base.types import Array
from .._inputs.keys import numbered, numbered_objects

#: About what Python needs to hold a short string.
_TEXT_BYTES = 64


class Texts:
    ndim = 1

    def __init__(self, codes: Array, distinct: list[str]) -> None:
        self.codes, self.distinct = codes, distinct

    @classmethod
    def of(cls, texts: list[str]) -> Texts:
        return cls(*numbered_objects(texts))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Texts:
        return Texts(self.codes[rows], self.distinct)

    def __iter__(self) -> Iterator[str]:
        return map(self.distinct.__getitem__, self.codes.tolist())

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + _TEXT_BYTES * min(len(self.distinct), len(self.codes))

    def copy(self) -> Texts:
        return Texts(self.codes.copy(), self.distinct)

    def trimmed(self) -> Texts:
        """Give the same with only the strings that occur."""
        codes, used = numbered(self.codes)
        return Texts(codes, list(map(self.distinct.__getitem__, used.tolist())))


def numbered_alike(columns: list[Texts]) -> list[Texts]:
    """Give the same columns with one list of strings, so that their codes can be compared."""
    if all(column.distinct is columns[0].distinct for column in columns):
        return columns
    numbers: dict[str, int] = defaultdict(count().__next__)
    codes = []
    for column in columns:
        own = column if len(column.distinct) <= len(column) else column.trimmed()
        codes.append(
            np.fromiter(map(numbers.__getitem__, own.distinct), np.int64, len(own.distinct))[own.codes]
        )
    distinct = list(numbers)
    return [Texts(each, distinct) for each in codes]
