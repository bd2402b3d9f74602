"""Which metrics keep sums for each unit under error bars, and what a batch adds to those."""

from __future__ import annotations

import numpy as np

from .._base.types import Array, Arrays
from .._storage.by_unit import ByUnit
from .._storage.rows import group_numbers
from .declaration import Declaration
from .fields import Max, Min, Moments, Sum
from .row_fields import RowsBy


def sums_by_unit(declared: Declaration, slots: int) -> ByUnit | None:
    """Give them for a metric that is made of sums: of its rows' terms, or else of its groups'."""
    fields = declared.fields
    has_groups = [type(field) for field in fields.values()] == [RowsBy]
    if not has_groups and not all(isinstance(field, (Sum, Max, Min, Moments)) for field in fields.values()):
        return None
    moments = {name: field.variables or 1 for name, field in fields.items() if isinstance(field, Moments)}
    shapes = {name: field.shape for name, field in fields.items() if isinstance(field, (Sum, Moments))}
    shapes.update({name: (*shapes[name], 1 + k + k * k) for name, k in moments.items()})
    return ByUnit({"count": (), **shapes}, moments, has_groups, slots)


def lines_of(declared: Declaration, terms: dict[str, Arrays], weight: Array | None, count: int) -> Arrays:
    """Give a line for each row, in new arrays."""
    lines: Arrays = {"count": np.ones(count)}
    weight = lines["count"] if weight is None else weight
    for name, own in terms.items():
        field = declared.fields[name]
        if isinstance(field, RowsBy):
            lines["group"] = group_numbers(own)
        elif isinstance(field, Sum):
            values = np.broadcast_to(own["value"], (count, *field.shape))
            with np.errstate(all="ignore"):
                lines[name] = (values.T * (weight if field.weighted else lines["count"])).T
        elif isinstance(field, Moments):
            k = field.variables or 1
            lines[name] = records = np.zeros((count, *field.shape, 1 + k + k * k))
            records.T[0], records[..., 1 : 1 + k] = weight, own["value"]
    return lines
