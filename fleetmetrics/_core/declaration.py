"""What a metric declares: the columns that it takes, the fields that it keeps, and perhaps a kernel."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import InputError
from .._base.paths import join
from .._inputs.batch import Batch
from .._inputs.columns import Column
from .._inputs.rows import lead_of
from .._inputs.shapes import Shape
from .._storage.accumulator import Accumulator
from .fields import Field, Sum, WholeField
from .signature import Signature


class Declaring(Protocol):
    """What the plan asks of a metric that declares its fields. `RowMetric` describes each method."""

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, object]: ...

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, ArrayLike]: ...


class Kernel(NamedTuple):
    """A C function that gives the same as a metric's `terms`, summed, or None for a batch that it declines."""

    name: str
    #: It takes these, and then the columns and the weight.
    options: tuple[object, ...] = ()


class Declaration:
    def __init__(
        self,
        columns: Mapping[str, Column],
        fields: Mapping[str, Field],
        counts: tuple[str, ...] = (),
        kernel: Kernel | None = None,
        terms: str = "terms",
    ) -> None:
        """`counts` names the counts of rows that are kept beside the fields, and `terms` the metric's method."""
        self.columns, self.fields, self.counts = dict(columns), dict(fields), counts
        self.kernel, self.terms, self.lead = kernel, terms, lead_of(columns) if columns else ""
        positional = (*(name for name, column in columns.items() if not column.is_keyword), "weight")
        self.signature = Signature(positional, frozenset([*columns, "weight"]), frozenset(columns))
        #: Text that is equal wherever the columns are, so that metrics can share the reading of a batch.
        self.columns_key = sys.intern(str([(n, type(column), vars(column)) for n, column in columns.items()]))
        self.all_fields = {**fields, **dict.fromkeys(counts, Sum(dtype=np.int64, weighted=False))}
        #: The names of each field's accumulators, and of them all, in the order in which a kernel finds them.
        self.names_of = {n: tuple(join(n, part) for part in f.parts) for n, f in self.all_fields.items()}
        self.whole_arrays = [name for name, field in self.all_fields.items() if isinstance(field, WholeField)]
        self.names = tuple(name for names in self.names_of.values() for name in names)

    def shape_of(self, batch: Batch) -> Shape:
        """The shape of the batch's rows, without any axis of classes."""
        return self.columns[self.lead].shape(batch, self.lead)

    def form_of(self, batch: Batch) -> tuple[Declaration, Batch]:
        """A metric that takes its rows in several forms gives here the declaration that suits this batch."""
        return self, batch

    def accumulators(self) -> dict[str, Accumulator]:
        return {
            name: self.all_fields[n].accumulator() for n, names in self.names_of.items() for name in names
        }


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} cannot be a name. A name is a string that is not empty and has no NUL.")
    return name


def check_declared(columns: Mapping[str, Column], fields: Mapping[str, Field]) -> None:
    for what, given, base, reserved in (
        ("column", columns, Column, ("weight",)),
        ("field", fields, Field, ("count", "omitted")),
    ):
        for name, each in given.items():
            if check_name(name) in reserved:
                raise InputError(f"No {what} may be named {name!r}. Every metric has that already.")
            if not isinstance(each, base):
                example = "fm.Real()" if base is Column else "fm.Sum()"
                raise InputError(f"The {what} {name!r} is {each!r}. It must be a {what}, such as {example}.")
    if not columns:
        raise InputError("columns is empty. A metric takes at least one.")
