"""Shows what a job started this way would run on, and what to change."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from types import ModuleType

import numpy as np

from .. import LaunchError, _kernels, fleet
from .._base.errors import listed, name_ranks
from .._base.version import VERSION
from .._jobs.together import together
from .._launch import launchers, mpi_library, slurm
from .._report.text import printable
from .._transport import world

EXAMPLES = """examples:
  fleetmetrics doctor
  mpirun -n 4 fleetmetrics doctor"""
_TIMEOUT_SECONDS = 60


def add_flags(parser: ArgumentParser) -> None:
    """It has none."""


def _library() -> tuple[ModuleType | None, str]:
    try:
        mpi = mpi_library.load()
    except LaunchError as error:
        return None, str(error)
    return mpi, mpi_library.name(mpi)


def _mpirun_advice(mpi: ModuleType) -> tuple[str, str | None]:
    """Describe the mpirun on PATH, and say what to do if it is not this library's."""
    path = shutil.which("mpirun") or shutil.which("mpiexec")
    if path is None:
        return (
            "none on PATH",
            "No mpirun is on PATH. Activate the environment, or load the site's MPI module.",
        )
    try:
        version = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        return path, f"{path} does not run: {error}"
    is_open_mpi = "Open MPI" in version or "OpenRTE" in version
    if is_open_mpi == (mpi.get_vendor()[0] == "Open MPI"):
        return path, None
    return (
        path,
        f"{path} belongs to another MPI than the library, and cannot start this job. {mpi_library.CURE}",
    )


def _by_rank(values: list[str]) -> str:
    holders = defaultdict(list)
    for rank, value in enumerate(values):
        holders[value].append(rank)
    return (
        values[0]
        if len(holders) == 1
        else listed(f"{v} ({name_ranks(ranks)})" for v, ranks in holders.items())
    )


def _all_reduce_is_right() -> bool:
    rank, size = fleet.worker_index(), fleet.worker_num()
    ramp = np.arange(100_000)
    return bool(
        (fleet.sum(ramp * (rank + 1)) == ramp * (size * (size + 1) // 2)).all()
        and fleet.sum(0.5) == size / 2
        and (int(fleet.max(rank)), float(fleet.min(-rank - 0.5))) == (size - 1, 0.5 - size)
    )


def run(args: Namespace) -> int:
    started = launchers.detect()
    mpi, library = _library()
    facts = {
        "fleetmetrics": f"{VERSION}, Python {sys.version.split()[0]}, numpy {np.__version__}",
        "MPI library": library if mpi else "none",
        "launcher": started.launcher if started else "none",
        "kernel": f"C ({_kernels.name})" if _kernels.tuned else "numpy",
    }
    problems, advice, speaks = [], [], started is None or not started.rank
    if started is None and mpi:
        facts["mpirun"], note = _mpirun_advice(mpi)
        advice += [note] if note else []
    elif started is None:
        advice.append(f"One rank works as it is. For more: {library}")
    if slurm.started(started) and os.environ.get("SLURM_KILL_BAD_EXIT", "0") == "0":
        advice.append(f"{slurm.USE_KILL_ON_BAD_EXIT} A task cannot see whether you have.")
    try:
        if started and started.joined_by == "torch" and "RANK" in os.environ:
            import torch.distributed

            torch.distributed.init_process_group("gloo")
        fleet.init(timeout=_TIMEOUT_SECONDS)
        speaks = fleet.is_first_worker()
        own = {
            **facts,
            "hosts": socket.gethostname(),
            "all-reduce": "ok" if _all_reduce_is_right() else "WRONG",
        }
        everyone = together(world.link(), lambda: own)
    except LaunchError as error:
        problems.append(str(error))
    else:
        facts = {name: _by_rank([each[name] for each in everyone]) for name in own}
        facts = {**facts, "ranks": str(len(everyone)), "all-reduce": facts.pop("all-reduce")}
        if "WRONG" in facts["all-reduce"]:
            problems.append("The all-reduce gave wrong values. Do not trust this MPI library: try another.")
        if len({each["fleetmetrics"].partition(",")[0] for each in everyone}) > 1:
            problems.append("The ranks run different releases. Install one release on every node.")
    if "numpy" in facts["kernel"]:
        advice.append(
            f"The C kernel is not in use. Unset {_kernels.VARIABLE}, or install again with a C compiler."
        )
    if speaks:
        lines = [f"{name + ':':<14}{value}" for name, value in facts.items()]
        lines += [f"PROBLEM: {text}" for text in problems] + [f"advice: {text}" for text in advice]
        print("\n".join(map(printable, lines)), flush=True)
    return int(bool(problems) and speaks)
