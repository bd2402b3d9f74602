"""Starts a collective call that finishes while the job goes on, and winds all of them up at exit."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from .._figures.selection import selection_of
from .._figures.table import Table
from .._launch.exits import is_in_exit_hook
from .._signals import is_interruption
from .._state.snapshots import Loan
from .._state.store import Store
from .._transport import backlog, world
from .._transport.link import Link
from .._types import Figures
from . import compute, futures, recorder
from .compute import Taken
from .futures import FiguresFuture
from .taking import take_now


class Errand:
    """What a call does besides giving figures."""

    name = "fleet.compute_async"

    def terms(self) -> dict[str, Any]:
        """Check the call's own arguments, and give what all ranks must agree on. It runs in the caller's thread."""
        return {}

    def on_meeting(self, own: Store, link: Link) -> None:
        """The ranks have met and agree. It may use collectives."""

    def present(self, table: Table) -> Figures:
        return table.flat()

    def on_success(self, link: Link) -> None:
        """The call has worked, and its future is about to say so."""


def _take(errand: Errand, x: Any, only: Any, min_count: int, loan: Loan | None) -> Callable[[], Taken]:
    """Bad input is raised in its turn, when the other ranks can be told."""
    try:
        terms, caller = errand.terms(), threading.current_thread()
        if caller is not threading.main_thread():  # Or one thread's call could pair with another's.
            terms["thread"] = caller.name
        return take_now(x, errand.name, selection_of(only, min_count), loan, terms)
    except BaseException as error:
        if loan is not None:
            loan.give_back()
        if not isinstance(error, Exception) or is_interruption(error):
            raise
        refusal = error.with_traceback(None)  # Its frames would keep the future alive, and so unreported.

    def refuse() -> Taken:
        raise refusal

    return refuse


def _finish(errand: Errand, link: Link, find: Callable[[], Taken], loan: Loan | None) -> Figures:
    try:
        link.connect()
    except BaseException:
        if loan is not None:
            loan.give_back()
        raise
    figures = compute.finish(link, errand.name, find, loan, errand.present, errand.on_meeting)
    errand.on_success(link)
    return figures


def start(errand: Errand, x: Any, reset: bool, only: Any, min_count: int, comm: Any) -> FiguresFuture:
    link = world.link(comm, wait=False)
    link.require_alive()
    _wind_up_at_exit()
    if not link.allows_threads:
        _say_that_calls_wait(link.rank)
    calls = link.backlog = link.backlog or backlog.Backlog()
    calls.wait_for_room()
    future, loan = FiguresFuture(errand.name, link.rank), Loan() if reset else None
    # In an exit hook, nothing may be left that would wait for the call.
    is_exiting = is_in_exit_hook()
    try:
        find = _take(errand, x, only, min_count, loan)
        calls.add(partial(_finish, errand, link, find, loan), future, link.allows_threads and not is_exiting)
    except BaseException:
        if loan is not None and not calls.holds(future):  # Nobody else would give the rows back.
            loan.give_back()
        raise
    if is_exiting:
        _wind_up()
    return future


@cache
def _say_that_calls_wait(rank: int) -> None:
    if rank == 0:
        futures.tell(
            "MPI was started without MPI_THREAD_MULTIPLE, so fleet.compute_async and fleet.record wait for the "
            "other ranks. Leave mpi4py.rc.thread_level at its default to avoid that."
        )


def _wind_up() -> None:
    crash = world.WORLD.hooks.crash()
    backlog.finish_all(has_crashed=bool(crash))
    futures.report_unread()
    recorder.end_all(crash)


@cache
def _wind_up_at_exit() -> None:
    # The first runs before the job's own exit hooks, and in multiprocessing's children, which skip those.
    # The second is for calls that other threads make after it.
    with suppress(RuntimeError):  # Python is exiting already.
        threading._register_atexit(_wind_up)  # type: ignore[attr-defined]  # noqa: SLF001
    atexit.register(_wind_up)
