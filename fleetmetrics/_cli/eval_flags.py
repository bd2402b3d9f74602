"""The flags that say how files of predictions are read and measured."""

from __future__ import annotations

import argparse
import io
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from .._errors import warn
from .._grids import MAX_THRESHOLDS

#: The tasks that each flag serves, if not all.
_TASKS = {
    "positive": ("binary",),
    "predicted": ("binary",),
    "group": ("binary",),
    "exact": ("binary",),
    "from_logits": ("binary",),
    "num_thresholds": ("binary",),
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
    add(columns, "--predicted", "COL", "the predicted class; the score is then the confidence in it")
    add(columns, "--weight", "COL", "a weight for each row")
    add(columns, "--group", "COL", "add the AUC within each group, such as a user")
    add(
        columns,
        "--by",
        "COL",
        "add the figures of each value; repeatable, and a,b crosses two",
        action="append",
    )

    figures = parser.add_argument_group("figures")
    add(figures, "--task", None, "default: binary", choices=["binary", "regression"], default="binary")
    figures.add_argument("--exact", action="store_true", help="make auc exact, by keeping every score")
    figures.add_argument(
        "--from-logits", action="store_true", help="the scores are logits, and not probabilities"
    )
    add(figures, "--num-thresholds", "T", "use Paddle's T + 1 even buckets", type=_thresholds)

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
    if args.on is not None and args.labels is None:
        args.parser.error("--on joins the file of --labels, which is not given")


def warn_of_repeats(args: Namespace) -> None:
    for flag, values in getattr(args, "given", {}).items():
        if len(set(map(str, values))) > 1:
            warn(f"{flag} takes one value and was given {len(values)}. Only the last counts: {values[-1]}.")
