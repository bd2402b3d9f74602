"""The one object that owns this process's hooks and links. Its methods are this module's functions."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING

from .._base.errors import FleetMetricsError, InputError, LaunchError
from .._base.signals import reentrant_lock
from .._launch import frameworks, launchers, loaders
from .._launch.exits import ExitHooks
from .._launch.frameworks import group_of, is_mpi, is_torch
from .._launch.membership import Membership
from .interruptions import Interruptions
from .link import Link
from .single import ALONE

if TYPE_CHECKING:
    from mpi4py import MPI
    from torch.distributed import ProcessGroup

    from .mpi_links import MpiLinks
    from .paddle import PaddleUtil
    from .peers import Peers
    from .replicas import Replicas


class World:
    def __init__(self) -> None:
        self.hooks = ExitHooks()
        self._membership = Membership(self.hooks)
        self._mpi_links: MpiLinks | None = None
        self._torch_links: weakref.WeakKeyDictionary[object, Peers] = weakref.WeakKeyDictionary()
        self._paddle_links: weakref.WeakKeyDictionary[object, Peers] = weakref.WeakKeyDictionary()
        #: Held to look a link up or add it, and never while waiting for other ranks.
        self._lock = reentrant_lock()
        #: The default communicator, once `fleet.init` or a first call has settled on one that cannot change.
        self._settled: object = None
        #: The link over it, if that is MPI's. Finding it again would cost more than a small all-reduce.
        self._default: Link | None = None
        #: The torch world that calls have used as the default. It counts as settled until it is destroyed.
        self._used_worlds: weakref.WeakSet[object] = weakref.WeakSet()
        self._passes_comms = False
        self.interruptions = Interruptions(lambda: self._settled)
        #: The threads that are looking a link up, or making it.
        self._joining: set[int] = set()
        self._replicas: Replicas | None = None
        #: Whether the job has said that no rank is a replica.
        self.counts_equal_rows = False

    def install(self) -> None:
        """Run at import, since a rank may crash, or start its data loaders, before its first fleet call."""
        self.hooks.install()
        os.register_at_fork(after_in_child=self._after_fork)
        os.register_at_fork(after_in_child=loaders.after_fork)

    def _after_fork(self) -> None:
        self._default, self._lock = None, reentrant_lock()
        self._membership.after_fork()

    def refuse_helper_process(self) -> None:
        self._membership.refuse_helper_process()

    def link(self, comm: object = None, wait: bool = True) -> Link:
        """Give the link over `comm`, or over the default ranks.

        The first use of a communicator is collective. Without `wait`, it is only started, and the caller must put
        the link's `connect` in its backlog.
        """
        default = self._default
        is_usual = comm is None and not self.interruptions.noted
        if is_usual and default is not None and default.failure is None and default.is_connected:
            return default
        thread = threading.get_ident()
        if thread in self._joining:  # Modules may be half imported, and MPI half started.
            raise FleetMetricsError(
                "A collective call was made while another was joining the ranks in the same thread, as by a "
                "signal handler. Let the handler set a flag, and make the call once that one has returned."
            )
        try:
            self._joining.add(thread)
            return self._find_link(group_of(comm), wait)
        finally:
            self._joining.discard(thread)

    def _find_link(self, comm: object, wait: bool) -> Link:
        if comm is not None or self._settled is not None:
            self._passes_comms = self._passes_comms or (comm is not None and comm != self._settled)
            if launchers.is_forked() or launchers.OWNER_VARIABLE not in os.environ:
                if launchers.asked_to_run_alone() and comm is None:
                    return ALONE
                self.refuse_helper_process()
                launchers.claim()
            return self._link_over(self._settled if comm is None else comm, wait)
        comm = self._membership.default_comm()
        found = self._link_over(comm, wait)
        if is_mpi(comm):  # Otherwise the job may yet start, or restart, torch.distributed.
            self._settled, self._default = comm, found
        elif comm is not None:
            self._used_worlds.add(comm)
        return found

    def _link_over(self, comm: object, wait: bool) -> Link:
        if comm is None:
            return ALONE
        if is_torch(comm):
            found = self._torch_link(comm)
        elif is_mpi(comm):
            found = self._mpi_link(comm)
        else:
            raise InputError(
                f"comm is {comm!r}. It must be an mpi4py communicator, or a torch group or DeviceMesh of this rank."
            )
        if found is None:
            return ALONE
        self.interruptions.end_if_noted(comm, found)
        if self._replicas is not None or found.firsts:
            _note_replicas(found, self.firsts(comm))
        if not found.is_connected:
            found.has_siblings = lambda: self._passes_comms
            (found.connect if wait else found.start_connecting)()
        return found

    def _torch_link(self, group: ProcessGroup) -> Peers | None:
        from .torch import TorchLink

        if group.size() == 1:
            return None
        with self._lock:
            if group not in self._torch_links:
                self._torch_links[group] = TorchLink(group, self.hooks)
            return self._torch_links[group]

    def _mpi_link(self, comm: MPI.Comm) -> Peers | None:
        from .mpi_links import MpiLinks

        if comm == sys.modules["mpi4py.MPI"].COMM_WORLD or not frameworks.running_mpi():
            self._membership.mpi_world(launchers.detect())
        with self._lock:
            self._mpi_links = self._mpi_links or MpiLinks(self.hooks)
            return self._mpi_links.link_for(comm)

    def paddle_link(self, util: PaddleUtil) -> Link:
        """Give the link over Paddle's own util, or the default one if that util reaches no other rank."""
        from . import paddle

        if launchers.is_forked():
            self.refuse_helper_process()
        if util not in self._paddle_links:
            found = paddle.link_over(util)
            if found is None:
                return self.link()
            self._paddle_links[util] = found
        known = self._paddle_links[util]
        self.interruptions.end_if_noted(util, known)
        _note_replicas(known, self.firsts() if len(self.firsts()) == known.size else ())
        return known

    def awaits_trainer(self) -> bool:
        return self._settled is None and self._membership.awaits_trainer()

    def require_same_comm(self, comm: object) -> None:
        current, torch_world = self._settled, frameworks.torch_world()
        if current is None and torch_world in self._used_worlds:
            current = torch_world
        if comm is not None and current is not None and group_of(comm) != current:
            raise InputError(
                "fleet already runs on another communicator. Call fleet.init(comm) before any other fleet call, "
                "or pass comm= (or util=) to the calls that should use this one."
            )

    def init(self, comm: object) -> None:
        if comm is None and self.awaits_trainer():
            return
        if comm is None and frameworks.torch_world_was_destroyed() and launchers.detect() is None:
            return  # There is nobody to join until the job makes its next group.
        found = self.link(comm := group_of(comm))
        if comm is not None:
            self._settled, self._default = comm, found if is_mpi(comm) else None

    def name_replicas(self, given: object) -> None:
        """It is collective, unless `given` is False."""
        from .replicas import Replicas

        self._replicas = None if given is False else Replicas(given, self.link())
        self.counts_equal_rows = given is False
        if self._default is not None:
            _note_replicas(self._default, self.firsts())

    def replicas(self) -> Replicas | None:
        if self._replicas is not None and self._replicas.is_stale():
            self._replicas = None
        return self._replicas

    def firsts(self, comm: object = None) -> tuple[int, ...]:
        """Give, for each rank, the first of those that hold the same rows. It is empty if no rank has a replica."""
        if (replicas := self.replicas()) is None:
            return ()
        firsts = replicas.firsts if comm is None else replicas.firsts_among(group_of(comm))
        return firsts if len(set(firsts)) < len(firsts) else ()

    def place_in_data(self, comm: object = None) -> tuple[int, int]:
        """As `place`, where a rank and its replicas count as one."""
        rank, size = self.place(comm)
        if not (firsts := self.firsts(comm)):
            return rank, size
        return sorted(set(firsts)).index(firsts[rank]), len(set(firsts))

    def _known_place(self, comm: object) -> tuple[int | None, int | None]:
        comm = self._settled if comm is None else group_of(comm)
        if comm is self._settled and self._default is not None:
            return self._default.rank, self._default.size
        return self._membership.place(comm)

    def is_first(self) -> bool:
        return self._known_place(None)[0] == 0

    def index(self) -> int:
        rank = self._known_place(None)[0]
        return self.place()[0] if rank is None else rank

    def place(self, comm: object = None) -> tuple[int, int]:
        """Give this rank and the number of ranks. It starts nothing, and waits for nobody."""
        rank, size = self._known_place(comm)
        if rank is None:
            raise LaunchError(
                "Lightning numbers this node's ranks only once its trainer has started. Ask then."
            )
        if size is None:
            raise LaunchError(
                f"This process was started by {launchers.detect()}, which does not say how many ranks there are. "
                "Call fleet.init() first."
            )
        return rank, size


def _note_replicas(link: Link, firsts: tuple[int, ...]) -> None:
    link.firsts, link.is_spare = firsts, bool(firsts) and firsts[link.rank] != link.rank


WORLD = World()
link, paddle_link, init, require_same_comm = (
    WORLD.link,
    WORLD.paddle_link,
    WORLD.init,
    WORLD.require_same_comm,
)
place, index, is_first = WORLD.place, WORLD.index, WORLD.is_first
name_replicas, firsts, place_in_data = WORLD.name_replicas, WORLD.firsts, WORLD.place_in_data
collective = WORLD.interruptions.collective
awaits_trainer, refuse_helper_process = WORLD.awaits_trainer, WORLD.refuse_helper_process
