"""The rows of a batch that count. An error names the argument, the row and the value."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .arrays import packed
from .batch import Batch
from .columns import Column
from .keys import Keys
from .misreading import likely_cause, refuse_misreading
from .shapes import Shape, leads, mismatch, spread, trimmed

_OMIT = "Pass nan_policy='omit' to skip rows with a NaN."
#: Adding less than this can never take a finite total past float64's range.
_HUGE_SUM = 1e280


def lead_of(columns: Mapping[str, Column]) -> str:
    """The column that gives the rows their shape. Scores may have an axis more than the labels."""
    return "label" if "label" in columns else next(iter(columns))


def weights_of(batch: Batch, first: str, shape: Shape) -> Array | None:
    """Give a float64 for each row of the flat batch, which is 0 where it is masked, or None if all weigh 1."""
    if batch.given.get("weight") is None:
        return None
    given = batch.with_gaps("weight")
    weights = given.with_nans() if given.masked is None else np.where(given.masked, 0, given.with_nans())
    if not weights.ndim:
        return np.full(math.prod(shape), weights, np.float64)
    if not leads(trimmed(weights.shape), shape):
        raise mismatch(first, shape, "weight", weights.shape)
    return spread(packed(weights.reshape(-1), np.float64), shape)


class Rows:
    """Checked columns, by name. Padding is gone, and so are rows with a NaN if the policy is to omit them."""

    def __init__(self, batch: Batch, columns: Mapping[str, Column], nan_policy: str) -> None:
        self._batch, self._columns = batch, columns
        lead = lead_of(columns)
        #: The shape in which the rows were given.
        self.shape: Shape = columns[lead].shape(batch, lead)
        refuse_misreading(batch, columns, lead, self.shape)
        try:
            self._values = {name: each.read(batch, name, self.shape, lead) for name, each in columns.items()}
        except InputError as error:
            if cause := self.likely_cause():
                raise InputError(f"{error} {cause}".rstrip()) from None
            raise
        self._keys: dict[str, Keys] = {}
        #: Where the rows that count stood in the flat batch, unless they are all of it. And the omitted ones.
        self.kept_rows: Array | None = None
        self.omitted_rows: Array | None = None
        #: A float64 for each row, or None if all weigh 1. The core applies it to the terms.
        self.weight = weights_of(batch, next(iter(columns)), self.shape)
        #: For each column of integers that lacks some, a mark for each row of the flat batch.
        self._nulls: dict[str, Array] = {}
        for name, column in columns.items():
            self._drop_padding(name, column)
        self._keep(None if self.weight is None else self.weight != 0)
        self._meet_demands(lead, nan_policy)
        self._check(nan_policy)
        for name, column in columns.items():
            self._values[name] = column.converted(self, name)

    def __getitem__(self, name: str) -> Array:
        return self._keys[name].values() if name in self._keys else self._values[name]

    def __len__(self) -> int:
        return math.prod(self.shape) if self.kept_rows is None else len(self.kept_rows)

    def keys(self, name: str) -> Keys:
        if name not in self._keys:
            column, places = self._batch.keys(name), self._values[name]
            is_whole = self.kept_rows is None and len(places) == len(column.codes)
            self._keys[name] = column.checked(None if is_whole else places)
        return self._keys[name]

    def sample(self) -> list[Array | None]:
        """Give the columns of numbers, and no weight, as the kernel `sample_rows` takes them."""
        tables = [
            column.sampled(self, name) for name, column in self._columns.items() if not column.is_keyword
        ]
        return [
            *(each if each.ndim < 3 else each.reshape(len(each), -1) for each in tables if each.size),
            None,
        ]

    def of_kept(self, values: Array) -> Array:
        """Pick the rows that count from an array with every row of the flat batch."""
        return values if self.kept_rows is None else values[self.kept_rows]

    def is_converted(self, name: str) -> bool:
        """Whether `as_given` costs nothing, since the column has been read as an array."""
        return self._batch.has_read(name)

    def as_given(self, name: str) -> Array:
        return self._batch.numbers(name)

    def correct(self, name: str, values: Array) -> None:
        """Put other values in a column's place, while it is being checked."""
        self._values[name] = values

    def expect_huge_sums(self) -> None:
        """Have the batch tried on a copy first, so that it is refused whole if a sum passes float64's range."""
        self._batch.huge_weights.append(True)

    def require(self, name: str, good: Array, what: str) -> None:
        """Refuse the batch unless every row is `good`. The error ends with "It must be <what>."."""
        if not good.all():
            self._refuse(name, int(good.reshape(len(good), -1).all(axis=1).argmin()), f"It must be {what}.")

    def _refuse(self, name: str, row: int, cure: str) -> NoReturn:
        if name == "weight" and self.weight is not None:
            shown = str(self.weight[row])
        elif name in self._nulls and self.of_kept(self._nulls[name])[row]:
            shown = "nan"
        elif name in self._keys:
            shown = repr(self[name][row : row + 1].tolist()[0])
        else:
            shown = self._columns[name].shown(self._batch, name, self[name][row])
        cause = self.likely_cause() if name in ("pred", "label") and cure != _OMIT else ""
        raise InputError(f"{name} holds {shown} at row {self.place(row)}. {cause}{cure}")

    def likely_cause(self) -> str:
        return likely_cause(self._batch, self._columns)

    def place(self, row: int) -> object:
        """Give the index in the batch of one of the rows that count."""
        flat = row if self.kept_rows is None else int(self.kept_rows[row])
        return flat if len(self.shape) < 2 else tuple(map(int, np.unravel_index(flat, self.shape)))

    def _drop_padding(self, name: str, column: Column) -> None:
        nulls, masked = column.gaps(self._batch, name, self.shape)
        if masked is not None:
            self._keep(~self.of_kept(masked))
        counted = column.counted(self._values[name])
        if nulls is not None:
            self._nulls[name] = nulls
            counted = None if counted is None else counted | self.of_kept(nulls)
        self._keep(counted)

    def _keep(self, wanted: Array | None) -> None:
        if wanted is not None and not wanted.all():
            rows = np.flatnonzero(wanted)
            self.kept_rows = rows if self.kept_rows is None else self.kept_rows[rows]
            self._values = {name: values[rows] for name, values in self._values.items()}
            self.weight = None if self.weight is None else self.weight[rows]

    def _omit(self, missing: Array) -> None:
        rows = np.flatnonzero(missing) if self.kept_rows is None else self.kept_rows[missing]
        self.omitted_rows = rows if self.omitted_rows is None else np.sort(np.r_[self.omitted_rows, rows])
        self._keep(~missing)

    def _meet_demands(self, lead: str, nan_policy: str) -> None:
        for demand in self._batch.demands:
            if not leads(demand.shape, self.shape):
                raise mismatch(lead, self.shape, demand.name, demand.shape)
            if demand.missing is None:
                continue
            places = spread(np.arange(len(demand.missing)), self.shape)
            if demand.masked is not None:
                self._keep(~demand.masked[self.of_kept(places)])
            places = self.of_kept(places)
            if (missing := demand.missing[places]).any():
                if nan_policy == "raise":
                    row = int(places[missing.argmax()])
                    raise InputError(f"{demand.name} holds {demand.shown(row)} at row {row}. {_OMIT}")
                self._omit(missing)

    def _check(self, nan_policy: str) -> None:
        for name, column in {**self._columns, "weight": _WEIGHT}.items():
            values = self.weight if name == "weight" else self[name]
            missing = None if values is None else column.missing(self._batch, name, values)
            missing = self.of_kept(self._nulls[name]) if name in self._nulls else missing
            if missing is not None and missing.any():
                if nan_policy == "raise":
                    self._refuse(name, int(missing.argmax()), _OMIT)
                self._omit(missing)
        if self.weight is not None and len(self.weight):
            greatest = float(self.weight.max())
            if self.weight.min() < 0 or greatest == math.inf:
                self.require("weight", (self.weight > 0) & (self.weight < np.inf), "finite, and not negative")
            if greatest * len(self.weight) > _HUGE_SUM:
                self.expect_huge_sums()
        for name, column in self._columns.items():
            column.check(self, name)


_WEIGHT = Column()
