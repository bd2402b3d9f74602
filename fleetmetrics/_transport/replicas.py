"""Which ranks hold the same rows, as `fleet.init(replicas=...)` has said."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from .._base.errors import InputError, MismatchError, name_ranks
from .._launch.frameworks import group_of, is_mpi, is_torch, running_mpi, torch_world
from . import wire
from .agreement import plain_call
from .link import Link

if TYPE_CHECKING:
    from mpi4py import MPI
    from torch.distributed import ProcessGroup

_CALL = "fleet.init(replicas=group)"


class _Claim(TypedDict):
    torch: int
    mpi: int
    numbering: str
    members: list[int]


def _members(group: MPI.Comm | ProcessGroup) -> list[int]:
    """Give a group's ranks, by their numbers in the whole job."""
    if is_torch(group):
        return list(sys.modules["torch.distributed"].get_process_group_ranks(group))
    own, world = group.Get_group(), sys.modules["mpi4py.MPI"].COMM_WORLD.Get_group()
    ranks = own.Translate_ranks(None, world)
    own.Free()
    world.Free()
    return list(ranks)


def _claim(given: object, link: Link) -> _Claim:
    """Give this rank's number and its replicas'. MPI and torch may number one process differently."""
    group, mpi, world = group_of(given, "replicas"), running_mpi(), torch_world()
    if not (is_torch(group) or (is_mpi(group) and group)):
        raise InputError(
            f"replicas is {given!r}. It must be the ranks that hold the same rows as this one, as a DeviceMesh, a "
            "process group or an mpi4py communicator. Or it is False, if equal rows all count."
        )
    return {
        "torch": link.rank if world is None else world.rank(),
        "mpi": mpi.COMM_WORLD.rank if mpi else link.rank,
        "numbering": "torch" if is_torch(group) else "mpi",
        "members": sorted(_members(group)),
    }


def _firsts(groups: Sequence[object]) -> tuple[int, ...]:
    first: dict[object, int] = {}
    return tuple(first.setdefault(group, rank) for rank, group in enumerate(groups))


class Replicas:
    def __init__(self, given: object, link: Link) -> None:
        """Every rank of the default link makes this call."""
        with link:
            try:
                own = _claim(given, link)
            except InputError as error:
                link.refuse(_CALL, error)
                raise
            link.meet(plain_call(_CALL))
            claims = [wire.to_json(each) for each in link.all_gather(wire.from_json(own))]
        #: For each of the default ranks, the first of those that hold its rows.
        self.firsts = _firsts([tuple(each["members"]) for each in claims])
        self._first_of = {
            numbering: {each[numbering]: first for each, first in zip(claims, self.firsts, strict=True)}
            for numbering in ("torch", "mpi")
        }
        for rank, claim in enumerate(claims):
            first_of = self._first_of[claim["numbering"]]
            if any(first_of.get(each, self.firsts[rank]) != self.firsts[rank] for each in claim["members"]):
                raise MismatchError(
                    f"The replicas of rank {rank} are {name_ranks(claim['members'])}, and not all of those say the "
                    'same. Each rank passes its own group, such as mesh["tp"].'
                )
        #: This rank and its replicas, as torch numbers them.
        of_link = (rank for rank, first in self._first_of["torch"].items() if first == self.firsts[link.rank])
        self.torch_ranks = frozenset(own["members"] if own["numbering"] == "torch" else of_link)
        self._world = None if torch_world() is None else weakref.ref(torch_world())

    def is_stale(self) -> bool:
        """Whether the job has made a new torch world, whose mesh may be another."""
        return self._world is not None and torch_world() not in (None, self._world())

    def firsts_among(self, group: object) -> tuple[int, ...]:
        """Give `firsts` for the ranks of any group, by their numbers in it."""
        first_of = self._first_of["torch" if is_torch(group) else "mpi"]
        return _firsts([first_of.get(rank, ~rank) for rank in _members(group)])
