"""`fleetmetrics history`."""

from __future__ import annotations

import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._jobs import history
from .._report import history as report
from . import outputs
from .messages import say

EXAMPLES = """examples:
  fleetmetrics history runs/new
  fleetmetrics history runs/new --only '*/auc' --only 'loss/*' --format csv
  fleetmetrics history stats --html history.html"""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="a run's folder, or a folder of dumps or checkpoints")
    add("--only", action="append", metavar="GLOB", help="give just these figures; may be repeated")
    add("--format", choices=["table", "json", "csv"], default="table", help="how to print (default: table)")
    add("--html", type=Path, metavar="PAGE.html", help="also write a page of charts (needs [report])")
    parser.set_defaults(output=None)


def run(args: Namespace) -> int:
    outputs.check(args, [args.folder])
    timeline = history.read(args.folder)
    names = history.chosen_names(timeline, args.only)
    overall = [name for name in names if timeline.figures[name].slice is None]
    shown = names if args.only else overall
    if not len(timeline):
        say("warning", f"{args.folder} has no entries yet.")
    if args.html:
        from .._report.history_page import as_page

        page = as_page(timeline, shown, str(args.folder))
        outputs.write_page(args, page)
    if args.format == "json":
        sys.stdout.writelines(report.as_json(history.rows(timeline, names)))
    elif args.format == "csv":
        report.write_csv(history.rows(timeline, names), list(map(history.column_name, names)), sys.stdout)
    else:
        room = shutil.get_terminal_size((120, 24)).columns
        rows = list(history.rows(timeline, shown))
        sys.stdout.write(report.as_table(rows, list(map(history.column_name, shown)), room))
        if hidden := len(names) - len(shown):
            print(f"\n{hidden:,} figures of slices are not shown. Choose some with --only.")
    return 0
