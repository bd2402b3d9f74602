"""What the built-in metrics' `terms` and `figures` give."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from .._base.types import Array

#: For each field: a number a row or one for all, cells with their amounts, or the columns of kept rows.
Terms: TypeAlias = Mapping[str, Array | float | tuple[Array, Array] | Mapping[str, Array]]
#: For each figure: a value for each slot, or a function that finds those if they are wanted.
SlotFigures: TypeAlias = Mapping[str, Array | Callable[[], Array]]
