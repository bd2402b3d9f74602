"""The peers that a framework has joined in this process. It imports none of them."""

from __future__ import annotations

import sys
from typing import Any

from .variables import Launch

JAX = "jax.distributed"


def running_mpi() -> Any:
    """Give mpi4py's MPI module if MPI is running, and otherwise None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def is_mpi(comm: Any) -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and isinstance(comm, mpi.Comm)


def is_torch(comm: Any) -> bool:
    dist = sys.modules.get("torch.distributed")
    return dist is not None and dist.is_available() and isinstance(comm, dist.ProcessGroup)


def torch_world() -> Any:
    dist = sys.modules.get("torch.distributed")
    return dist.group.WORLD if dist and dist.is_available() and dist.is_initialized() else None


def torch_world_was_destroyed() -> bool:
    # The name of the backend is all that torch keeps of a destroyed world.
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    return getattr(c10d, "_backend", None) not in (None, "undefined") and torch_world() is None


def jax_launch() -> Launch | None:
    # jax.process_count() would start the backends, which takes the devices and may wait for the peers.
    state: Any = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    size = getattr(state, "num_processes", None) or 1
    return Launch(JAX, "neither", state.process_id, size) if size > 1 else None


def is_multiprocessing_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None
