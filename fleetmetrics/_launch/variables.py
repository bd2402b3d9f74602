"""The variables that each launcher sets, and what they say about this process's place."""

from __future__ import annotations

import os
from typing import NamedTuple


class Launcher(NamedTuple):
    name: str
    #: How the peers are joined: "mpi", "torch", "either" or "neither".
    joined_by: str
    rank: str
    size: str
    #: Variables that must be set too, since the rank's variable alone could be another program's.
    also: tuple[str, ...] = ()


class Launch(NamedTuple):
    launcher: str
    joined_by: str
    #: None for a rank that is not the first, but whose number the launcher does not give.
    rank: int | None
    size: int | None

    def __str__(self) -> str:
        place = "one" if self.rank is None else f"rank {self.rank}"
        return f"{self.launcher} as {place} of {self.size or 'several'}"


TORCHRUN = "torchrun"
OPEN_MPI = "Open MPI's mpirun"
HYDRA = "MPICH's mpirun"
MVAPICH = "MVAPICH's mpirun_rsh"
PMI = "a PMI launcher (such as srun --mpi=pmi2)"
PMIX = "a PMIx launcher (such as srun --mpi=pmix)"
PALS = "Cray's PALS"
ALPS = "Cray's aprun"
LIGHTNING = "Lightning's ddp"
PADDLE = "Paddle's launcher"
TENSORFLOW = "a launcher that sets TF_CONFIG"
SAGEMAKER = "SageMaker"
SRUN = "srun with no PMI"

# Each needs its rank variable. A size alone proves nothing: a batch script's plain python has one too.
# Those that others start come first: torchrun and mpirun are often started by srun.
LAUNCHERS = (
    Launcher(TORCHRUN, "torch", "RANK", "WORLD_SIZE", ("TORCHELASTIC_RUN_ID",)),
    Launcher(OPEN_MPI, "mpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    Launcher(HYDRA, "mpi", "PMI_RANK", "PMI_SIZE", ("MPI_LOCALNRANKS",)),
    Launcher(PMI, "mpi", "PMI_RANK", "PMI_SIZE"),
    Launcher(PMI, "mpi", "PMI_ID", "PMI_SIZE", ("PMI_PORT",)),
    Launcher(MVAPICH, "mpi", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    Launcher("IBM's jsrun", "mpi", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    Launcher(PMIX, "mpi", "PMIX_RANK", "FLUX_JOB_SIZE", ("FLUX_TASK_RANK",)),
    Launcher(PMIX, "mpi", "PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    Launcher(PALS, "mpi", "PALS_RANKID", "PMI_SIZE"),
    Launcher(ALPS, "mpi", "ALPS_APP_PE", "PMI_SIZE"),
    Launcher("a launcher that sets RANK", "torch", "RANK", "WORLD_SIZE", ("WORLD_SIZE",)),
    Launcher(LIGHTNING, "torch", "NODE_RANK", "WORLD_SIZE", ("WORLD_SIZE", "MASTER_ADDR")),
    Launcher(PADDLE, "neither", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", ("PADDLE_TRAINERS_NUM",)),
    Launcher("Horovod's Gloo launcher", "neither", "HOROVOD_RANK", "HOROVOD_SIZE"),
    Launcher("Flux with no PMI", "either", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    Launcher(SRUN, "either", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_STEP_NUM_TASKS",)),
    Launcher(TENSORFLOW, "neither", "TF_CONFIG", "TF_CONFIG"),
    Launcher(SAGEMAKER, "neither", "SM_CURRENT_HOST", "SM_HOSTS", ("SM_HOSTS",)),
    Launcher("AWS Batch", "neither", "AWS_BATCH_JOB_NODE_INDEX", "AWS_BATCH_JOB_NUM_NODES"),
)

#: The variables that name a job array and its task, under Slurm, LSF, Grid Engine, PBS, AWS Batch, Kubernetes
#: (which names no array), Google's Batch and Cloud Run.
ARRAYS = (
    ("SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"),
    ("LSB_JOBID", "LSB_JOBINDEX"),
    ("JOB_ID", "SGE_TASK_ID"),
    ("PBS_JOBID", "PBS_ARRAY_INDEX"),
    ("PBS_JOBID", "PBS_ARRAYID"),
    ("AWS_BATCH_JOB_ID", "AWS_BATCH_JOB_ARRAY_INDEX"),
    ("", "JOB_COMPLETION_INDEX"),
    ("BATCH_JOB_UID", "BATCH_TASK_INDEX"),
    ("CLOUD_RUN_EXECUTION", "CLOUD_RUN_TASK_INDEX"),
)
#: Google numbers the task of a plain job too, and these say that it is the only one.
_TASK_COUNTS = {"BATCH_TASK_INDEX": "BATCH_TASK_COUNT", "CLOUD_RUN_TASK_INDEX": "CLOUD_RUN_TASK_COUNT"}


def number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def array_task() -> tuple[str, str]:
    """The job array and this task's id in it. Outside an array both are empty."""
    for array, task in ARRAYS:
        if number(_TASK_COUNTS.get(task, "")) == 1:
            continue
        if (index := number(task)) or (index == 0 and task != "LSB_JOBINDEX"):  # LSF gives a plain job 0.
            # PBS and AWS put the task in the job's id: "12[3].server", "a1b2:3".
            return os.environ.get(array, "").partition("[")[0].partition(":")[0], str(index)
    return "", ""


def _tensorflow_place() -> tuple[int, int] | None:
    """The chief and the workers hold rows. A parameter server or an evaluator is not one of them."""
    import json

    try:
        config = json.loads(os.environ["TF_CONFIG"])
        kinds = [kind for kind in ("chief", "master", "worker") for _ in config["cluster"].get(kind, ())]
        return kinds.index(config["task"]["type"]) + int(config["task"].get("index", 0)), len(kinds)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _sagemaker_place() -> tuple[int, int] | None:
    import json

    try:
        hosts = list(json.loads(os.environ["SM_HOSTS"]))
        return hosts.index(os.environ["SM_CURRENT_HOST"]), len(hosts)
    except (ValueError, TypeError):
        return None


def read(launcher: Launcher) -> Launch | None:
    """Give what this launcher's variables say, or None if they are not set."""
    if launcher.rank not in os.environ or not all(name in os.environ for name in launcher.also):
        return None
    if launcher.name in (TENSORFLOW, SAGEMAKER):
        place = _tensorflow_place() if launcher.name == TENSORFLOW else _sagemaker_place()
        return place and Launch(launcher.name, launcher.joined_by, *place)
    rank = number(launcher.rank)
    if rank is None:
        return None
    if launcher.name == LIGHTNING:  # It numbers the nodes, and does not say how many ranks each has.
        rank = None if rank else number("LOCAL_RANK") or 0
    return Launch(launcher.name, launcher.joined_by, rank, number(launcher.size))
