"""The flags that say where figures go, and the step that sends them there."""

from __future__ import annotations

import os
import shutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from .._engine.definition import table_of
from .._engine.holder import holding
from .._errors import InputError, StatFileError
from .._figures.selection import Selection, selection_of
from .._jobs import aggregate, compute
from .._jobs.aggregate import Aggregate
from .._report import text
from .._report.summary import summarise
from .._statfile.archive import write_atomically
from .._transport.link import Link
from .messages import require_extra


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def wanted(args: Namespace) -> Selection:
    return selection_of(args.only, args.min_count)


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=["table", "json", "csv"], default="table", help="how to print (default: table)")
    add(
        "--only", action="append", metavar="GLOB", help="give just these figures, such as '*/auc'; repeatable"
    )
    add("--min-count", type=_count, default=0, metavar="N", help="leave out slices with fewer rows")
    add("--output", type=Path, metavar="MERGED.npz", help="also write a stat file that aggregates again")
    add("--overwrite", action="store_true", help="let --output replace a file")
    add("--html", type=Path, metavar="REPORT.html", help="also write a page with curves (needs [report])")


def check(args: Namespace, inputs: list[Path]) -> None:
    """Before the work, which may be long."""
    if args.html:
        require_extra("report", "matplotlib", "--html")
    for flag, path in (("--output", args.output), ("--html", args.html)):
        if path and os.path.realpath(path) in map(os.path.realpath, inputs):
            raise InputError(f"{flag} {path} is also an input. Choose another name.")
        if path and os.path.isdir(path):
            raise InputError(f"{flag} {path} is a directory. Give a file's name.")
    if args.html and (args.html == args.output or args.html.suffix == ".npz"):
        raise InputError(f"--html {args.html} names a stat file. Choose a name that ends in .html.")
    if args.output and os.path.lexists(args.output) and not args.overwrite:
        raise StatFileError(f"{args.output} exists already. Choose another name, or pass --overwrite.")


def finish(args: Namespace, link: Link, found: Aggregate, inputs: list[Path]) -> int:
    """Add up the ranks' shares, write and print what the flags ask for, and give the exit status."""
    taken = compute.reduced(
        link, "fleetmetrics", lambda: compute.take(found.state, "fleetmetrics", wanted(args))
    )
    table = table_of(taken.definition, taken.store, taken.wanted)
    allow_partial = getattr(args, "allow_partial", False)
    figures = aggregate.with_missing_ranks(table.flat(), found.missing_ranks, allow_partial)
    whole = compute.merged(found.state, link) if args.output else None
    # Curves need the histograms, which --only may have left out.
    charted = (
        compute.reduced(link, "fleetmetrics", lambda: compute.take(found.state, "fleetmetrics"))
        if args.html and args.only
        else taken
    )
    if link.rank:
        return 0
    per_rank = getattr(args, "per_rank", False)
    summary = summarise(table, figures, found.by_rank)
    if whole is not None:
        aggregate.write_merged(args.output, whole, found.headers, found.missing_ranks, args.overwrite)
    if args.html:
        from .._report.page import as_page

        page = as_page(summary, holding(found.state, charted.store), list(map(str, inputs))).encode()
        write_atomically(args.html, lambda stream: stream.write(page), overwrite=True)
    if args.format == "table":
        sys.stdout.write(text.as_table(summary, per_rank, shutil.get_terminal_size((120, 24)).columns))
    else:
        render = text.as_json if args.format == "json" else text.as_csv
        sys.stdout.write(render(summary.with_ranks() if per_rank else figures))
    return 0
