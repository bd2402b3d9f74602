"""What stands in for kept rows on their way to figures: first a request, and then its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from .._errors import InputError
from .._types import Array
from .counts import Dense
from .store import Branch


class RankedRequest(Branch):
    """Asks for the AUC of the rows in its children "pos" and "neg"."""


class GroupedRequest(Branch):
    """Asks for the sums, over the groups of the rows in its child "all", of each group's terms."""

    group_terms: Callable[[Any], Mapping[str, Any]]
    #: The column by which each group's rows are sorted.
    order: str | None


class Summary(Branch):
    """The answer, with a number for each name and slot. It is global once the ranks have met."""

    @classmethod
    def of(cls, numbers: Mapping[str, Array], slots: int) -> Summary:
        summary = cls({name: Dense(values) for name, values in numbers.items()})
        summary.slots = slots
        return summary

    def add(self, *_: Any) -> NoReturn:
        raise InputError(
            "While figures are computed, a metric that keeps rows holds only their summary, which cannot be "
            "merged. Give the rows to one metric, or work on fleet.merged(metric)."
        )
