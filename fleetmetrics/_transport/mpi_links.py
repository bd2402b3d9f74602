"""Keeps the link of each communicator, and says goodbye on each before MPI ends."""

from __future__ import annotations

import functools
import math
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from mpi4py import MPI

from .._base.errors import InputError, LaunchError, name_ranks
from .._launch import exits
from .._launch.patience import LOOK_EVERY_SECONDS, PATIENCE
from . import backlog
from .mpi import MpiLink

_LEAST_WAIT_FOR_STUCK_RANKS = 10.0


def _poll(tests: list[Callable[[], bool]], seconds: float) -> bool:
    """Wait for all at once. Waiting for each in turn would deadlock ranks that hold them in other orders."""
    start = time.monotonic()
    while tests := [test for test in tests if not test()]:
        waited = time.monotonic() - start
        if waited > seconds:
            return False
        time.sleep(min(max(waited / 50, 1e-4), 0.004))
    return True


def _end_job(reason: str) -> NoReturn:
    print(f"fleetmetrics: ending the job, since {reason}.", file=sys.stderr)
    exits.flush()
    time.sleep(exits.OUTPUT_SECONDS)
    exits.end_job(MPI)


def _await_all(tests: dict[MpiLink, Callable[[], bool]], seconds: float = math.inf) -> bool:
    """As `_poll`, but it ends the job if a rank that it waits for has died and the launcher does not mind."""
    deadline, ended, finished = time.monotonic() + seconds, False, set()

    def tester(link: MpiLink) -> Callable[[], bool]:
        def test() -> bool:
            if tests[link]():
                finished.add(link)
            return link in finished

        return test

    while not _poll([tester(link) for link in tests if link not in finished], LOOK_EVERY_SECONDS):
        ranks = [rank for link in tests if link not in finished for rank in link.ended_ranks()]
        if ranks and ended:  # Since the last look, so whatever they had sent has arrived.
            _end_job(f"{name_ranks(set(ranks))} died")
        if time.monotonic() > deadline:
            return False
        ended = bool(ranks)
    return True


def _finish_calls_before_finalize() -> None:
    """MPI_Finalize's own callback is too late: MPICH aborts if another thread was in MPI when it began."""
    finalize = MPI.Finalize

    @functools.wraps(finalize)
    def finishing() -> None:
        backlog.finish_all(has_crashed=False)
        finalize()

    MPI.Finalize = finishing


class MpiLinks:
    def __init__(self, hooks: exits.ExitHooks) -> None:
        self._hooks = hooks
        self._links: list[MpiLink] = []
        #: Links whose communicator the job has freed, until their goodbye is answered.
        self._leaving: list[MpiLink] = []
        self._key: int | None = None
        self._ended = False
        #: Some rank has crashed, and will abort the job. Open MPI 4.1's mpirun may hang if that finds one in
        #: MPI_Finalize.
        self._abort_is_coming = False

    def link_for(self, comm: MPI.Comm) -> MpiLink | None:
        """Give a link that may not be connected yet, or None for a communicator of one rank."""
        if self._ended or MPI.Is_finalized():
            raise LaunchError(
                "MPI has been finalized, or this rank is exiting. Make every fleet call before that."
            )
        if comm == MPI.COMM_NULL or comm.Is_inter():
            raise InputError(
                "comm is null, freed or an intercommunicator. Only a group's members can use it."
            )
        if comm.size == 1:
            return None
        key = self._install() if self._key is None else self._key
        if not isinstance(link := comm.Get_attr(key), MpiLink):
            self._free_answered()
            comm.Set_attr(key, link := MpiLink(comm))
            self._links.append(link)
        return link

    def _install(self) -> int:
        self._key = MPI.Comm.Create_keyval(delete_fn=self._on_free)
        # MPI_Finalize deletes COMM_SELF's attributes first, while it can still communicate.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=self._on_finalize), True)
        self._hooks.farewells.append(lambda: self._leave_all("exited"))
        self._hooks.watch()
        self._notice_aborts()
        _finish_calls_before_finalize()
        return self._key

    def _notice_aborts(self) -> None:
        """`python -m mpi4py` aborts on a bad exit status only after the exit hooks, which must then not wait."""
        set_status: Callable[[int], None] = MPI._set_abort_status

        def noticing(status: int) -> None:
            self._hooks.note_exit(status)
            self._hooks.must_abort = self._hooks.must_abort or status != 0
            set_status(status)

        MPI._set_abort_status = noticing

    def _on_finalize(self, *_: object) -> None:
        self._leave_all("finalized MPI")
        if self._abort_is_coming:
            time.sleep(2 * exits.OUTPUT_SECONDS)
            exits.end_job(MPI)

    def _on_free(self, comm: MPI.Comm, key: int, link: MpiLink) -> None:
        if self._ended:
            return

        def leave() -> None:
            if not self._ended:
                link.leave("freed the communicator without making this call", at_once=link.is_in_a_call)
                self._links.remove(link)
                self._leaving.append(link)

        # MPICH may call this later, from within any call that makes progress, so it must not wait.
        if link.backlog is None or not link.backlog.add_if_busy(leave):
            leave()

    def _free_answered(self) -> None:
        for link in [link for link in self._leaving if link.has_left()]:
            self._leaving.remove(link)
            if link.failure is None:
                link.free()
            else:
                self._links.append(link)

    def _say_goodbye(self, links: list[MpiLink], how: str) -> None:
        hooks, failure = self._hooks, self._hooks.failure()
        how = failure or f"{how} without making this call"
        for link in links:
            link.leave(how, at_once=hooks.must_abort or link.is_in_a_call, is_failing=bool(failure))
        if hooks.crash() and not hooks.must_abort:
            # All ranks may be exiting with this status, and then it must reach the launcher as it is.
            is_answered = _poll([link.has_left for link in links], hooks.grace())
            hooks.must_abort = not is_answered or any(link.failure for link in links)
            for link in links if hooks.must_abort else ():
                link.leave(how, at_once=True)
        # No time-out: rank 0 may still be saving a model.
        _await_all({link: link.has_left for link in links})
        hooks.all_are_leaving = any(not link.failure and link.size == MPI.COMM_WORLD.size for link in links)
        for link in links:
            if cause := link.bad_ending():
                hooks.note_peer_failure(cause)

    def _leave_all(self, how: str) -> None:
        if self._ended or MPI.Is_finalized():
            return
        if has_crashed := bool(self._hooks.crash()):
            self._hooks.grace()
        backlog.finish_all(has_crashed)
        self._ended = True
        links = [*self._links, *self._leaving]
        self._say_goodbye(links, how)
        failed = [link for link in links if link.failure is not None]
        for link in links:
            if link.failure is None:
                link.free()
        barriers = {link: link.start_last_barrier(self._hooks.must_abort) for link in failed}
        exits.flush()
        if self._hooks.must_abort:
            self._abort_is_coming = True
            _poll(list(barriers.values()), self._hooks.grace())
            return
        if any(not link.is_connected and not link.timed_out for link in failed):
            _end_job("this rank left while the ranks were joining, and cannot tell the others")
        # MPI_Finalize would wait for a stuck rank for ever.
        limit = max(PATIENCE.timeout, _LEAST_WAIT_FOR_STUCK_RANKS)
        if not _await_all({link: test for link, test in barriers.items() if link.timed_out}, limit):
            _end_job("a rank that timed out is still stuck")
        _await_all(barriers)
        if any(link.saw_a_crash() for link in failed):
            self._abort_is_coming = True
            exits.await_abort_after_python()
