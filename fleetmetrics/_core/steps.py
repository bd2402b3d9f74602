"""What a batch passes on its way to a metric: scopes, and the wrappers that read a column of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .._base.errors import InputError, listed
from .._inputs.batch import Batch
from .._inputs.shapes import Shape
from .._inputs.slice_keys import SliceKeys
from .._inputs.units import Units
from .signature import Signature


class Step:
    #: What an error beyond this step starts with.
    name = ""

    def passed_on(self, batch: Batch) -> Batch:
        return batch


class Branch(Step):
    """Into one entry of a scope. A column that is a dict of entries' names has a value for each, as for each task."""

    def __init__(self, name: str, takers: Mapping[str, Signature]) -> None:
        self.name, self._takers = name, takers

    def passed_on(self, batch: Batch) -> Batch:
        if dict not in map(type, batch.given.values()):
            return batch
        apart = {
            column: value
            for column, value in batch.given.items()
            if type(value) is dict and column != "by" and not value.keys().isdisjoint(self._takers)
        }
        for column, value in apart.items():
            if unknown := [n for n in value if n not in self._takers or column not in self._takers[n].names]:
                raise InputError(
                    f"{column} has a value for {listed(map(repr, unknown))}, which is no entry that takes it."
                )
        return (
            batch.replacing({column: value.get(self.name) for column, value in apart.items()})
            if apart
            else batch
        )


class Slicing(Step):
    def __init__(self, by: tuple[str, ...]) -> None:
        self.by = by

    def column(self, batch: Batch, row_shape: Callable[[], Shape]) -> SliceKeys:
        return SliceKeys(self._given(batch.given), row_shape)

    def _given(self, given: dict[str, object]) -> dict[str, object]:
        by = given.get("by")
        if not self.by:
            if by is None:
                raise InputError("Sliced needs its keys in the column by, which was not given.")
            if isinstance(by, Mapping) and not by:
                raise InputError("by is an empty dict. Give a column of keys for each name.")
            return {str(name): value for name, value in by.items()} if isinstance(by, Mapping) else {"by": by}
        if by is not None and not given.keys() >= set(self.by):
            given = {**by, **given} if isinstance(by, Mapping) else {self.by[0]: by}
        if lacking := [name for name in self.by if given.get(name) is None]:
            raise InputError(f"Sliced needs its keys in the column {listed(lacking)}, which was not given.")
        return {name: given[name] for name in self.by}


class Folding(Step):
    def __init__(self, folds: int, confidence: float, columns: tuple[str, ...], takes_lists: bool) -> None:
        """`columns` are those that may hold the units, in the order of preference."""
        self.folds, self.confidence, self._columns, self._takes_lists = (
            folds,
            confidence,
            columns,
            takes_lists,
        )

    def column(self, batch: Batch, row_shape: Callable[[], Shape]) -> Units:
        given = batch.given
        name = next(filter(lambda name: given.get(name) is not None, self._columns), None)
        return Units(batch, name, row_shape, self.folds, self._takes_lists)
