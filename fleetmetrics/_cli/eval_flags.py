"""The flags that say how files of predictions are read and measured."""

from __future__ import annotations

import argparse
from argparse import ArgumentParser, Namespace

from .._grids import MAX_THRESHOLDS


def _thresholds(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_THRESHOLDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_THRESHOLDS}")
    return int(text)


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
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


def check(args: Namespace) -> None:
    """Refuse flags that do not go together, as bad usage."""
    if args.task == "regression":
        for flag in ("positive", "group", "exact", "from_logits", "num_thresholds"):
            if getattr(args, flag) not in (None, False):
                args.parser.error(
                    f"--{flag.replace('_', '-')} is for binary labels, and not for --task regression"
                )
