"""A world of one rank, which needs no MPI."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._base.types import Array, Arrays
from .link import NO_NUMBERS, Link, Numbers

if TYPE_CHECKING:
    from .agreement import Call


class Alone(Link):
    rank, size = 0, 1

    def meet(self, call: Call, numbers: Numbers = NO_NUMBERS) -> Numbers:
        return numbers

    def refuse(self, call: str, error: Exception) -> None:
        return None

    def all_reduce(self, values: Array, rule: str) -> None:
        return None

    def all_gather(self, parcel: Arrays, sizes: Sequence[int] | None = None) -> list[Arrays]:
        return [parcel]

    def all_to_all(self, parcels: list[Arrays]) -> list[Arrays]:
        return parcels


ALONE = Alone()
