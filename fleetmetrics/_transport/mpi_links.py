"""Keeps one link for each communicator, and says goodbye on each before MPI ends."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from .._errors import InputError, LaunchError
from .._launch import exits
from .._launch.patience import PATIENCE
from .link import Link
from .mpi import MpiLink
from .single import ALONE

#: How long a crashed rank lets the others raise, print and save, before it ends the job.
_CRASH_SECONDS = 2.0
_LEAST_WAIT_FOR_STUCK_RANKS = 10.0

_links: list[MpiLink] = []
#: Links whose communicator the job has freed, until their goodbye is answered.
_leaving: list[MpiLink] = []
_key: int | None = None
_ended = False
#: Some rank has crashed, and will abort the job. Open MPI 4.1's mpirun may hang if that finds one in MPI_Finalize.
_abort_is_coming = False


def link_for(comm: Any) -> Link:
    if _ended or MPI.Is_finalized():
        raise LaunchError(
            "MPI has been finalized, or this rank is exiting. Make every fleet call before that."
        )
    if comm == MPI.COMM_NULL or comm.Is_inter():
        raise InputError("comm is null, freed or an intercommunicator. Only a group's members can use it.")
    if comm.size == 1:
        return ALONE
    key = _install() if _key is None else _key
    link: MpiLink | None = comm.Get_attr(key)
    if link is None:
        _free_answered()
        link = MpiLink(comm.rank, comm.size)
        comm.Set_attr(key, link)
        _links.append(link)
        link.connect(comm)
    return link


def _install() -> int:
    global _key
    _key = MPI.Comm.Create_keyval(delete_fn=_on_free)
    # MPI_Finalize deletes COMM_SELF's attributes first, while it can still communicate.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=_on_finalize), True)
    exits.farewells.append(lambda crash: _leave_all(crash, "exited"))
    exits.watch()
    _notice_aborts()
    return _key


def _notice_aborts() -> None:
    """`python -m mpi4py` aborts on a bad exit status only after the exit hooks, which must then not wait."""
    set_status: Callable[[int], None] = MPI._set_abort_status

    def noticing(status: int) -> None:
        exits.note_crash(f"exited with status {status}")
        set_status(status)

    MPI._set_abort_status = noticing


def _on_finalize(*_: object) -> None:
    _leave_all(None, "finalized MPI")
    if _abort_is_coming:
        time.sleep(2 * exits.OUTPUT_SECONDS)
        exits.end_job(MPI)


def _on_free(comm: MPI.Comm, key: int, link: MpiLink) -> None:
    if not _ended:
        link.leave("freed the communicator without making this call")
        _links.remove(link)
        _leaving.append(link)


def _free_answered() -> None:
    for link in [link for link in _leaving if link.has_left()]:
        _leaving.remove(link)
        if link.failure is None:
            link.free()
        else:
            _links.append(link)


def _poll(tests: list[Callable[[], bool]], seconds: float) -> bool:
    """Wait for all at once. Waiting for each in turn would deadlock ranks that hold them in other orders."""
    start = time.monotonic()
    while tests := [test for test in tests if not test()]:
        waited = time.monotonic() - start
        if waited > seconds:
            return False
        time.sleep(min(max(waited / 50, 1e-4), 0.004))
    return True


def _leave_all(crash: str | None, how: str) -> None:
    global _ended, _abort_is_coming
    if _ended or MPI.Is_finalized():
        return
    _ended = True
    links = [*_links, *_leaving]
    for link in links:
        in_a_call = link.lock.locked()
        link.leave(crash or f"{how} without making this call", at_once=bool(crash) or in_a_call)
    # No time-out: rank 0 may still be saving a model.
    _poll([link.has_left for link in links], float("inf"))
    failed = [link for link in links if link.failure is not None]
    for link in links:
        if link.failure is None:
            link.free()
    barriers = {link: link.start_last_barrier(bool(crash)) for link in failed}
    exits.flush()
    if crash:
        _abort_is_coming = True
        _poll(list(barriers.values()), _CRASH_SECONDS)
        return
    # MPI_Finalize would wait for a stuck rank for ever.
    limit = max(PATIENCE.timeout, _LEAST_WAIT_FOR_STUCK_RANKS)
    if not _poll([test for link, test in barriers.items() if link.timed_out], limit):
        print("fleetmetrics: ending the job, since a rank that timed out is still stuck.", file=sys.stderr)
        exits.flush()
        time.sleep(exits.OUTPUT_SECONDS)
        exits.end_job(MPI)
    _poll(list(barriers.values()), float("inf"))
    if any(link.saw_a_crash() for link in failed):
        _abort_is_coming = True
        exits.await_abort_after_python()
