"""Loads the MPI library, and says before MPI_Init whether it can join a launcher's ranks."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from .._base.errors import LaunchError
from . import slurm
from .launchers import TO_RUN_ALONE
from .variables import HYDRA, OPEN_MPI, PMI, PMIX, SRUN, Launch

CURE = (
    "Use that library's own mpirun, or name the launcher's libmpi.so in MPI4PY_LIBMPI. If the mpich wheel "
    "hides the site's MPI, `pip uninstall mpich`."
)
_SRUN_CURE = (
    "Start it with `srun --mpi=pmix` (Open MPI) or `srun --mpi=pmi2` (MPICH), or name another libmpi.so in "
    "MPI4PY_LIBMPI."
)
_MPICH_FAMILY = ("MPICH", "Intel MPI", "MVAPICH")


def load() -> ModuleType:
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


def name(mpi: ModuleType) -> str:
    vendor, version = mpi.get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"


def mismatch(mpi: ModuleType, launch: Launch, symptom: str) -> LaunchError:
    cure = _SRUN_CURE if launch.launcher == SRUN or slurm.started(launch) else CURE
    return LaunchError(
        f"This process was started by {launch}, but its MPI library, {name(mpi)}, {symptom}. "
        f"{cure} {TO_RUN_ALONE}"
    )


def is_crays(mpi: ModuleType) -> bool:
    return "CRAY" in mpi.Get_library_version().upper()


def _has_symbol(mpi: ModuleType, symbol: str) -> bool:
    return hasattr(ctypes.CDLL(mpi.__file__), symbol)


def _mpich_speaks_pmix(mpi: ModuleType) -> bool:
    return is_crays(mpi) or "pmix" in mpi.Get_library_version().lower() or _has_symbol(mpi, "PMIx_Init")


def _open_mpi_speaks_slurms_pmi(mpi: ModuleType) -> bool:
    """Up to release 4 it may have a component for that, built in or in a folder beside the library."""
    components = ("mca_pmix_s1", "mca_pmix_s2", "mca_pmix_cray")
    if any(_has_symbol(mpi, f"{component}_component") for component in components):
        return True
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    folders = {path.parent for path in mapped if path.name.startswith("libmpi.")}
    return any(path.stem in components for folder in folders for path in folder.glob("openmpi*/**/*.so"))


@lru_cache(maxsize=4)
def cannot_join(mpi: ModuleType, launch: Launch) -> bool:
    """These pairs die inside MPI_Init, so they must be found before it."""
    vendor, launcher = mpi.get_vendor()[0], launch.launcher
    if vendor != "Open MPI":
        lacks_pmix = launcher == PMIX and vendor == "MPICH" and not _mpich_speaks_pmix(mpi)
        return lacks_pmix or (launcher == OPEN_MPI and vendor.startswith(_MPICH_FAMILY))
    if launcher == PMI and slurm.started(launch):
        has_pmix = "PMIX_RANK" in os.environ and PMIX not in slurm.leftovers()
        return not has_pmix and not _open_mpi_speaks_slurms_pmi(mpi)
    return launcher in (SRUN, HYDRA)
