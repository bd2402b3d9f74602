"""What stands in for kept rows on their way to figures: first a request, and then its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._types import Array
from .change import Change
from .counts import Dense
from .store import Branch


class Request(Branch):
    #: Under error bars, the number of slots in a row that are the folds of one.
    folds = 0


class RankedRequest(Request):
    """Asks for the AUC of the rows in its children "pos" and "neg"."""


class GroupedRequest(Request):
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

    def add(self, other: Branch, into: Array | None, change: Change) -> None:
        """Summaries may move to other slots, but two never add up to the summary of their rows."""
        targets = np.arange(other.slots) if into is None else into[into >= 0]
        if not self.is_empty() or len(np.unique(targets)) < len(targets):
            raise InputError(
                "While figures are computed, a metric that keeps rows holds only their summary, which cannot be "
                "merged. Give the rows to one metric, or work on fleet.merged(metric)."
            )
        super().add(other, into, change)
