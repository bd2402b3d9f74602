"""`fleetmetrics explain`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from .. import InputError, Segments
from .._base.errors import listed
from .._core.metric_or_scope import MetricOrScope
from .._explain.explaining import explained
from .._explain.segments import MOST_DEPTH
from .._jobs.aggregate import add_up
from .._jobs.together import together
from .._report import explanation
from .._transport.link import Link
from . import compare, eval_flags, harness_metrics, outputs
from .eval_metrics import under_names
from .measuring import measure
from .messages import require_extra, say
from .progress import progress_bar
from .ranks import on_every_rank

EXAMPLES = """With one side it finds where the model is bad, and with two why the figure moved. The rows may differ.

examples:
  fleetmetrics explain predictions.parquet --unit user_id
  fleetmetrics explain monday.csv tuesday.csv --features country,device,app --figure logloss
  fleetmetrics explain both.parquet --baseline p_old --candidate p_new --html why.html
  fleetmetrics explain stats/monday stats/tuesday"""
_NO_RANKING = "no figure of --task ranking comes from sums over rows, so none can be explained"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = (
        "a file or a folder of predictions, or a dump that holds Segments. Of two, the first is the baseline"
    )
    add("paths", nargs="+", type=Path, metavar="PATH", help=text)
    add("--baseline", metavar="COL", help="the baseline's scores, in files that hold both")
    add("--candidate", metavar="COL", help="the candidate's scores, in files that hold both")
    text = "the columns to make segments of (default: all the others, but for ids)"
    add("--features", type=lambda names: names.split(","), action="extend", metavar="A,B,C", help=text)
    add("--figure", metavar="F", help="the figure to explain, such as logloss (default: the task's main one)")
    text = "the most columns in one segment (default: 2)"
    add("--depth", type=int, choices=range(1, MOST_DEPTH + 1), help=text)
    text = (
        "the user, visit or query that makes rows dependent (default: --group, a column of ids, or each row)"
    )
    add("--unit", metavar="COL", help=text)
    add(
        "--format", choices=["table", "json", "csv"], default="table", help="how to print (default: in words)"
    )
    add("--html", type=Path, metavar="REPORT.html", help="also write a page (needs [report])")
    add("--title", metavar="TEXT", help="the page's title")
    eval_flags.add_flags(parser)
    parser.set_defaults(output=None)


def run(args: Namespace) -> int:
    eval_flags.check(args)
    if (args.baseline is None) != (args.candidate is None):
        args.parser.error("--baseline and --candidate go together")
    if args.baseline is None and len(args.paths) > 2:
        args.parser.error("give one path, or a baseline and a candidate. For many files, give their folder")
    if args.baseline is not None and args.score:
        args.parser.error("--baseline and --candidate name the scores, so --score has no use")
    if args.by:
        args.parser.error("--by has no use here. Name the columns with --features")
    if args.task == "ranking":
        args.parser.error(_NO_RANKING)
    if args.any_scale:
        args.parser.error("--any-scale gives only the AUC, which is no sum over rows and cannot be explained")
    if args.task == "mean" and not (args.value or args.baseline):
        args.parser.error("--task mean needs --value, the column to average")
    return on_every_rank(_explain, args)


def _of_predictions(args: Namespace, link: Link) -> tuple[list[MetricOrScope], list[str]]:
    """Give this rank's share of each side, and what was read."""
    together(link, lambda: require_extra("eval", "pyarrow", args.command))
    from .._readers.features import Feature
    from .explain_columns import chosen
    from .share import are_trec

    if harness_metrics.logs_among(args, args.paths, link):
        raise InputError(
            "explain does not read the logs of lm-evaluation-harness. `fleetmetrics eval` and `compare` give each "
            "task's figures, or with --by doc.FIELD those of each value of a field."
        )
    if together(link, lambda: are_trec(args, args.paths))[0]:
        raise InputError(
            f"A TREC run is a ranking, and {_NO_RANKING}. `fleetmetrics compare` tests two runs."
        )
    in_one = args.baseline is not None
    sides = [args.paths] if in_one else [[path] for path in args.paths]
    scores: list[str | None] = (
        [args.baseline, args.candidate] if in_one else args.score or args.value or [None]
    )
    # The figures that keep every row cannot be explained.
    flags = {"exact": False, "group": None, "pass_at": None, "unit": args.unit or args.group}
    args = Namespace(**{**vars(args), **flags})
    fields, unit, said = together(link, lambda: None if link.rank else chosen(args, sides, scores))[0] or (
        [],
        None,
        "",
    )
    args.cutters = {each.name: each.keys for each in map(Feature._make, fields)}
    if link.rank == 0:
        say("columns", said)
    wrap = partial(Segments, by=list(args.cutters), depth=args.depth or 2)
    each = [
        measure(args, paths, link, scores=list(filter(None, scores)), unit=unit, wrap=wrap) for paths in sides
    ]
    states = (
        each[0].metrics if in_one else [under_names(dict(zip(scores, m.metrics, strict=True))) for m in each]
    )
    return states, [*dict.fromkeys(own.description for own in each), f"segments of {said}"]


def _explain(args: Namespace, link: Link) -> int:
    together(link, lambda: outputs.check(args, [*args.paths, *filter(None, [args.labels])]))
    if not together(link, lambda: compare.are_dumps(args))[0]:
        states, columns = _of_predictions(args, link)
    elif args.features or args.depth:
        flag = "--features" if args.features else "--depth"
        raise InputError(f"{flag} is for files of predictions. A dump holds the segments that its job chose.")
    else:
        with progress_bar("aggregating", link.rank == 0) as progress:
            states, columns = [add_up(path, False, link, progress=progress).state for path in args.paths], []
    found = explained(states, args.figure, link, "fleetmetrics explain", "--figure")
    if link.rank:
        return 0
    if args.html:
        facts = compare.sources(args) if len(states) == 2 else [("From", listed(args.paths))]
        heading = outputs.heading(args.title or explanation.title(found), facts, columns, [])
        outputs.write_page(args, explanation.as_page(found, heading))
    if args.format == "table":
        outputs.write(f"{found}\n")
    else:
        for note in found.notes:
            say("note", note)
        outputs.write(explanation.as_json(found) if args.format == "json" else explanation.as_csv(found))
    return outputs.status([])
