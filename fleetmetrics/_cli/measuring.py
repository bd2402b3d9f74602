"""From files of predictions to this rank's share of the metrics that the flags ask for."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import InputError, warn
from .._jobs.together import together
from .._transport.link import Link
from .eval_flags import warn_of_repeats
from .messages import require_extra, say


class Measured(NamedTuple):
    #: This rank's share of a metric or a scope, for each score column.
    metrics: list[Any]
    rows_by_rank: list[int]
    #: The columns that were read, and the positive class, as one line.
    description: str


def measure(
    args: Namespace,
    files: list[Path],
    link: Link,
    *,
    scores: Sequence[str] = (),
    unit: str | None = None,
    wrap: Callable[[Any], Any] = lambda metric: metric,
    may_be_empty: bool = False,
) -> Measured:
    """Every rank calls this, with the flags of `eval_flags`. Rank 0 says what was read, and warns.

    `scores` names score columns in place of --score, which are read in one pass. Without it there is one result,
    which holds each of several --score under its name. `wrap` is given each metric, slices and all, and what it
    gives is updated in its place, with the keys of the column `unit` as `unit=`.
    """
    together(link, lambda: require_extra("eval", "pyarrow", args.command))
    from .._readers import doubts
    from . import eval_metrics, feeding

    wanted = list(dict.fromkeys(scores or args.score or [None]))
    request, metrics, by_rank, findings = feeding.read_together(args, files, link, wanted, unit, wrap)
    description = doubts.description(request, findings)
    if link.rank == 0:
        # A script that asks for JSON or CSV, and left nothing to guess, has always had a silent standard error.
        has_guessed = findings.counts["guesses"] or findings.counts["comments"]
        if description and (args.format == "table" or sys.stderr.isatty() or has_guessed):
            say("read", description)
        warn_of_repeats(args)
        for doubt in doubts.doubts(request, findings):
            warn(doubt)
    if problem := doubts.nothing_to_measure(request, findings):
        if not may_be_empty:  # One shard of many can well have no rows, or no positives.
            raise InputError(problem)
        if link.rank == 0:
            warn(problem)
    results = [metrics[score] for score in scores] if scores else [eval_metrics.under_names(metrics)]
    return Measured(results, by_rank, description)
