"""The peers that a framework has joined in this process. It imports none of them."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from .._base.errors import InputError
from .variables import Launch

if TYPE_CHECKING:
    from mpi4py import MPI
    from torch.distributed import DeviceMesh, ProcessGroup

    Ranks: TypeAlias = MPI.Comm | ProcessGroup | DeviceMesh

JAX = "jax.distributed"


def running_mpi() -> ModuleType | None:
    """Give mpi4py's MPI module if MPI is running, and otherwise None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def is_mpi(comm: object) -> TypeGuard[MPI.Comm]:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and isinstance(comm, mpi.Comm)


def is_torch(comm: object) -> TypeGuard[ProcessGroup]:
    dist = sys.modules.get("torch.distributed")
    return dist is not None and dist.is_available() and isinstance(comm, dist.ProcessGroup)


def group_of(comm: object, argument: str = "comm") -> object:
    """Give the process group of a DeviceMesh, and anything else as it is."""
    meshes = sys.modules.get("torch.distributed.device_mesh")
    if meshes is None or not isinstance(comm, meshes.DeviceMesh):
        return comm
    if comm.ndim != 1:
        rows, example = ("different", "dp") if argument == "comm" else ("the same", "tp")
        raise InputError(
            f"{argument} is a DeviceMesh of {comm.ndim} dimensions. Pass the one whose ranks hold {rows} rows, "
            f'such as mesh["{example}"].'
        )
    if comm.get_coordinate() is None:
        raise InputError(
            f"{argument} is a DeviceMesh that this rank is not in. Only a mesh's members can use it."
        )
    return comm.get_group()


def torch_world() -> ProcessGroup | None:
    dist = sys.modules.get("torch.distributed")
    return dist.group.WORLD if dist and dist.is_available() and dist.is_initialized() else None


def torch_world_was_destroyed() -> bool:
    # The name of the backend is all that torch keeps of a destroyed world.
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    return getattr(c10d, "_backend", None) not in (None, "undefined") and torch_world() is None


def jax_launch() -> Launch | None:
    # jax.process_count() would start the backends, which takes the devices and may wait for the peers.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    size = getattr(state, "num_processes", None) or 1
    return Launch(JAX, "neither", state.process_id, size) if state is not None and size > 1 else None


def is_multiprocessing_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None
