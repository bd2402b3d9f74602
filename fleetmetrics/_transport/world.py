"""Decides who this process's peers are, and gives the link to them."""

from __future__ import annotations

import os
import sys
from typing import Any

from .._errors import InputError, LaunchError
from .._launch import exits, launchers
from .._launch.launchers import TO_RUN_ALONE, Launch
from .link import Link
from .single import ALONE

#: The default communicator, once `fleet.init` or a first call has settled on one that cannot change.
_settled: Any = None
#: The link over it, if that is MPI's. Finding it again would cost more than a small all-reduce.
_default: Link | None = None
_forked_with_torch = False


def is_mpi(comm: Any) -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and isinstance(comm, mpi.Comm)


def is_torch(comm: Any) -> bool:
    dist = sys.modules.get("torch.distributed")
    return dist is not None and dist.is_available() and isinstance(comm, dist.ProcessGroup)


def _torch_world() -> Any:
    dist = sys.modules.get("torch.distributed")
    return dist.group.WORLD if dist and dist.is_available() and dist.is_initialized() else None


def _after_fork() -> None:
    global _default, _forked_with_torch
    _default, _forked_with_torch = None, _torch_world() is not None


os.register_at_fork(after_in_child=_after_fork)


def refuse_helper_process() -> None:
    owner = launchers.parent_rank()
    has_own_group = _torch_world() is not None and not _forked_with_torch
    if (_forked_with_torch or (owner and not has_own_group)) and not launchers.asked_to_run_alone():
        raise LaunchError(
            f"This process is a helper, such as a data loader, that a rank (process {owner or os.getppid()}) "
            f"started. It may update metrics, but only the rank itself can join the others. {TO_RUN_ALONE}"
        )


def _prefers_torch(started: Launch | None, group: Any) -> bool:
    """MPI's world comes first, unless it is not the world of the workers."""
    if started is None:
        mpi = exits.running_mpi()
        return not (mpi and mpi.COMM_WORLD.size > 1)
    return (
        started.joined_by != "mpi"
        or group.size() > (started.size or group.size())
        or bool(launchers.parent_rank())
    )


def _default_comm() -> Any:
    """Give the launcher's communicator, or None for a world of one rank."""
    if launchers.asked_to_run_alone():
        return None
    refuse_helper_process()
    launchers.claim()
    started, group, mpi = launchers.detect(), _torch_world(), exits.running_mpi()
    if group is not None and _prefers_torch(started, group):
        return group
    if mpi and mpi.COMM_WORLD.size > 1:
        return mpi.COMM_WORLD
    if started is None or started.size == 1:
        return None
    if started.joined_by in ("torch", "neither"):
        cure = {
            "torch": "Call torch.distributed.init_process_group() before any fleet call.",
            "neither": "Start the job with mpirun, or pass util=paddle.distributed.fleet.util.",
        }[started.joined_by]
        raise LaunchError(
            f"This process was started by {started.launcher} as rank {started.rank} of {started.size}, and "
            f"cannot join the others. {cure} {TO_RUN_ALONE}"
        )
    from .._launch import mpi_start

    try:
        return mpi_start.world(started)
    except LaunchError:
        if group is not None and group.size() == started.size:
            return group
        raise


def _link_over(comm: Any) -> Link:
    if comm is None:
        return ALONE
    if is_torch(comm):
        from . import torch

        return torch.link_for(comm)
    if not is_mpi(comm):
        raise InputError(
            f"comm is {comm!r}. It must be an mpi4py communicator, or a torch group of this rank."
        )
    from .._launch import mpi_start
    from . import mpi_links

    if comm == sys.modules["mpi4py.MPI"].COMM_WORLD or not exits.running_mpi():
        mpi_start.world(launchers.detect())
    return mpi_links.link_for(comm)


def link(comm: Any = None) -> Link:
    global _settled, _default
    if comm is None and _default is not None and _default.failure is None:
        return _default
    if comm is not None or _settled is not None:
        if launchers.forked or launchers.OWNER_VARIABLE not in os.environ:
            if launchers.asked_to_run_alone() and comm is None:
                return ALONE
            refuse_helper_process()
            launchers.claim()
        return _link_over(_settled if comm is None else comm)
    comm = _default_comm()
    found = _link_over(comm)
    if is_mpi(comm):  # Otherwise the job may yet start, or restart, torch.distributed.
        _settled, _default = comm, found
    return found


def require_same_comm(comm: Any) -> None:
    if comm is not None and _settled is not None and comm != _settled:
        raise InputError(
            "fleet already runs on another communicator. Call fleet.init(comm) before any other fleet call, "
            "or pass comm= (or util=) to the calls that should use this one."
        )


def init(comm: Any) -> None:
    global _settled, _default
    found = link(comm)
    if comm is not None:
        _settled, _default = comm, found if is_mpi(comm) else None


def place(comm: Any = None) -> tuple[int, int]:
    """Give this rank and the number of ranks. It starts nothing, and waits for nobody."""
    comm = _settled if comm is None else comm
    started, group, mpi = launchers.detect(), _torch_world(), exits.running_mpi()
    if comm is None and launchers.asked_to_run_alone():
        return 0, 1
    if comm is None and group is not None and _prefers_torch(started, group):
        comm = group
    if is_torch(comm):
        return comm.rank(), comm.size()
    if comm is _settled and _default is not None:
        return _default.rank, _default.size
    if comm is None and mpi and mpi.COMM_WORLD.size > 1:
        comm = mpi.COMM_WORLD
    if comm is not None:
        if not is_mpi(comm) or not comm or not mpi:
            raise InputError(
                f"comm is {comm!r}. It must be a live mpi4py communicator or torch process group."
            )
        if comm != mpi.COMM_WORLD or comm.size > 1:
            return comm.rank, comm.size
    if started is None:
        return 0, 1
    if started.size is None:
        raise LaunchError(
            f"{started.launcher} does not say how many ranks there are. Call fleet.init() first."
        )
    return started.rank, started.size
