"""The flags that say where figures go, and the step that sends them there."""

from __future__ import annotations

import os
import shutil
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .._engine.definition import table_of
from .._engine.holder import holding
from .._errors import InputError, StatFileError, listed
from .._figures.selection import Selection, selection_of
from .._figures.table import Table
from .._jobs import aggregate, compute
from .._jobs.aggregate import Aggregate
from .._report import text
from .._report.summary import summarise
from .._statfile.archive import write_atomically
from .._transport.link import Link
from .._types import Figures
from . import requirements
from .messages import require_extra, say

if TYPE_CHECKING:
    from .._report.rendering import Heading


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def wanted(args: Namespace) -> Selection:
    return selection_of(args.only, args.min_count)


def add_flags(parser: ArgumentParser, can_write_stat_file: bool = True) -> None:
    add = parser.add_argument
    add("--format", choices=["table", "json", "csv"], default="table", help="how to print (default: table)")
    add(
        "--only", action="append", metavar="GLOB", help="give just these figures, such as '*/auc'; repeatable"
    )
    add("--min-count", type=_count, default=0, metavar="N", help="leave out slices with fewer rows")
    add(
        "--require",
        action="append",
        default=[],
        type=requirements.parse,
        metavar="CONDITION",
        help="exit with status 3 unless it holds: a glob, one of < <= > >=, and a number; repeatable",
    )
    if can_write_stat_file:
        add("--output", type=Path, metavar="MERGED.npz", help="also write a stat file that aggregates again")
        add("--overwrite", action="store_true", help="let --output replace a file")
    else:
        parser.set_defaults(output=None)
    add("--html", type=Path, metavar="REPORT.html", help="also write a page with curves (needs [report])")
    add("--title", metavar="TEXT", help="the page's title")


def require_page_extra() -> None:
    for package in ("matplotlib", "jinja2"):
        require_extra("report", package, "--html")


def check(args: Namespace, inputs: list[Path]) -> None:
    """Before the work, which may be long."""
    if args.html:
        require_page_extra()
    for flag, path in (("--output", args.output), ("--html", args.html)):
        if path and os.path.realpath(path) in map(os.path.realpath, inputs):
            raise InputError(f"{flag} {path} is also an input. Choose another name.")
        if path and os.path.isdir(path):
            raise InputError(f"{flag} {path} is a directory. Give a file's name.")
    if args.html and (args.html == args.output or args.html.suffix == ".npz"):
        raise InputError(f"--html {args.html} names a stat file. Choose a name that ends in .html.")
    if args.output and os.path.lexists(args.output) and not args.overwrite:
        raise StatFileError(f"{args.output} exists already. Choose another name, or pass --overwrite.")


def heading(title: str, facts: list[tuple[str, str]], columns: Iterable[str], failures: list[str]) -> Heading:
    from .._report.rendering import Heading

    read = [("Columns", each) for each in columns if each]
    return Heading(title, [("Date", time.strftime("%Y-%m-%d %H:%M %Z")), *facts, *read], failures)


def write_page(args: Namespace, page: str) -> None:
    write_atomically(args.html, lambda stream: stream.write(page.encode()), overwrite=True)


def write(printed: str) -> None:
    with suppress(BrokenPipeError):  # As with `| head`, which must not hide a failed requirement.
        sys.stdout.write(printed)


def write_figures(args: Namespace, figures: Figures) -> None:
    write(text.as_json(figures) if args.format == "json" else text.as_csv(figures))


def status(failures: list[str]) -> int:
    with suppress(
        BrokenPipeError
    ):  # So that the failures come last on a terminal, and in a log of both streams.
        sys.stdout.flush()
    for failure in failures:
        say("requirement failed", failure)
    return requirements.FAILED if failures else 0


def finish(args: Namespace, link: Link, found: Aggregate, inputs: list[Path], columns: str = "") -> int:
    """Add up the ranks' shares, write and print what the flags ask for, and give the exit status."""

    def reduced(selection: Selection) -> compute.Taken:
        return compute.reduced(
            link, "fleetmetrics", lambda: compute.take(found.state, "fleetmetrics", selection)
        )

    def figures_of(table: Table) -> Figures:
        allow_partial = getattr(args, "allow_partial", False)
        return aggregate.with_missing_ranks(table.flat(), found.missing_ranks, allow_partial)

    taken = reduced(wanted(args))
    table = table_of(taken.definition, taken.store, taken.wanted)
    figures = figures_of(table)
    whole = compute.merged(found.state, link) if args.output else None
    # Curves and requirements may need what --only leaves out.
    full = reduced(selection_of(None, args.min_count)) if args.only and (args.html or args.require) else taken
    if link.rank:
        return 0
    needs_more = args.require and full is not taken
    checked = figures_of(table_of(full.definition, full.store, full.wanted)) if needs_more else figures
    failures = requirements.failures(args.require, checked)
    per_rank = getattr(args, "per_rank", False)
    summary = summarise(table, figures, found.by_rank)
    if whole is not None:
        aggregate.write_merged(args.output, whole, found.headers, found.missing_ranks, args.overwrite)
    if args.html:
        from .._report.page import as_page

        top = heading(args.title or "fleetmetrics report", [("From", listed(inputs, 6))], [columns], failures)
        write_page(args, as_page(summary, holding(found.state, full.store), top))
    if args.format == "table":
        write(text.as_table(summary, per_rank, shutil.get_terminal_size((120, 24)).columns))
    else:
        write_figures(args, summary.with_ranks() if per_rank else figures)
    return status(failures)
