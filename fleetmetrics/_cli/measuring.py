"""From files of predictions to this rank's share of the metrics that the flags ask for."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import InputError, Metric
from .._base.errors import warn
from .._core.metric_or_scope import MetricOrScope
from .._jobs.together import together
from .._readers.findings import Findings
from .._readers.harness import Logs
from .._transport.link import Link
from . import eval_flags, harness_metrics
from .messages import require_extra, say


class Measured(NamedTuple):
    #: This rank's share of a metric or a scope, for each score column.
    metrics: list[MetricOrScope]
    rows_by_rank: list[int]
    #: The columns that were read, and the positive class, as one line.
    description: str
    #: What was read from lm-evaluation-harness, if the files are its logs.
    logs: Logs | None = None
    #: For a page: what was passed over in the files, and a regression's residuals, arranged as `metrics` are.
    passed_over: Sequence[str] = ()
    residuals: Sequence[MetricOrScope] = ()
    findings: Findings | None = None


def measure(
    args: Namespace,
    files: list[Path],
    link: Link,
    *,
    scores: Sequence[str] = (),
    unit: str | None = None,
    wrap: Callable[[Metric], Metric] = lambda metric: metric,
    may_be_empty: bool = False,
    other_side: Path | None = None,
) -> Measured:
    """Every rank calls this, with the flags of `eval_flags`. Rank 0 says what was read, and warns.

    `scores` names score columns in place of --score, which are read in one pass. Without it there is one result,
    which holds each of several --score under its name. `wrap` is given each metric, slices and all, and what it
    gives is updated in its place, with the keys of the column `unit` as `unit=`. `other_side` holds another
    model's predictions for the same rows.
    """
    if not scores and (found := harness_metrics.logs_among(args, files, link)):
        scope, logs, description = harness_metrics.measure(args, found, link, unit, wrap)
        by_rank = [len(logs.hashes)] + [0] * (link.size - 1)
        return Measured([scope], by_rank, description, logs, harness_metrics.passed_over(logs))
    if args.task == "mean" and not (scores or args.value):
        args.parser.error("--task mean needs --value, the column to average")
    if args.macro and not args.by:
        args.parser.error("--macro needs --by, the column of the slices to average over")
    together(link, lambda: require_extra("eval", "pyarrow", args.command))
    from .._readers import doubts
    from . import eval_metrics, feeding, share

    is_trec = False
    if getattr(args, "given", {}).get("task", "ranking") == "ranking":
        is_trec = together(link, lambda: share.are_trec(args, files))[0]
    args = eval_flags.for_trec(args) if is_trec else args
    eval_flags.check_task(args)
    wanted = list(dict.fromkeys(scores or args.score or args.value or [None]))
    request, metrics, by_rank, findings, unsettled, kept = feeding.read_together(
        args, files, link, wanted, unit, wrap, other_side
    )
    description = doubts.description(request, findings)
    if eval_flags.is_judged(args):
        description = f"a run and its judgements, with a row for each judged query; {description}"
    if link.rank == 0:
        if description:
            say("read", description)
        for warning in doubts.warnings(findings):
            warn(warning)
    problem = doubts.nothing_to_measure(request, findings)
    if problem and not may_be_empty:  # One shard of many can well have no rows, or no positives.
        raise InputError(problem)
    if unsettled:
        raise InputError("\n".join(unsettled))
    if problem and link.rank == 0:
        warn(problem)

    def arranged(each: Mapping[str | None, MetricOrScope]) -> list[MetricOrScope]:
        return [each[score] for score in scores] if scores else [eval_metrics.under_names(each)]

    passed_over = list(dict.fromkeys(findings.warnings))
    return Measured(
        arranged(metrics), by_rank, description, None, passed_over, arranged(kept) if kept else (), findings
    )
