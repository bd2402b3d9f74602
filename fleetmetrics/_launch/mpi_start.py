"""Loads and starts MPI, having checked that the library can join this launcher's ranks."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from typing import Any

from .._errors import LaunchError
from . import exits
from .launchers import OPEN_MPI, PMI, SRUN, TO_RUN_ALONE, Launch
from .patience import PATIENCE

CURE = (
    "Use that library's own mpirun, or name the launcher's libmpi.so in MPI4PY_LIBMPI. If the mpich wheel "
    "hides the site's MPI, `pip uninstall mpich`."
)
_MPICH_FAMILY = ("MPICH", "Intel MPI", "MVAPICH")


def load() -> Any:
    """Give mpi4py's MPI module without starting MPI. Raises LaunchError if there is no library."""
    if "mpi4py.MPI" in sys.modules:
        return sys.modules["mpi4py.MPI"]
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        if mpi4py.rc.finalize is None:
            mpi4py.rc.finalize = True
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        raise LaunchError(
            f"No MPI library could be loaded ({str(error).splitlines()[0]}). On a cluster, load the site's "
            "MPI module, or name its libmpi.so in MPI4PY_LIBMPI. On one machine, `pip install mpich` and use "
            f"the mpirun that it brings. {TO_RUN_ALONE}"
        ) from error
    return MPI


def library_name(mpi: Any) -> str:
    vendor, version = mpi.get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"


def _mismatch(mpi: Any, launch: Launch, symptom: str) -> LaunchError:
    cure = (
        "Start it with `srun --mpi=pmix` (Open MPI) or `srun --mpi=pmi2` (MPICH)."
        if launch.launcher == SRUN
        else CURE
    )
    return LaunchError(
        f"This process was started by {launch.launcher} as rank {launch.rank} of {launch.size or 'several'}, "
        f"but its MPI library, {library_name(mpi)}, {symptom}. {cure} {TO_RUN_ALONE}"
    )


def _cannot_join(vendor: str, launcher: str) -> bool:
    """These pairs may die inside MPI_Init, so they must be found before it."""
    if launcher == OPEN_MPI:
        return vendor.startswith(_MPICH_FAMILY)
    return vendor == "Open MPI" and (
        launcher == SRUN or (launcher == PMI and "MPI_LOCALNRANKS" in os.environ)
    )


def world(launch: Launch | None) -> Any:
    """Give MPI's world, starting MPI if the job has not."""
    mpi = load()
    if mpi.Is_finalized():
        raise LaunchError("MPI has been finalized. Make every fleet call before MPI.Finalize().")
    if not mpi.Is_initialized():
        if launch and _cannot_join(mpi.get_vendor()[0], launch.launcher):
            raise _mismatch(mpi, launch, "cannot join that launcher's ranks")
        _initialize(mpi)
        if not sys.modules["mpi4py"].rc.finalize:  # Then mpi4py will not finalize it.
            exits.farewells.insert(0, lambda crash: None if crash or mpi.Is_finalized() else mpi.Finalize())
    size = mpi.COMM_WORLD.size
    if launch and size == 1 and (launch.rank > 0 or (launch.size or 1) > 1):
        raise _mismatch(mpi, launch, "sees a world of one rank")
    return mpi.COMM_WORLD


def _initialize(mpi: Any) -> None:
    """MPI_Init waits for every rank and has no time-out. Through ctypes it frees the GIL for a watchdog."""
    finished = threading.Event()
    threading.Thread(target=_watch_start, args=(finished,), daemon=True).start()
    level = getattr(mpi, f"THREAD_{sys.modules['mpi4py'].rc.thread_level.upper()}")
    try:
        status = ctypes.CDLL(mpi.__file__).MPI_Init_thread(None, None, level, ctypes.byref(ctypes.c_int()))
    finally:
        finished.set()
    if status:
        raise LaunchError(f"MPI_Init failed with code {status}. Run `fleetmetrics doctor`. {TO_RUN_ALONE}")
    for comm in (mpi.COMM_SELF, mpi.COMM_WORLD):  # As mpi4py does, so that errors become exceptions.
        comm.Set_errhandler(mpi.ERRORS_RETURN)


def _watch_start(finished: threading.Event) -> None:
    timeout = min(PATIENCE.timeout, threading.TIMEOUT_MAX)
    first = min(PATIENCE.warn_after, timeout)
    cause = "Some rank is slow, or has exited, before its first fleet call. Call fleet.init() as each rank starts."
    if finished.wait(first):
        return
    if first < timeout:
        print(f"fleetmetrics: MPI has waited {first:g} s for its ranks. {cause}", file=sys.stderr, flush=True)
    if not finished.wait(timeout - first):
        print(
            f"fleetmetrics.RankError: MPI did not start within {timeout:g} s. {cause}",
            file=sys.stderr,
            flush=True,
        )
        finished.wait(exits.OUTPUT_SECONDS)
        exits.end_job()
