"""Compares how a trainer's loader deals out its rows with the replicas that the job has named."""

from __future__ import annotations

from .._base.errors import InputError
from .._transport import world


def shares_of(loader: object) -> int:
    """Give the number of different shares that PyTorch's sampler or Accelerate's loader makes of the rows."""
    batches, sampler = getattr(loader, "batch_sampler", None), getattr(loader, "sampler", None)
    # Accelerate's dispatcher gives a share to each process, or under tensor parallelism the same to all.
    dispatcher = None if getattr(loader, "submesh_tp", None) else getattr(loader, "state", None)
    dealers = (
        sampler,
        batches,
        getattr(batches, "sampler", None),
        getattr(loader, "dataset", None),
        dispatcher,
    )
    counts = (getattr(dealer, name, None) for dealer in dealers for name in ("num_replicas", "num_processes"))
    return next((count for count in counts if isinstance(count, int)), 1)


def refuse_lost_shares(loader: object) -> None:
    if world.firsts() and (shares := shares_of(loader)) > (counted := world.place_in_data()[1]):
        raise InputError(
            f"The loader deals its rows into {shares} shares, and by fleet.init(replicas=...) the ranks hold only "
            f"{counted}, so rows would be lost. Name as replicas only the ranks that get the same batches."
        )
