"""Runs a command, and turns its outcome into an exit status.

A command is a module of this package with a line in COMMANDS, and only the one that is asked for is imported. It has
`EXAMPLES`, `add_flags(parser)` and `run(args)`, which gives the exit status. `args.parser.error` refuses bad usage.
"""

from __future__ import annotations

import argparse
import gc
import io
import os
import shlex
import sys
import warnings
from importlib import import_module
from typing import Any

from .. import FleetMetricsError
from .._base.version import VERSION
from .messages import say

#: Each command's module and summary.
COMMANDS = {
    "aggregate": ("aggregate", "Add up stat files, and print their global figures."),
    "eval": ("evaluate", "Compute figures from files of predictions (needs [eval])."),
    "compare": ("compare", "Say whether a candidate is better than a baseline, from dumps or predictions."),
    "explain": ("explain", "Find the segments where a model is bad, or that moved a figure."),
    "history": ("history", "Print the figures by step of a run, or of a folder of dumps."),
    "serve": ("serve", "Watch runs on a live page, and give Prometheus their figures (needs [serve])."),
    "doctor": ("doctor", "Check MPI, the launcher and the kernel, and say what to change."),
}
#: An abbreviation that works today would break when a flag is added.
_STYLE: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="fleetmetrics",
        description="Global metrics from a job's stat files, or from files of predictions.",
        epilog="examples:\n  fleetmetrics aggregate stats/pass-1\n  fleetmetrics eval predictions.csv\n\n"
        "Exit status: 0, 1 for bad data, 2 for bad usage, 3 for a failed --require.",
        **_STYLE,
    )
    parser.add_argument("--version", action="version", version=f"fleetmetrics {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    asked = next((word for word in argv if word in COMMANDS), None)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, **_STYLE)
        if name == asked:
            module = import_module(f".{module_name}", __package__)
            command.epilog = module.EXAMPLES
            command.set_defaults(
                run=module.run, parser=command, command_line=shlex.join(["fleetmetrics", *argv])
            )
            module.add_flags(command)
    return parser.parse_args(argv)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    say("warning", message)


def main(argv: list[str] | None = None) -> int:
    if (
        argv is None
    ):  # The process is ours. Looking for cycles among its modules costs a tenth of a short run.
        gc.freeze()
        gc.set_threshold(100_000)
    args = _parse(sys.argv[1:] if argv is None else argv)
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        status = args.run(args)
        sys.stdout.flush()
    except FleetMetricsError as error:
        say("error", error)
        return 1
    except MemoryError:
        say(
            "error",
            "Memory ran out. Ask for fewer slices or figures, or share the work among hosts with mpirun.",
        )
        return 1
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return status
