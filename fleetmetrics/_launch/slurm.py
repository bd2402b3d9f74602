"""A step of srun. Unlike mpirun, srun lets the other tasks run on when one dies."""

from __future__ import annotations

import os
from contextlib import suppress

from . import processes
from .variables import HYDRA, MVAPICH, OPEN_MPI, PMI, PMIX, TORCHRUN, Launch, number

USE_KILL_ON_BAD_EXIT = "Start the job with `srun -K`, or Slurm lets the other tasks wait when one is killed."


def _step() -> str | None:
    job, step = number("SLURM_JOB_ID"), number("SLURM_STEP_ID")
    return None if job is None or step is None else f"{job}.{step}"


def leftovers() -> dict[str, str]:
    """Give each launcher whose variables are an outer step's, with the prefix of those variables."""
    step, found = _step(), {}
    if step is not None:
        pmi_step, namespace = os.environ.get("PMI_JOBID", ""), os.environ.get("PMIX_NAMESPACE", "")
        if pmi_step.count(".") == 1 and pmi_step != step and "MPI_LOCALNRANKS" not in os.environ:
            found[PMI] = "PMI_"
        if namespace.startswith("slurm.pmix.") and namespace != f"slurm.pmix.{step}":
            found[PMIX] = "PMIX_"
    # The parts of a heterogeneous job have their own job ids, and share the first part's PMI.
    return {} if "SLURM_HET_SIZE" in os.environ else found


def started(launch: Launch | None) -> bool:
    """Whether the ranks are the tasks of a step, with no launcher between srun and them."""
    return (
        launch is not None
        and launch.launcher not in (TORCHRUN, OPEN_MPI, HYDRA, MVAPICH)
        and _step() is not None
        and "SLURM_PTY_PORT" not in os.environ  # That step is somebody's shell, which must not be ended.
        and (launch.rank, launch.size) == (number("SLURM_PROCID"), number("SLURM_STEP_NUM_TASKS"))
    )


def end_step() -> None:
    """Kill this step's tasks. The batch script, and the other tasks of an array, go on."""
    import subprocess

    array, index = number("SLURM_ARRAY_JOB_ID"), number("SLURM_ARRAY_TASK_ID")
    # One task of an array has the id of the whole array.
    job = os.environ["SLURM_JOB_ID"] if array is None or index is None else f"{array}_{index}"
    # SCANCEL_STATE and the like would filter the step out, or ask for a confirmation.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SCANCEL_")}
    with suppress(OSError, subprocess.TimeoutExpired):  # A container may have no scancel.
        command = ["scancel", "--signal=KILL", f"{job}.{os.environ['SLURM_STEP_ID']}"]
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=5)


def ended_tasks() -> list[int]:
    """Give the step's tasks on this host that have ended. Those on other hosts cannot be seen."""
    task = number("SLURM_TASK_PID")
    if task is None or task not in processes.lineage():
        return []
    daemon = processes.parent(task)
    if processes.program(daemon) != "slurmstepd":
        return []
    expected = [rank for rank in os.environ.get("SLURM_GTIDS", "").split(",") if rank.isdecimal()]
    alive = [processes.variables(pid).get("SLURM_PROCID") for pid in processes.children(daemon)]
    if len(alive) >= len(expected):  # Slurm forks them all before it runs any, so none is still to come.
        return []
    return [int(rank) for rank in expected if rank not in alive]
