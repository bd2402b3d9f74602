"""From files of predictions to this rank's share of the metrics that the flags ask for."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._jobs.together import together
from .._transport.link import Link
from .messages import require_extra
from .progress import progress_bar


class Measured(NamedTuple):
    #: This rank's share of a metric or scope, for each score column.
    metrics: list[Any]
    rows_by_rank: list[int]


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
    """Every rank calls this, with the flags of `eval_flags`.

    `scores` names score columns in place of --score, which are read in one pass. `wrap` is given each metric, slices
    and all, and what it gives is updated in its place, with the keys of the column `unit` as `unit=`.
    """
    together(link, lambda: require_extra("eval", "pyarrow", args.command))
    from . import feeding

    metrics = [wrap(feeding.build_metric(args)) for _ in range(len(scores) or 1)]
    with progress_bar("reading", link.rank == 0) as progress:
        tallies = together(
            link,
            lambda: feeding.read_share(args, files, scores or [args.score], unit, metrics, link, progress),
        )
    feeding.refuse_nonsense(args, tallies, may_be_empty)
    return Measured(metrics, [tally["count"] for tally in tallies])
