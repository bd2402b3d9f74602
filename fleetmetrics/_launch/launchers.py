"""Which launcher started this process, and whether it is the rank or only a rank's helper."""

from __future__ import annotations

import os
from functools import lru_cache

from .._base.errors import LaunchError
from . import frameworks, processes, slurm
from .variables import LAUNCHERS, Launch, Launcher, array_task, read

WORLD_VARIABLE = "FLEETMETRICS_WORLD"
OWNER_VARIABLE = "FLEETMETRICS_OWNER"
TO_RUN_ALONE = f"If this process should count only its own rows, set {WORLD_VARIABLE}=single."

_IMPORTED_BY = os.getpid()


def asked_to_run_alone() -> bool:
    world = os.environ.get(WORLD_VARIABLE, "")
    if world not in ("", "single"):
        raise LaunchError(f"{WORLD_VARIABLE} is {world!r}. It must be 'single', or unset.")
    return bool(world)


@lru_cache(maxsize=32)
def _age(launcher: Launcher, launch: Launch) -> int:
    """Count the processes, from this one up, that had these variables. An inner launcher's are younger."""
    age = 0
    for pid in processes.lineage():
        inherited = processes.variables(pid)
        if any(inherited.get(name) != os.environ.get(name) for name in (launcher.rank, launcher.size)):
            break
        age += 1
    return age


def _from_variables() -> Launch | None:
    found = [(launcher, launch) for launcher in LAUNCHERS if (launch := read(launcher))]
    if found and (leftovers := slurm.leftovers()):
        found = [(launcher, launch) for launcher, launch in found if launcher.name not in leftovers]
    if not found:
        return None
    (first, launch), *others = found
    for other, its in others:
        if launch.size is None or (its.size or 0) <= launch.size:
            continue
        # One task of srun or mpirun may start many workers.
        starts_workers = its.joined_by in ("torch", "neither")
        if launch.size == 1:
            # A mpirun of one rank inside srun is alone, but the tasks of an srun inside that mpirun are not.
            if starts_workers or _age(other, its) <= _age(first, launch):
                return its
        elif starts_workers and launch.joined_by != "torch" and _age(other, its) < _age(first, launch):
            return its
    return launch


def detect() -> Launch | None:
    launch, jax = _from_variables(), frameworks.jax_launch()
    if jax and (launch is None or (launch.size is not None and (jax.size or 0) > launch.size)):
        return jax
    return launch


def in_job_array() -> bool:
    return bool(array_task()[1])


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_BY


def claim() -> None:
    """Mark this process as the rank. Its children inherit the launcher's variables, but are not ranks."""
    if parent_rank() is None:
        os.environ[OWNER_VARIABLE] = f"{os.getpid()} {_from_variables()}"


def parent_rank() -> int | None:
    """Give the process id of the rank, if this process is only a helper that a rank started."""
    owner, _, launch = os.environ.get(OWNER_VARIABLE, "").partition(" ")
    if not owner.isdecimal() or int(owner) == os.getpid() or launch != str(_from_variables()):
        return None
    if launch == "None" and not is_forked() and not frameworks.is_multiprocessing_child():
        return None  # With no launcher, another program is a job of its own.
    return int(owner)
