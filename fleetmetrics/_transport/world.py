"""The one object that owns this process's hooks and links. Its methods are this module's functions."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any

from .._errors import FleetMetricsError, InputError, LaunchError
from .._launch import frameworks, launchers
from .._launch.exits import ExitHooks
from .._launch.frameworks import is_mpi, is_torch
from .._launch.membership import Membership
from .._signals import reentrant_lock
from .link import Link
from .single import ALONE

if TYPE_CHECKING:
    from .mpi_links import MpiLinks
    from .peers import Peers


class World:
    def __init__(self) -> None:
        self.hooks = ExitHooks()
        self._membership = Membership(self.hooks)
        self._mpi_links: MpiLinks | None = None
        self._torch_links: weakref.WeakKeyDictionary[Any, Peers] = weakref.WeakKeyDictionary()
        self._paddle_links: weakref.WeakKeyDictionary[Any, Link] = weakref.WeakKeyDictionary()
        #: Held to look a link up or add it, and never while waiting for other ranks.
        self._lock = reentrant_lock()
        #: The default communicator, once `fleet.init` or a first call has settled on one that cannot change.
        self._settled: Any = None
        #: The link over it, if that is MPI's. Finding it again would cost more than a small all-reduce.
        self._default: Link | None = None
        self._passes_comms = False
        #: The threads that are looking a link up, or making it.
        self._joining: set[int] = set()

    def install(self) -> None:
        """Run at import, since a rank may crash, or start its data loaders, before its first fleet call."""
        self.hooks.install()
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self._default, self._lock = None, reentrant_lock()
        self._membership.after_fork()

    def refuse_helper_process(self) -> None:
        self._membership.refuse_helper_process()

    def link(self, comm: Any = None, wait: bool = True) -> Link:
        """Give the link over `comm`, or over the default ranks.

        The first use of a communicator is collective. Without `wait`, it is only started, and the caller must put
        the link's `connect` in its backlog.
        """
        default = self._default
        if comm is None and default is not None and default.failure is None and default.is_connected:
            return default
        thread = threading.get_ident()
        if thread in self._joining:  # Modules may be half imported, and MPI half started.
            raise FleetMetricsError(
                "A collective call was made while another was joining the ranks in the same thread, as by a "
                "signal handler. Let the handler set a flag, and make the call once that one has returned."
            )
        try:
            self._joining.add(thread)
            return self._find_link(comm, wait)
        finally:
            self._joining.discard(thread)

    def _find_link(self, comm: Any, wait: bool) -> Link:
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
        return found

    def _link_over(self, comm: Any, wait: bool) -> Link:
        if comm is None:
            return ALONE
        if is_torch(comm):
            found = self._torch_link(comm)
        elif is_mpi(comm):
            found = self._mpi_link(comm)
        else:
            raise InputError(
                f"comm is {comm!r}. It must be an mpi4py communicator, or a torch group of this rank."
            )
        if found is None:
            return ALONE
        if not found.is_connected:
            found.has_siblings = lambda: self._passes_comms
            (found.connect if wait else found.start_connecting)()
        return found

    def _torch_link(self, group: Any) -> Peers | None:
        from .torch import TorchLink

        if group.size() == 1:
            return None
        with self._lock:
            if group not in self._torch_links:
                self._torch_links[group] = TorchLink(group)
            return self._torch_links[group]

    def _mpi_link(self, comm: Any) -> Peers | None:
        from .mpi_links import MpiLinks

        if comm == sys.modules["mpi4py.MPI"].COMM_WORLD or not frameworks.running_mpi():
            self._membership.mpi_world(launchers.detect())
        with self._lock:
            self._mpi_links = self._mpi_links or MpiLinks(self.hooks)
            return self._mpi_links.link_for(comm)

    def paddle_link(self, util: Any) -> Link:
        """Give the link over Paddle's own util, or the default one if that util reaches no other rank."""
        from . import paddle

        if launchers.is_forked():
            self.refuse_helper_process()
        if util not in self._paddle_links:
            found = paddle.link_over(util)
            if found is None:
                return self.link()
            self._paddle_links[util] = found
        return self._paddle_links[util]

    def awaits_trainer(self) -> bool:
        return self._settled is None and self._membership.awaits_trainer()

    def require_same_comm(self, comm: Any) -> None:
        if comm is not None and self._settled is not None and comm != self._settled:
            raise InputError(
                "fleet already runs on another communicator. Call fleet.init(comm) before any other fleet call, "
                "or pass comm= (or util=) to the calls that should use this one."
            )

    def init(self, comm: Any) -> None:
        if comm is None and self.awaits_trainer():
            return
        if comm is None and frameworks.torch_world_was_destroyed() and launchers.detect() is None:
            return  # There is nobody to join until the job makes its next group.
        found = self.link(comm)
        if comm is not None:
            self._settled, self._default = comm, found if is_mpi(comm) else None

    def _known_place(self, comm: Any) -> tuple[int | None, int | None]:
        comm = self._settled if comm is None else comm
        if comm is self._settled and self._default is not None:
            return self._default.rank, self._default.size
        return self._membership.place(comm)

    def is_first(self) -> bool:
        return self._known_place(None)[0] == 0

    def index(self) -> int:
        rank = self._known_place(None)[0]
        return self.place()[0] if rank is None else rank

    def place(self, comm: Any = None) -> tuple[int, int]:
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


WORLD = World()
link, paddle_link, init, require_same_comm = (
    WORLD.link,
    WORLD.paddle_link,
    WORLD.init,
    WORLD.require_same_comm,
)
place, index, is_first = WORLD.place, WORLD.index, WORLD.is_first
awaits_trainer, refuse_helper_process = WORLD.awaits_trainer, WORLD.refuse_helper_process
