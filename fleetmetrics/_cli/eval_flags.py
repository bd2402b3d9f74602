"""The flags that say how files of predictions are read and measured."""

from __future__ import annotations

import argparse
import io
import math
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._kernels.grids import MAX_THRESHOLDS

#: The tasks that each flag serves, if not all.
_TASKS = {
    "positive": ("binary", "ranking"),
    "predicted": ("binary", "multiclass"),
    "group": ("binary", "ranking", "mean"),
    **dict.fromkeys(("score", "label", "labels"), ("binary", "regression", "multiclass", "ranking")),
    **dict.fromkeys(("value", "pass_at"), ("mean",)),
    "from_logits": ("binary", "multiclass"),
    **dict.fromkeys(("exact", "any_scale", "num_thresholds", "negative_rate"), ("binary",)),
    "classes": ("binary", "multiclass"),
    "per_class": ("multiclass",),
    **dict.fromkeys(("k", "gain", "min_grade"), ("ranking",)),
}
#: What an error may ask the user to vouch for.
_AS_IS = ["scores", "labels", "keys", "total", "order", "join", "files"]


class _Once(argparse.Action):
    """A flag that takes one value. `args.given` holds those that were given."""

    def __call__(
        self, parser: ArgumentParser, args: Namespace, value: object, flag: str | None = None
    ) -> None:
        if vars(args).setdefault("given", {}).setdefault(self.dest, value) != value:
            parser.error(f"{flag} takes one value, and was given both {args.given[self.dest]} and {value}")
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


def _grade(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0, such as 2")


def _encoding(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"{name!r} is no encoding of text, such as latin-1 or utf-16"
        ) from None


def add_flags(parser: ArgumentParser) -> None:
    def add(
        group: argparse._ArgumentGroup, flag: str, metavar: str | None, text: str, **options: Any
    ) -> None:
        group.add_argument(flag, metavar=metavar, help=text, **{"action": _Once, **options})

    columns = parser.add_argument_group("columns")
    add(
        columns,
        "--score",
        "COL",
        "the predictions (default: score, pred or the like); repeatable",
        action="append",
    )
    add(columns, "--value", "COL", "numbers to average; implies --task mean; repeatable", action="append")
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
    tasks = ["binary", "regression", "multiclass", "ranking", "mean"]
    add(figures, "--task", None, "default: binary", choices=tasks, default="binary")
    figures.add_argument("--exact", action="store_true", help="make auc exact, by keeping every score")
    figures.add_argument(
        "--from-logits", action="store_true", help="the scores are logits, and not probabilities"
    )
    figures.add_argument(
        "--any-scale", action="store_true", help="only the scores' order counts: give just the exact AUC"
    )
    add(figures, "--num-thresholds", "T", "use Paddle's T + 1 even buckets", type=_thresholds)
    add(figures, "--negative-rate", "R", "the share of the negatives that was kept", type=_rate)
    add(figures, "--classes", "A,B,C", "the classes' names, in the order of their scores")
    figures.add_argument(
        "--macro", action="store_true", help="add each figure's mean over the slices of --by"
    )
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
    text = "add pass@k of values of 0 or 1, as in 1,4, with each sample's question in --group"
    add(figures, "--pass-at", "K", text, type=_cutoffs, action="extend")
    add(figures, "--min-grade", "G", "the least grade that is relevant (default: any above 0)", type=_grade)

    files = parser.add_argument_group("files")
    add(files, "--labels", "FILE", "take the labels from this file, row by row", type=Path)
    add(files, "--on", "COL", "join --labels by this column of ids, in place of row by row")
    add(files, "--encoding", "NAME", "of text that is not UTF-8, such as latin-1 or utf-16", type=_encoding)
    files.add_argument("--skip-invalid", action="store_true", help="count bad rows in omitted, and go on")
    text = f"read this as it stands, where an error doubts it: {', '.join(_AS_IS)}; repeatable"
    add(files, "--as-is", "WHAT", text, choices=_AS_IS, action="append")
    files.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table of numbered columns has one"
    )


def check(args: Namespace) -> None:
    """Refuse flags that do not go together, as bad usage. Those of a task wait until the files are known."""
    if args.on is not None and args.labels is None:
        args.parser.error("--on joins the file of --labels, which is not given")
    if (args.value or args.pass_at) and "task" not in getattr(args, "given", {}):
        args.task = "mean"
    if args.value and getattr(args, "baseline", None) is not None:
        args.parser.error("--baseline and --candidate name the values, so --value has no use")
    if args.labels is None or args.task == "mean":
        check_task(args)


def for_trec(args: Namespace) -> Namespace:
    """Give the flags that read a TREC run and its judgements, but for those that the user gave."""
    flags = {"task": "ranking", "group": "1", "on": "1,3", "label": "4", "score": args.score or ["5"]}
    return Namespace(**{**vars(args), **flags, **getattr(args, "given", {})})


def is_judged(args: Namespace) -> bool:
    """Whether the files are a run and its judgements, which are joined by query and item."""
    if args.task != "ranking" or args.on is None:
        return False
    return set(args.group.casefold().split(",")) < set(args.on.casefold().split(","))


def check_task(args: Namespace) -> None:
    for name, tasks in _TASKS.items():
        if args.task not in tasks and getattr(args, name) not in (None, False):
            args.parser.error(
                f"--{name.replace('_', '-')} is for --task {' or '.join(tasks)}, and not for --task {args.task}"
            )
    for name in ("from_logits", "predicted", "num_thresholds", "negative_rate") if args.any_scale else ():
        if getattr(args, name):
            args.parser.error(
                f"--any-scale takes only the scores' order, so --{name.replace('_', '-')} has no use"
            )
    if args.task == "ranking" and args.group is None:
        args.parser.error(
            "--task ranking needs --group, the column of the query or user that rows are ranked in"
        )
    if args.task == "mean" and (args.group is None) != (args.pass_at is None):
        args.parser.error(
            "--pass-at goes with --group, the column of each sample's question. For error bars alone, pass --unit"
        )
    if args.task == "multiclass" and args.predicted is not None and (args.score or args.from_logits):
        args.parser.error(
            "--task multiclass takes either the scores of the classes or --predicted, and not both"
        )
    if args.task == "binary" and args.classes is not None:
        names = args.classes.split(",")
        if len(names) != 2 or (args.positive or "1").casefold() not in map(
            str.casefold, map(str.strip, names)
        ):
            args.parser.error(
                "--classes of a binary task names two labels, of which --positive is one. "
                "For more, pass --task multiclass"
            )
