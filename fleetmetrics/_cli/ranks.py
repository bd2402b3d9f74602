"""Runs a command that shares its work out among the ranks of an MPI launcher."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Callable

from .. import FleetMetricsError, LaunchError, RankError
from .._launch import launchers
from .._launch.patience import PATIENCE
from .._transport import world
from .._transport.link import Link
from .._transport.single import ALONE


def _link() -> Link:
    """A command that one rank of a job runs is on its own."""
    started = launchers.detect()
    if started is None or started.joined_by not in ("mpi", "either") or launchers.parent_rank():
        return ALONE
    link = world.link()
    # A rank with a small file may wait as long as it takes.
    PATIENCE.timeout = PATIENCE.warn_after = math.inf
    return link


def on_every_rank(work: Callable[[Namespace, Link], int], args: Namespace) -> int:
    """Give the exit status of `work`, whose errors all ranks must raise alike (see `together`)."""
    link = _link()
    try:
        return work(args, link)
    except FleetMetricsError as error:
        if link.rank == 0 or isinstance(error, (LaunchError, RankError)):
            raise
        return 0  # Rank 0 gives the status. A launcher could otherwise end it before it has printed.
