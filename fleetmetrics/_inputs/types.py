"""What a type checker lets a user pass as a column."""

from collections.abc import Sequence
from typing import Protocol, SupportsFloat, TypeAlias


class HasShape(Protocol):
    """An array, a tensor, a sparse matrix, a table, or a column of pandas or polars."""

    @property
    def shape(self) -> object: ...


class HasArray(Protocol):
    """Anything else that numpy reads, such as a column of Arrow."""

    def __array__(self) -> object: ...


#: numpy's `ArrayLike` would refuse sparse matrices, and lists that hold a None.
ColumnLike: TypeAlias = HasShape | HasArray | Sequence[object] | SupportsFloat
