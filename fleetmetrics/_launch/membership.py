"""Decides who this process's peers are: which communicator is the default, and this rank's place in it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .._base.errors import InputError, LaunchError
from .._base.signals import reentrant_lock
from . import frameworks, launchers
from .exits import ExitHooks
from .frameworks import is_mpi, is_torch, running_mpi
from .launchers import TO_RUN_ALONE
from .variables import LIGHTNING, PADDLE, Launch

if TYPE_CHECKING:
    from mpi4py import MPI
    from torch.distributed import ProcessGroup

_DUMP = "Or have each process call fleet.dump, and add the files up with `fleetmetrics aggregate`."
_TORCH_CURE = (
    "Call torch.distributed.init_process_group() before any fleet call, and destroy it after the last."
)
_OTHER_CURE = f"Start the job with mpirun or `srun --mpi=...`, or initialise torch.distributed too. {_DUMP}"
_CURES = {
    LIGHTNING: "Make this call once the trainer has started, such as in a hook.",
    PADDLE: "Start the job with mpirun. Or pass util=paddle.distributed.fleet.util, which joins the ranks only "
    f"in static mode, with PADDLE_WITH_GLOO=1 and after Paddle's fleet.init(). {_DUMP}",
}
_DESTROYED = (
    "This process's torch.distributed group has been destroyed, so it can no longer reach the other ranks. "
    f"Make every fleet call before destroy_process_group(). {TO_RUN_ALONE}"
)


def _prefers_torch(started: Launch | None, group: ProcessGroup) -> bool:
    """MPI's world comes first only if it is the world of the workers, and is running or has more ranks."""
    mpi = running_mpi()
    mpi_size = mpi.COMM_WORLD.size if mpi else 1
    if started is None:
        return mpi_size == 1
    if started.joined_by != "mpi" or launchers.parent_rank():
        return True
    return bool(group.size() > mpi_size if mpi_size > 1 else group.size() >= (started.size or 2))


class Membership:
    def __init__(self, hooks: ExitHooks) -> None:
        self._hooks = hooks
        self._starting = reentrant_lock()
        self._forked_with_torch = False
        #: This rank's place in the last torch world that was seen, which outlives that world.
        self._torch_place: tuple[int, int] | None = None

    def after_fork(self) -> None:
        self._starting = reentrant_lock()
        self._forked_with_torch = frameworks.torch_world() is not None

    def _torch_world(self) -> ProcessGroup | None:
        group = frameworks.torch_world()
        if group is not None:
            self._torch_place = group.rank(), group.size()
        return group

    def refuse_helper_process(self) -> None:
        owner = launchers.parent_rank()
        has_own_group = not self._forked_with_torch and self._torch_world() is not None
        if (self._forked_with_torch or (owner and not has_own_group)) and not launchers.asked_to_run_alone():
            raise LaunchError(
                f"This process is a helper, such as a data loader, that a rank (process {owner or os.getppid()}) "
                f"started. It may update metrics, but only the rank itself can join the others. {TO_RUN_ALONE}"
            )

    def mpi_world(self, started: Launch | None) -> MPI.Intracomm:
        from . import mpi_start

        with self._starting:
            return mpi_start.world(started, self._hooks)

    def awaits_trainer(self) -> bool:
        """Whether Lightning is running the script again, and has not yet joined this process to the first."""
        started = launchers.detect()
        return started is not None and started.launcher == LIGHTNING and self._torch_world() is None

    def default_comm(self) -> MPI.Comm | ProcessGroup | None:
        """Give the launcher's communicator, or None for a world of one rank."""
        if launchers.asked_to_run_alone():
            return None
        self.refuse_helper_process()
        launchers.claim()
        started, group, mpi = launchers.detect(), self._torch_world(), running_mpi()
        if group is not None and _prefers_torch(started, group):
            return group
        if mpi and mpi.COMM_WORLD.size > 1:
            return mpi.COMM_WORLD
        if started is None or started.size == 1:
            if self._place_with_no_launcher()[1] > 1:
                raise LaunchError(_DESTROYED)
            return None
        if started.joined_by in ("torch", "neither"):
            cure = _CURES.get(started.launcher, _TORCH_CURE if started.joined_by == "torch" else _OTHER_CURE)
            raise LaunchError(
                f"This process was started by {started}, and cannot join the others. {cure} {TO_RUN_ALONE}"
            )
        return self.mpi_world(started)

    def _place_with_no_launcher(self) -> tuple[int, int]:
        if self._torch_place is None and frameworks.torch_world_was_destroyed():
            raise LaunchError(_DESTROYED)  # Its size is lost with it.
        return self._torch_place or (0, 1)

    def place(self, comm: object) -> tuple[int | None, int | None]:
        """Give this rank and the number of ranks, as far as they are known without starting anything."""
        if comm is None and launchers.asked_to_run_alone():
            return 0, 1
        started, group, mpi = launchers.detect(), self._torch_world(), running_mpi()
        if comm is None and group is not None and _prefers_torch(started, group):
            comm = group
        if is_torch(comm):
            return comm.rank(), comm.size()
        if comm is None and mpi and mpi.COMM_WORLD.size > 1:
            comm = mpi.COMM_WORLD
        if comm is not None:
            if not is_mpi(comm) or not comm or not mpi:
                raise InputError(
                    f"comm is {comm!r}. It must be a live mpi4py communicator or torch process group."
                )
            if comm != mpi.COMM_WORLD or comm.size > 1:
                return comm.rank, comm.size
        if started is None or started.size == 1:
            return self._place_with_no_launcher()
        if started.rank is None and self._torch_place:
            return self._torch_place
        return started.rank, started.size
