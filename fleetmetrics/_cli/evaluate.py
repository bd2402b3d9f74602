"""`fleetmetrics eval`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import ErrorBars
from .._base.types import Figures
from .._jobs.aggregate import Aggregate
from .._jobs.together import together
from .._transport.link import Link
from . import bars_flags, eval_flags, outputs
from .measuring import measure
from .ranks import on_every_rank

EXAMPLES = """A column COL is a name, or a number from 1.

examples:
  fleetmetrics eval predictions.csv
  fleetmetrics eval part-*.parquet --exact --group user_id --by country
  fleetmetrics eval predictions.csv --unit user_id --require 'auc_low > 0.7'
  fleetmetrics eval scores.tsv.gz --score 2 --label 1 --from-logits
  fleetmetrics eval submission.csv --labels solution.csv --on id
  fleetmetrics eval pets.csv --task multiclass --score cat,dog,fox --per-class
  fleetmetrics eval run.tsv --task ranking --group query --k 5,10
  fleetmetrics eval prices.jsonl --task regression --score predicted --label price
  fleetmetrics eval run.txt --labels qrels.txt --k 10,100
  fleetmetrics eval samples.jsonl --value passed --pass-at 1,4 --group task_id
  fleetmetrics eval lm-eval-output/ --error-bars"""


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, Parquet, JSON Lines, a Paddle dump, a folder of them, lm_eval's logs, or - for stdin",
    )
    eval_flags.add_flags(parser)
    bars_flags.add_flags(parser)
    outputs.add_flags(parser)


def run(args: Namespace) -> int:
    eval_flags.check(args)
    return on_every_rank(_evaluate, args)


def _evaluate(args: Namespace, link: Link) -> int:
    together(link, lambda: outputs.check(args, [*args.files, *filter(None, [args.labels])]))
    wrap = ErrorBars if args.error_bars or args.unit is not None else lambda metric: metric
    measured = measure(args, args.files, link, unit=args.unit, wrap=wrap, may_be_empty=bool(args.output))
    rows = measured.rows_by_rank if link.size > 1 else []
    by_rank: dict[int, Figures] = {rank: {"count": count} for rank, count in enumerate(rows)}
    return outputs.finish(args, link, Aggregate(measured.metrics[0], [], 0, by_rank), args.files, measured)
