"""Starts MPI, with a time-out, and checks that it has joined this launcher's ranks."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from types import ModuleType
from typing import TYPE_CHECKING

from .._base.errors import LaunchError, name_ranks
from . import mpi_library, slurm
from .exits import OUTPUT_SECONDS, ExitHooks, end_job
from .launchers import TO_RUN_ALONE
from .patience import LOOK_EVERY_SECONDS, PATIENCE
from .variables import ALPS, HYDRA, PALS, PMI, Launch, number

if TYPE_CHECKING:
    from mpi4py import MPI


def world(launch: Launch | None, hooks: ExitHooks) -> MPI.Intracomm:
    """Give MPI's world, starting MPI if the job has not."""
    mpi = mpi_library.load()
    if mpi.Is_finalized():
        raise LaunchError("MPI has been finalized. Make every fleet call before MPI.Finalize().")
    if not mpi.Is_initialized():
        if launch and mpi_library.cannot_join(mpi, launch):
            raise mpi_library.mismatch(mpi, launch, "cannot join that launcher's ranks")
        _initialize(mpi, launch)
        if not sys.modules["mpi4py"].rc.finalize:  # Then mpi4py will not finalize it.
            hooks.farewells.insert(
                0, lambda: None if hooks.needs_abort() or mpi.Is_finalized() else mpi.Finalize()
            )
    if launch and mpi.COMM_WORLD.size == 1 and _may_have_peers(mpi, launch):
        raise mpi_library.mismatch(mpi, launch, "sees a world of one rank")
    return mpi.COMM_WORLD


def _may_have_peers(mpi: ModuleType, launch: Launch) -> bool:
    if launch.size is None and launch.launcher in (ALPS, PALS) and not mpi_library.is_crays(mpi):
        return True  # Even on rank 0: only Cray's library can tell how many there are.
    return launch.rank != 0 or (launch.size or 1) > 1


def _outer_variables(launch: Launch | None) -> list[str]:
    """Those of an outer launch, whose closed descriptors and far servers MPI must not try."""
    prefixes = list(slurm.leftovers().values())
    if launch and (launch.size or 1) > 1:
        speaks_pmi = launch.launcher in (PMI, HYDRA)
        if not speaks_pmi and number("PMI_SIZE") == 1:
            prefixes.append("PMI_")
        if number("OMPI_COMM_WORLD_SIZE") == 1:
            prefixes += ["PMIX_"] if speaks_pmi else ["OMPI_MCA_ess", "OMPI_MCA_orte", "OMPI_MCA_pmix"]
        if launch.launcher == HYDRA and os.environ.get("PMIX_NAMESPACE", "").startswith("slurm."):
            prefixes.append("PMIX_")
    return [name for name in os.environ if name.startswith(tuple(prefixes))]


def _initialize(mpi: ModuleType, launch: Launch | None) -> None:
    """MPI_Init waits for every rank and has no time-out. Through ctypes it frees the GIL for a watchdog."""
    finished = threading.Event()
    threading.Thread(target=_watch_start, args=(finished, slurm.started(launch)), daemon=True).start()
    level = getattr(mpi, f"THREAD_{sys.modules['mpi4py'].rc.thread_level.upper()}")
    hidden = {name: os.environ.pop(name) for name in _outer_variables(launch)}
    try:
        status = ctypes.CDLL(mpi.__file__).MPI_Init_thread(None, None, level, ctypes.byref(ctypes.c_int()))
    finally:
        finished.set()
        os.environ.update(hidden)
    if status:
        raise LaunchError(f"MPI_Init failed with code {status}. Run `fleetmetrics doctor`. {TO_RUN_ALONE}")
    for comm in (mpi.COMM_SELF, mpi.COMM_WORLD):  # As mpi4py does, so that errors become exceptions.
        comm.Set_errhandler(mpi.ERRORS_RETURN)


def _watch_start(finished: threading.Event, under_srun: bool) -> None:
    cause = "Some rank is slow, or has exited, before its first fleet call. Call fleet.init() as each rank starts."
    cause += f" {slurm.USE_KILL_ON_BAD_EXIT}" if under_srun else ""
    start, warn_at, timeout = time.monotonic(), PATIENCE.warn_after, PATIENCE.timeout
    while not finished.wait(min(LOOK_EVERY_SECONDS, min(warn_at, timeout) + start - time.monotonic())):
        waited = time.monotonic() - start
        if under_srun and (ended := slurm.ended_tasks()):
            failure = f"MPI cannot start: {name_ranks(ended)} ended before making any fleet call."
        elif waited >= timeout:
            failure = f"MPI did not start within {timeout:g} s. {cause}"
        else:
            if waited >= warn_at:
                _say(f"fleetmetrics: MPI has waited {warn_at:g} s for its ranks. {cause}")
                warn_at = timeout
            continue
        _say(f"fleetmetrics.RankError: {failure}")
        time.sleep(OUTPUT_SECONDS)
        end_job()


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
