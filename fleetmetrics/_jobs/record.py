"""`fleet.record`: a call in flight whose figures rank 0 appends to a run."""

from __future__ import annotations

import math
import os
import time
from typing import Any

import numpy as np

from .._figures.table import Table
from .._inputs.arrays import whole_number
from .._runs.format import Entry, figures_of, folder_path
from .._state.counts import Dense
from .._state.store import Branch, Store
from .._transport.link import Link
from .._types import INT64_MAX, INT64_MIN, Figures
from .in_flight import Errand
from .recorder import recorder_of


def _rows_in(store: Store) -> float:
    """The rows of the metric that has the most, or NaN if none counts its rows."""
    if not isinstance(store, Branch):
        return math.nan
    if not store.is_scope and isinstance(count := store.children.get("count"), Dense):
        return float(count.array.sum())
    return max((rows for rows in map(_rows_in, store.children.values()) if rows == rows), default=math.nan)


class Recording(Errand):
    name = "fleet.record"

    def __init__(self, run: Any, step: Any) -> None:
        self._folder, self._step, self._called = run, step, time.monotonic()
        self._entry: Entry | None = None

    def terms(self) -> dict[str, Any]:
        self._folder = folder_path(self._folder)
        if not self._folder.startswith("/"):  # The job may change its directory before the entry is written.
            self._folder = f"{os.getcwd()}/{self._folder}"
        self._step = whole_number(self._step, "step", INT64_MIN, INT64_MAX)
        return {"step": self._step}

    def on_meeting(self, own: Store, link: Link) -> None:
        # All ranks pass this point together, so the longest wait is the first rank's, on any clock.
        of_ranks = np.zeros((2, link.size))
        of_ranks[:, link.rank] = time.monotonic() - self._called, _rows_in(own)
        now = time.time()
        link.all_reduce(of_ranks.reshape(-1), "sum")
        if link.rank == 0:
            waits, rows = of_ranks
            self._entry = Entry(
                self._step, now - waits.min(), (), (), rows.tolist(), (waits.max() - waits).tolist()
            )

    def present(self, table: Table) -> Figures:
        figures = table.flat()
        if self._entry is not None:
            self._entry = self._entry._replace(figures=figures_of(table), values=list(figures.values()))
        return figures

    def on_success(self, link: Link) -> None:
        if self._entry is not None:
            recorder_of(self._folder).append(self._entry, link)
