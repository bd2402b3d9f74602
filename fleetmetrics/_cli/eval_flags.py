"""The flags that say how files of predictions are read and measured."""

from __future__ import annotations

import argparse
import io
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import warn
from .._grids import MAX_THRESHOLDS

#: The tasks that each flag serves, if not all.
_TASKS = {
    "positive": ("binary", "ranking"),
    "predicted": ("binary", "multiclass"),
    "group": ("binary", "ranking"),
    "from_logits": ("binary", "multiclass"),
    **dict.fromkeys(("exact", "num_thresholds", "negative_rate"), ("binary",)),
    **dict.fromkeys(("classes", "per_class"), ("multiclass",)),
    **dict.fromkeys(("k", "gain"), ("ranking",)),
}


class _Once(argparse.Action):
    """A flag that takes one value. The last one counts, and `warn_of_repeats` says so."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        given = vars(args).setdefault("given", {})
        given.setdefault(flag, []).append(value)
        setattr(args, self.dest, value)


def _thresholds(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_THRESHOLDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_THRESHOLDS}")
    return int(text)


def _cutoffs(text: str) -> list[int]:
    if not all(each.isdecimal() and 1 <= int(each) < 2**31 for each in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up, or several, as in 5,10")
    return [int(each) for each in text.split(",")]


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a share above 0 and up to 1, such as 0.1")


def _encoding(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"{name!r} is no encoding of text, such as latin-1 or utf-16"
        ) from None


def add_flags(parser: ArgumentParser) -> None:
    def add(group: Any, flag: str, metavar: str | None, text: str, **options: Any) -> None:
        group.add_argument(flag, metavar=metavar, help=text, **{"action": _Once, **options})

    columns = parser.add_argument_group("columns")
    add(
        columns,
        "--score",
        "COL",
        "the predictions (default: score, pred or the like); repeatable",
        action="append",
    )
    add(columns, "--label", "COL", "the truth (default: a column named label or the like)")
    add(columns, "--positive", "VALUE", "the positive label; every other is negative")
    add(columns, "--predicted", "COL", "the predicted class; a binary score is the confidence in it")
    add(columns, "--weight", "COL", "a weight for each row")
    add(columns, "--group", "COL", "the user or query: adds the AUC within each, or is ranked within")
    add(
        columns,
        "--by",
        "COL",
        "add the figures of each value; repeatable, and a,b crosses two",
        action="append",
    )

    figures = parser.add_argument_group("figures")
    tasks = ["binary", "regression", "multiclass", "ranking"]
    add(figures, "--task", None, "default: binary", choices=tasks, default="binary")
    figures.add_argument("--exact", action="store_true", help="make auc exact, by keeping every score")
    figures.add_argument(
        "--from-logits", action="store_true", help="the scores are logits, and not probabilities"
    )
    add(figures, "--num-thresholds", "T", "use Paddle's T + 1 even buckets", type=_thresholds)
    add(figures, "--negative-rate", "R", "the share of the negatives that was kept", type=_rate)
    add(figures, "--classes", "A,B,C", "the classes' names, in the order of their scores")
    figures.add_argument("--per-class", action="store_true", help="add each class's figures")
    add(
        figures,
        "--k",
        "K",
        "the cut-offs of a ranking, as in 5,10 (default: 10)",
        type=_cutoffs,
        action="extend",
    )
    add(figures, "--gain", None, "of NDCG (default: linear)", choices=["linear", "exponential"])

    files = parser.add_argument_group("files")
    add(files, "--labels", "FILE", "take the labels from this file, row by row", type=Path)
    add(files, "--on", "COL", "join --labels by this column of ids, in place of row by row")
    add(files, "--encoding", "NAME", "of text that is not UTF-8, such as latin-1 or utf-16", type=_encoding)
    files.add_argument("--skip-invalid", action="store_true", help="count bad rows in omitted, and go on")
    files.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table of numbered columns has one"
    )


def check(args: Namespace) -> None:
    """Refuse flags that do not go together, as bad usage."""
    for name, tasks in _TASKS.items():
        if args.task not in tasks and getattr(args, name) not in (None, False):
            args.parser.error(
                f"--{name.replace('_', '-')} is for --task {' or '.join(tasks)}, and not for --task {args.task}"
            )
    if args.task == "ranking" and args.group is None:
        args.parser.error(
            "--task ranking needs --group, the column of the query or user that rows are ranked in"
        )
    if args.task == "multiclass" and args.predicted is not None and (args.score or args.from_logits):
        args.parser.error(
            "--task multiclass takes either the scores of the classes or --predicted, and not both"
        )
    if args.on is not None and args.labels is None:
        args.parser.error("--on joins the file of --labels, which is not given")


def warn_of_repeats(args: Namespace) -> None:
    for flag, values in getattr(args, "given", {}).items():
        if len(set(map(str, values))) > 1:
            warn(f"{flag} takes one value and was given {len(values)}. Only the last counts: {values[-1]}.")
