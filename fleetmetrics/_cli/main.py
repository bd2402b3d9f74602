"""Runs a command, and turns its outcome into an exit status."""

from __future__ import annotations

import io
import math
import os
import sys
import warnings
from typing import Any

from .._errors import FleetMetricsError, LaunchError, RankError
from .._launch import launchers
from .._launch.patience import PATIENCE
from .._report.text import printable
from .._transport import world
from .._transport.link import Link
from .._transport.single import ALONE
from .parser import parse


def _say(kind: str, message: object) -> None:
    lines = "\n".join(map(printable, str(message).split("\n")))
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""  # The progress bar may be on this line.
    print(f"{clear}fleetmetrics: {kind}: {lines}", file=sys.stderr, flush=True)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _link() -> Link:
    """Share the work out only under an MPI launcher. A command that one rank runs is on its own."""
    started = launchers.detect()
    if started is None or started.joined_by not in ("mpi", "either") or launchers.parent_rank():
        return ALONE
    link = world.link()
    PATIENCE.timeout = PATIENCE.warn_after = (
        math.inf
    )  # A rank with a small file may wait as long as it takes.
    return link


def main(argv: list[str] | None = None) -> int:
    args = parse(argv)
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    link: Link = ALONE
    try:
        if args.command == "doctor":
            from . import doctor

            return doctor.run()
        from . import commands

        link = _link()
        (commands.aggregate if args.command == "aggregate" else commands.evaluate)(args, link)
        sys.stdout.flush()
    except FleetMetricsError as error:
        if link.rank == 0 or isinstance(error, (LaunchError, RankError)):
            _say("error", error)
        elif link.size > 1:
            return 0  # Rank 0 gives the status. A launcher could otherwise end it before it has printed.
        return 1
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
