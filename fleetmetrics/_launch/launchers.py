"""What the environment says about how this process was started. It imports neither MPI nor torch."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

from .._errors import LaunchError

WORLD_VARIABLE = "FLEETMETRICS_WORLD"
OWNER_VARIABLE = "FLEETMETRICS_OWNER"
TO_RUN_ALONE = f"If this process should count only its own rows, set {WORLD_VARIABLE}=single."


class Launch(NamedTuple):
    launcher: str
    #: How the peers are joined: "mpi", "torch", "either" or "neither".
    joined_by: str
    rank: int
    size: int | None


OPEN_MPI, PMI, SRUN = "Open MPI's mpirun", "a PMI launcher (MPICH's mpirun, or srun)", "srun with no PMI"

# Each needs its rank variable. A size alone proves nothing: a batch script's plain python has one too.
# The nearest launcher comes first, since torchrun and mpirun are often started by srun.
_LAUNCHERS: tuple[tuple[str, str, str, str | None, str], ...] = (
    ("torchrun", "torch", "RANK", "TORCHELASTIC_RUN_ID", "WORLD_SIZE"),
    (OPEN_MPI, "mpi", "OMPI_COMM_WORLD_RANK", None, "OMPI_COMM_WORLD_SIZE"),
    (PMI, "mpi", "PMI_RANK", None, "PMI_SIZE"),
    (PMI, "mpi", "PMI_ID", "PMI_PORT", "PMI_SIZE"),
    ("MVAPICH's mpirun_rsh", "mpi", "MV2_COMM_WORLD_RANK", None, "MV2_COMM_WORLD_SIZE"),
    ("a PMIx launcher", "mpi", "PMIX_RANK", None, "SLURM_STEP_NUM_TASKS"),
    ("Cray's PALS", "mpi", "PALS_RANKID", None, "PMI_SIZE"),
    ("a launcher that sets RANK", "torch", "RANK", "WORLD_SIZE", "WORLD_SIZE"),
    ("Paddle's launcher", "neither", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_TRAINERS_NUM"),
    (SRUN, "either", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"),
)


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def asked_to_run_alone() -> bool:
    world = os.environ.get(WORLD_VARIABLE, "")
    if world not in ("", "single"):
        raise LaunchError(f"{WORLD_VARIABLE} is {world!r}. It must be 'single', or unset.")
    return bool(world)


def detect() -> Launch | None:
    launches = [
        Launch(launcher, joined_by, rank, _number(size))
        for launcher, joined_by, rank_variable, also, size in _LAUNCHERS
        if (rank := _number(rank_variable)) is not None and (also is None or also in os.environ)
    ]
    # One task of srun or mpirun may start many workers. But a mpirun of one rank inside srun is alone.
    with_peers = (each for each in launches if each.size != 1 and each.joined_by in ("torch", "neither"))
    if launches and launches[0].size == 1:
        return next(with_peers, launches[0])
    return launches[0] if launches else None


def in_job_array() -> bool:
    indices = (
        "SLURM_ARRAY_TASK_ID",
        "PBS_ARRAY_INDEX",
        "PBS_ARRAYID",
        "SGE_TASK_ID",
        "AWS_BATCH_JOB_ARRAY_INDEX",
    )
    return any(_number(variable) is not None for variable in indices) or bool(_number("LSB_JOBINDEX"))


def claim() -> None:
    """Mark this process as the rank. Its children inherit the launcher's variables, but are not ranks."""
    if parent_rank() is None:
        os.environ[OWNER_VARIABLE] = f"{os.getpid()} {detect()}"


forked = False


def note_fork() -> None:
    global forked
    forked = True


def parent_rank() -> int | None:
    """Give the process id of the rank, if this process is only a helper that a rank started."""
    owner, _, launch = os.environ.get(OWNER_VARIABLE, "").partition(" ")
    if not owner.isdecimal() or int(owner) == os.getpid() or launch != str(detect()):
        return None
    if launch == "None" and not forked:  # With no launcher, another program is a job of its own.
        multiprocessing = sys.modules.get("multiprocessing")
        if not multiprocessing or multiprocessing.parent_process() is None:
            return None
    return int(owner)
