"""What a column may do with the rows of a batch while it checks them. `Rows` offers this."""

from __future__ import annotations

from typing import Protocol

from .._base.types import Array
from .keys import Keys
from .shapes import Shape


class RowsInCheck(Protocol):
    shape: Shape
    weight: Array | None

    def __getitem__(self, name: str) -> Array: ...

    def __len__(self) -> int: ...

    def keys(self, name: str) -> Keys: ...

    def of_kept(self, values: Array) -> Array: ...

    def is_converted(self, name: str) -> bool: ...

    def as_given(self, name: str) -> Array: ...

    def correct(self, name: str, values: Array) -> None: ...

    def expect_huge_sums(self) -> None: ...

    def require(self, name: str, good: Array, what: str) -> None: ...

    def place(self, row: int) -> object: ...
