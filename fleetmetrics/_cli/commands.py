"""`aggregate` and `eval`: each builds this rank's share of a state, and then both finish alike."""

from __future__ import annotations

import os
import shutil
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from .._errors import FleetMetricsError, InputError, StatFileError
from .._jobs import aggregate as _aggregate
from .._jobs import compute
from .._jobs.aggregate import Aggregate
from .._jobs.together import together
from .._report import text
from .._report.summary import summarise
from .._state.tree import Tree
from .._statfile.archive import write_atomically
from .._transport.link import Link
from .._types import Figures
from .progress import progress_bar


def _require_extra(extra: str, package: str, needed_by: str) -> None:
    if find_spec(package) is None:
        raise FleetMetricsError(
            f"{needed_by} needs the extra fleetmetrics[{extra}]. In the project's folder, run "
            f'`pip install ".[{extra}]"`, or anywhere `pip install {package}`.'
        )


def _check_outputs(args: Namespace, inputs: list[Path]) -> None:
    """Before the work, which may be long."""
    if args.html:
        _require_extra("report", "matplotlib", "--html")
    for flag, path in (("--output", args.output), ("--html", args.html)):
        if path and os.path.realpath(path) in map(os.path.realpath, inputs):
            raise InputError(f"{flag} {path} is also an input. Choose another name.")
        if path and os.path.isdir(path):
            raise InputError(f"{flag} {path} is a directory. Give a file's name.")
    if args.html and (args.html == args.output or args.html.suffix == ".npz"):
        raise InputError(f"--html {args.html} names a stat file. Choose a name that ends in .html.")
    if args.output and os.path.lexists(args.output) and not args.overwrite:
        raise StatFileError(f"{args.output} exists already. Choose another name, or pass --overwrite.")


def aggregate(args: Namespace, link: Link) -> None:
    together(link, lambda: _check_outputs(args, args.paths))
    with progress_bar("aggregating", link.rank == 0) as progress:
        found = _aggregate.add_up(
            args.paths, args.allow_partial, link, args.per_rank or bool(args.html), progress
        )
    state = compute.reduced(found.state, link)
    figures = _aggregate.with_missing_ranks(state._figures(""), found.missing_ranks, args.allow_partial)
    _finish(args, link, found, state, figures, args.paths)


def evaluate(args: Namespace, link: Link) -> None:
    together(link, lambda: _require_extra("eval", "pyarrow", "eval"))
    from . import evaluation

    together(link, lambda: _check_outputs(args, args.files))
    metric = evaluation.build_metric(args)
    with progress_bar("reading", link.rank == 0) as progress:
        together(link, lambda: evaluation.read_share(args, metric, link, progress))
    state = compute.reduced(metric, link)
    figures = state._figures("")
    evaluation.refuse_nonsense(args, figures)
    by_rank = (
        together(link, lambda: {"count": metric._figures("")["count"]}) if args.html and link.size > 1 else []
    )
    _finish(args, link, Aggregate(metric, [], 0, dict(enumerate(by_rank))), state, figures, args.files)


def _finish(
    args: Namespace, link: Link, found: Aggregate, state: Tree, figures: Figures, inputs: list[Path]
) -> None:
    whole = compute.merged(found.state, link) if args.output else None
    if link.rank:
        return
    per_rank = getattr(args, "per_rank", False)
    summary = summarise(state, figures, found.by_rank)
    if whole is not None:
        _aggregate.write_merged(args.output, whole, found.headers, found.missing_ranks, args.overwrite)
    if args.html:
        from .._report.page import as_page

        page = as_page(summary, state, list(map(str, inputs))).encode()
        write_atomically(args.html, lambda stream: stream.write(page), overwrite=True)
    if args.format == "table":
        sys.stdout.write(text.as_table(summary, per_rank, shutil.get_terminal_size((120, 24)).columns))
    else:
        render = text.as_json if args.format == "json" else text.as_csv
        sys.stdout.write(render(summary.with_ranks() if per_rank else figures))
