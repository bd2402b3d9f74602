"""The commands and their flags."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from .._grids import MAX_THRESHOLDS
from .._version import VERSION

_EXAMPLES = {
    "aggregate": """examples:
  fleetmetrics aggregate stats/pass-1
  fleetmetrics aggregate stats/pass-1 --per-rank --html report.html
  fleetmetrics aggregate monday/ tuesday/ --format json --output both.npz
  mpirun -n 8 fleetmetrics aggregate stats/pass-*""",
    "eval": """A column COL is a name, or a number from 1.

examples:
  fleetmetrics eval predictions.csv
  fleetmetrics eval part-*.parquet --exact --group user_id --by country
  fleetmetrics eval scores.tsv.gz --score 2 --label 1 --from-logits
  fleetmetrics eval prices.jsonl --task regression --score predicted --label price""",
    "doctor": """examples:
  fleetmetrics doctor
  mpirun -n 4 fleetmetrics doctor""",
}


def _thresholds(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_THRESHOLDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_THRESHOLDS}")
    return int(text)


def _command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=_EXAMPLES[name],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # An abbreviation that works today would break when a flag is added.
    )
    return command


def _add_outputs(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--format", choices=["table", "json", "csv"], default="table", help="how to print (default: table)")
    add("--output", type=Path, metavar="MERGED.npz", help="also write a stat file that aggregates again")
    add("--overwrite", action="store_true", help="let --output replace a file")
    add("--html", type=Path, metavar="REPORT.html", help="also write a page with curves (needs [report])")


def _add_eval(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="CSV, TSV, Parquet, JSON Lines or a Paddle dump")
    add("--score", metavar="COL", help="the predictions (default: a column named score, pred or the like)")
    add("--label", metavar="COL", help="the truth (default: a column named label or the like)")
    add("--positive", metavar="VALUE", help="the positive label; every other is negative")
    add("--weight", metavar="COL", help="a weight for each row")
    add("--group", metavar="COL", help="add the AUC within each group, such as a user")
    add("--by", metavar="COL", help="add the figures of each value of this column")
    add("--task", choices=["binary", "regression"], default="binary", help="default: binary")
    add("--exact", action="store_true", help="make auc exact, by keeping every score")
    add("--from-logits", action="store_true", help="the scores are logits, and not probabilities")
    add("--num-thresholds", type=_thresholds, metavar="T", help="use Paddle's T + 1 even buckets")
    add("--skip-invalid", action="store_true", help="count bad rows in omitted, and go on")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a table of numbered columns has one")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="fleetmetrics",
        description="Global metrics from a job's stat files, or from files of predictions.",
        epilog="examples:\n  fleetmetrics aggregate stats/pass-1\n  fleetmetrics eval predictions.csv\n\n"
        "Exit status: 0, 1 for bad data, 2 for bad usage.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"fleetmetrics {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)

    aggregate = _command(commands, "aggregate", "Add up stat files, and print their global figures.")
    aggregate.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a dump's directory, or a file"
    )
    aggregate.add_argument(
        "--allow-partial", action="store_true", help="accept missing ranks, and count them"
    )
    aggregate.add_argument("--per-rank", action="store_true", help="add each rank's own figures")
    _add_outputs(aggregate)
    evaluate = _command(commands, "eval", "Compute figures from files of predictions (needs [eval]).")
    _add_eval(evaluate)
    _add_outputs(evaluate)
    _command(commands, "doctor", "Check MPI, the launcher and the kernel, and say what to change.")

    args = parser.parse_args(argv)
    if args.command == "eval" and args.task == "regression":
        for flag in ("positive", "group", "exact", "from_logits", "num_thresholds"):
            if getattr(args, flag) not in (None, False):
                evaluate.error(
                    f"--{flag.replace('_', '-')} is for binary labels, and not for --task regression"
                )
    return args
