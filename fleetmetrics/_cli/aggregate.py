"""`fleetmetrics aggregate`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._jobs.aggregate import add_up
from .._jobs.together import together
from .._transport.link import Link
from . import outputs
from .progress import progress_bar
from .ranks import on_every_rank

EXAMPLES = """examples:
  fleetmetrics aggregate stats/pass-1
  fleetmetrics aggregate stats/pass-1 --per-rank --html report.html
  fleetmetrics aggregate monday/ tuesday/ --format json --output both.npz
  mpirun -n 8 fleetmetrics aggregate stats/pass-*"""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a dump's directory, or a file")
    add("--allow-partial", action="store_true", help="accept missing ranks, and count them")
    add("--per-rank", action="store_true", help="add each rank's own figures")
    outputs.add_flags(parser)


def run(args: Namespace) -> int:
    return on_every_rank(_aggregate, args)


def _aggregate(args: Namespace, link: Link) -> int:
    together(link, lambda: outputs.check(args, args.paths))
    with progress_bar("aggregating", link.rank == 0) as progress:
        found = add_up(
            args.paths,
            args.allow_partial,
            link,
            args.per_rank or bool(args.html),
            progress,
            outputs.wanted(args),
        )
    return outputs.finish(args, link, found, args.paths)
