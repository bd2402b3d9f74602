"""The flags that say where figures go, and the step that sends them there."""

from __future__ import annotations

import os
import shutil
import sys
import time
import zipfile
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .. import InputError, StatFileError
from .._base.errors import listed
from .._base.types import Figures
from .._core.metric_or_scope import MetricOrScope
from .._figures.expected_counts import refuse_other_counts
from .._figures.selection import EVERYTHING, Selection, selection_of
from .._figures.table import Table
from .._jobs import aggregate, compute
from .._jobs.aggregate import Aggregate
from .._report import text
from .._report.document import Heading
from .._report.overview import Overview, overview_of
from .._runs.format import SUFFIX as RUN_SUFFIX
from .._statfile.archive import write_atomically
from .._transport.link import Link
from . import requirements
from .messages import require_extra, say

if TYPE_CHECKING:
    from .measuring import Measured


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
        add("--expect-count", type=_count, metavar="N", help="fail unless each metric has counted N rows")
        add("--output", type=Path, metavar="MERGED.npz", help="also write a stat file that aggregates again")
        add("--overwrite", action="store_true", help="let --output replace a file")
    else:
        parser.set_defaults(output=None)
    add("--html", type=Path, metavar="REPORT.html", help="also write a report as one page (needs [report])")
    add("--title", metavar="TEXT", help="the page's title")


def _is_page(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(15).lower() == b"<!doctype html>"


def _is_stat_file(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "manifest.npy" in archive.namelist()
    return False


def _refuse_other_kind(flag: str, path: Path | None) -> None:
    """A forgotten name, as in `--html part-*.csv`, must not cost a file of data."""
    kind, is_of_kind = ("a page", _is_page) if flag == "--html" else ("a stat file", _is_stat_file)
    try:
        if path and path.is_file() and path.stat().st_size and not is_of_kind(path):
            raise InputError(
                f"{flag} would replace {path}, which is not {kind}. Give {flag} a name of its own."
            )
    except OSError as error:
        raise InputError(f"{flag} {path} exists, and cannot be read: {error.strerror}.") from error


def check(args: Namespace, inputs: list[Path]) -> None:
    """Before the work, which may be long."""
    if args.html:
        for package in ("matplotlib", "jinja2"):
            require_extra("report", package, "--html")
    for flag, path in (("--output", args.output), ("--html", args.html)):
        if path and os.path.realpath(path) in map(os.path.realpath, inputs):
            raise InputError(f"{flag} {path} is also an input. Choose another name.")
        if path and os.path.isdir(path):
            raise InputError(f"{flag} {path} is a directory. Give a file's name.")
        _refuse_other_kind(flag, path)
    if args.html and (args.html == args.output or args.html.suffix in (".npz", RUN_SUFFIX)):
        raise InputError(f"--html {args.html} names a data file. Choose a name that ends in .html.")
    if args.output and os.path.lexists(args.output) and not args.overwrite:
        raise StatFileError(f"{args.output} exists already. Choose another name, or pass --overwrite.")


def heading(title: str, facts: list[tuple[str, str]], columns: Iterable[str], failures: list[str]) -> Heading:
    read = [("Columns", each) for each in columns if each]
    return Heading(title, [("Date", time.strftime("%Y-%m-%d %H:%M %Z")), *facts, *read], failures)


def left_out(
    args: Namespace, share: MetricOrScope, kept: Container[tuple[str, str]], link: Link
) -> list[str]:
    """Say what --min-count and --only leave out. Every rank calls this, with the slices that are `kept`."""
    said = []
    if args.min_count:
        table = compute.reduced(share, "fleetmetrics", EVERYTHING, link).table()
        slices = {(each.metric, each.slice) for each in table if each.slice is not None}
        if count := sum(each not in kept for each in slices):
            said.append(
                f"--min-count leaves out {count:,} of {len(slices):,} slices, "
                f"which have under {args.min_count:,} rows. Their rows are in the overall figures."
            )
    if args.only:
        said.append(f"--only lists just the figures that match {listed(args.only)}, and changes no verdict.")
    return said


def write_page(args: Namespace, page: str) -> None:
    _refuse_other_kind("--html", args.html)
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


def finish(
    args: Namespace, link: Link, found: Aggregate, inputs: list[Path], measured: Measured | None = None
) -> int:
    """Add up the ranks' shares, write and print what the flags ask for, and give the exit status."""

    def reduced(selection: Selection) -> compute.Computation:
        return compute.reduced(found.state, "fleetmetrics", selection, link)

    def figures_of(table: Table) -> Figures:
        allow_partial = getattr(args, "allow_partial", False)
        return aggregate.with_missing_ranks(table.flat(), found.missing_ranks, allow_partial)

    def overview(computation: compute.Computation) -> Overview:
        table = computation.table()
        return overview_of(table, figures_of(table), found.by_rank)

    taken = reduced(wanted(args))
    shown = whole = overview(taken)
    merged = compute.merged(found.state, link) if args.output else None
    if args.only and (args.html or args.require or args.expect_count is not None):
        whole = overview(taken := reduced(selection_of(None, args.min_count)))
    if args.html:
        from .._report.model_page import as_page
        from .._report.tasks.choosing import gather

        model = gather(found.state, taken, next(iter(measured.residuals), None) if measured else None, link)
        kept = {(metric, key) for metric, keys in whole.slices.items() for key in keys}
        cautions = [*(measured.passed_over if measured else ()), *left_out(args, found.state, kept, link)]
    if link.rank:
        return 0
    if args.expect_count is not None:
        refuse_other_counts(whole.table, args.expect_count, "--expect-count")
    failures = requirements.failures(args.require, whole.for_gates()) if args.require else []
    per_rank = getattr(args, "per_rank", False)
    if merged is not None:
        aggregate.write_merged(args.output, merged, found.headers, found.missing_ranks, args.overwrite)
    if args.html:
        facts, columns = [("From", listed(inputs, 6))], [measured.description] if measured else []
        top = heading(args.title or "fleetmetrics report", facts, columns, failures)
        write_page(args, as_page(shown, whole, model, top, cautions))
    if args.format == "table":
        write(text.as_table(shown, per_rank, shutil.get_terminal_size((120, 24)).columns))
    else:
        write_figures(args, shown.with_ranks() if per_rank else shown.figures)
    return status(failures)
