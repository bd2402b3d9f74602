"""Starts a collective call that finishes while the job goes on, and winds all of them up at exit."""

from __future__ import annotations

import atexit
import threading
from contextlib import suppress
from functools import cache, partial

from .._base.errors import FleetMetricsError, InputError, tell
from .._base.signals import is_interruption
from .._base.types import Figures
from .._core.metric_or_scope import MetricOrScope
from .._figures.selection import selection_of
from .._figures.table import Table
from .._launch.exits import is_in_exit_hook
from .._launch.frameworks import is_multiprocessing_child
from .._transport import backlog, world
from .._transport.link import Link
from . import futures
from .compute import Computation
from .futures import FiguresFuture


class Errand:
    """What a call does besides giving figures."""

    name = "fleet.compute_async"

    def admit(self, x: MetricOrScope, only: object, link: Link) -> None:
        """Raise what must not be left to a future that nobody may read. It runs in the caller's thread."""

    def terms(self) -> dict[str, object]:
        """Check the call's own arguments, and give what all ranks must agree on. It runs in the caller's thread."""
        return {}

    def on_meeting(self, rows: float, link: Link) -> None:
        """The ranks have met and agree. It may use collectives."""

    def present(self, table: Table) -> Figures:
        return table.flat()

    def on_success(self) -> None:
        """The call has worked, and its future is about to say so."""

    def on_end(self) -> None:
        """The call is over, whether or not it has worked."""


def _take(errand: Errand, computation: Computation, only: object, min_count: int) -> Exception | None:
    """Bad input is given back, to be raised in its turn, when the other ranks can be told."""
    try:
        computation.take(selection_of(only, min_count), errand.terms(), is_in_flight=True)
    except BaseException as error:
        computation.give_back()
        if not isinstance(error, Exception) or is_interruption(error):
            raise
        return error.with_traceback(None)  # Its frames would keep the future alive, and so unreported.
    return None


def _finish(errand: Errand, link: Link, computation: Computation, refusal: Exception | None) -> Figures:
    def refuse() -> None:
        if refusal is not None:
            raise refusal

    try:
        link.connect()
        figures = computation.finish(link, refuse, errand.present, errand.on_meeting)
        errand.on_success()
        return figures
    finally:
        computation.give_back()
        errand.on_end()


def start(
    errand: Errand, x: MetricOrScope, reset: bool, only: object, min_count: int, comm: object
) -> FiguresFuture:
    link = world.link(comm, wait=False)
    link.require_alive()
    _wind_up_at_exit()
    if not link.allows_threads:
        _say_that_calls_wait(link.rank)
    calls = link.backlog = link.backlog or backlog.Backlog()
    calls.wait_for_room()
    future, computation = FiguresFuture(errand.name, link.rank), Computation(x, errand.name, reset)
    # In an exit hook, nothing may be left that would wait for the call.
    in_background = link.allows_threads and not is_in_exit_hook()
    try:
        errand.admit(x, only, link)
    except FleetMetricsError as error:
        if not is_interruption(
            error
        ):  # The other ranks may not have seen it, and must hear of it in its turn.
            future.mark_read()
            calls.add(
                partial(_finish, errand, link, Computation(x, errand.name), InputError(str(error))),
                future,
                in_background,
            )
        raise
    try:
        bad_input = _take(errand, computation, only, min_count)
        calls.add(partial(_finish, errand, link, computation, bad_input), future, in_background)
    except BaseException:
        if not calls.holds(future):
            errand.on_end()
            computation.give_back()  # Nobody else would.
        raise
    # Only now. Ranks learn of a failure at different calls, and stay in step because each call is made anyway.
    futures.raise_unread()
    return future


@cache
def _say_that_calls_wait(rank: int) -> None:
    if rank == 0:
        tell(
            "MPI was started without MPI_THREAD_MULTIPLE, so fleet.compute_async and fleet.record wait for the "
            "other ranks. Leave mpi4py.rc.thread_level at its default to avoid that."
        )


def _wind_up(is_last: bool) -> None:
    hooks = world.WORLD.hooks
    backlog.finish_all(has_crashed=bool(hooks.crash()))
    if hooks.crash() and (spent := backlog.seconds_waited_in_vain()):
        hooks.grace(spent)  # The other ranks have had that time already.
    if is_last and (cause := futures.unread_failure()):
        hooks.fail_at_exit(cause)


@cache
def _wind_up_at_exit() -> None:
    # The first runs before the job's own exit hooks, and in multiprocessing's children, which skip those.
    # The second is for calls that other threads make after it.
    with suppress(RuntimeError):  # Python is exiting already.
        threading._register_atexit(lambda: _wind_up(is_multiprocessing_child()))  # type: ignore[attr-defined]  # noqa: SLF001
    atexit.register(_wind_up, True)
