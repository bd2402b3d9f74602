"""The flags that put error bars on the figures of files of predictions."""

from __future__ import annotations

from argparse import ArgumentParser


def add_flags(parser: ArgumentParser, always_on: bool = False) -> None:
    group = parser.add_argument_group("error bars")
    text = "has no effect: a comparison of predictions always has them"
    group.add_argument(
        "--error-bars", action="store_true", help=text if always_on else "give each estimate a 95%% interval"
    )
    group.add_argument(
        "--unit",
        metavar="COL",
        help="the user, visit or query that makes rows dependent (default: --group, or else each row)"
        + ("" if always_on else "; implies --error-bars"),
    )
