"""`fleet.record`: a call in flight whose figures rank 0 appends to a run."""

from __future__ import annotations

import os
import time
import weakref
from contextlib import suppress
from operator import attrgetter

import numpy as np

from .._base.errors import InputError
from .._base.signals import is_interruption
from .._base.types import INT64_MAX, INT64_MIN, Figures
from .._core.metric_or_scope import MetricOrScope
from .._core.part import plan_of
from .._figures.selection import selection_of
from .._figures.table import Table
from .._inputs.arrays import whole_number
from .._runs.config import Config, config_of
from .._runs.format import RunEntry, figures_of, folder_path
from .._statfile.paths import refuse_url
from .._transport.link import Link
from .in_flight import Errand
from .recorder import Kinds, Recorder, all_recorders, recorder_of

_KIND = attrgetter("metric", "figure")


def _kinds_when_empty(x: MetricOrScope, only: object) -> Kinds:
    """The figures that `x` gives with no rows. That needs no other rank, and takes no time that grows with them."""
    try:
        wanted, plan = selection_of(only, 0), plan_of(x)
        table = plan.table_of([store.empty() for store in plan.stores])
        return frozenset(_KIND(figure) for figure in table if wanted.matches(figure.name))
    except Exception as error:  # Bad input, which the call reports, or a user's code that needs rows.
        if is_interruption(error):
            raise
        return frozenset()


def _expected_kinds(recorder: Recorder, x: MetricOrScope, only: object) -> Kinds:
    key = id(x), repr(only)
    if (known := recorder.metrics.get(key)) is not None and known[0]() is x:
        return known[1]
    kinds = _kinds_when_empty(x, only)
    recorder.metrics = {key: each for key, each in recorder.metrics.items() if each[0]() is not None}
    with suppress(TypeError):  # It is no metric.
        recorder.metrics[key] = weakref.ref(x), kinds
    return kinds


class Recording(Errand):
    name = "fleet.record"

    def __init__(self, run: object, step: int, reset: bool, config: object) -> None:
        self._run, self._step, self._reset, self._config = run, step, bool(reset), config
        self._called = time.monotonic()
        self._recorder: Recorder | None = None
        self._kinds: Kinds = frozenset()
        #: The runs that the job may have left for this one. That shows once their calls have let go of their metrics.
        self._earlier: list[Recorder] = []
        self._x: object = None
        self._entry: RunEntry | None = None
        self._bad_input: InputError | None = None

    def admit(self, x: MetricOrScope, only: object, link: Link) -> None:
        refuse_url(self._run)
        link.watch_end()
        step: int | None = None
        config: Config = {}
        try:
            folder = folder_path(self._run)
            # The job may change its directory before the entry is written.
            self._recorder = recorder_of(folder if folder.startswith("/") else f"{os.getcwd()}/{folder}")
            step = self._step = whole_number(self._step, "step", INT64_MIN, INT64_MAX)
            config = config_of(self._config)
        except InputError as error:
            self._bad_input = InputError(str(error))
        if (recorder := self._recorder) is not None:
            if recorder.link is None:
                self._earlier, self._x = [each for each in all_recorders() if each is not recorder], x
            self._kinds = _expected_kinds(recorder, x, only)
            recorder.admit(self._kinds, step, config, link)

    def terms(self) -> dict[str, object]:
        if self._bad_input is not None:
            raise self._bad_input
        assert self._recorder is not None
        self._recorder.in_flight[self] = self._kinds, self._step
        return {"step": self._step}

    def on_meeting(self, rows: float, link: Link) -> None:
        # All ranks pass this point together, so the longest wait is the first rank's, on any clock.
        of_ranks = np.zeros((2, link.size))
        of_ranks[:, link.rank] = time.monotonic() - self._called, rows
        now = time.time()
        link.all_reduce(of_ranks.reshape(-1), "sum")
        if link.rank == 0:
            waits, counts = of_ranks
            lateness = (waits.max() - waits).tolist()
            self._entry = RunEntry(
                self._step, now - waits.min(), (), (), counts.tolist(), lateness, self._reset
            )

    def present(self, table: Table) -> Figures:
        figures = table.flat()
        if self._entry is not None and self._recorder is not None:
            names = list(figures), [(block.path, block.inner) for block in table.blocks]
            if (last := self._recorder.last_figures) is None or last[0] != names:
                own = figures_of(table)
                last = self._recorder.last_figures = names, own, frozenset(map(_KIND, own))
            self._entry, self._kinds = (
                self._entry._replace(figures=last[1], values=list(figures.values())),
                last[2],
            )
            self._recorder.confirm(self._kinds, self._step)
        return figures

    def on_success(self) -> None:
        assert self._recorder is not None
        self._recorder.note(self._kinds, self._step)
        if self._entry is not None:
            self._recorder.append(self._entry)
        for each in self._earlier:
            if each.is_done_with(self._x):
                each.leave()

    def on_end(self) -> None:
        if self._recorder is not None:
            self._recorder.in_flight.pop(self, None)
