"""From the logs of lm-evaluation-harness to a mean for each metric and filter, sliced by task."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import InputError, Mean, Metric, Scope, Sliced
from .._base.errors import listed, warn
from .._jobs.together import together
from .._metrics.evaluation import DirectedMean
from .._readers import harness
from .._transport.link import Link
from .eval_metrics import under_names
from .messages import say


def logs_among(args: Namespace, paths: list[Path], link: Link) -> list[Path]:
    """Flags that name predictions and labels read such a file as any other."""
    if args.task not in ("binary", "mean") or any((args.score, args.label, args.predicted, args.labels)):
        return []
    return [*map(Path, together(link, lambda: [*map(str, harness.find(paths))])[0])]


def _mean(name: str, series: harness.HarnessSeries, skip_invalid: bool) -> Mean:
    is_invalid = ~np.isfinite(series.values) & ~(np.isnan(series.values) & (series.skips_nan or skip_invalid))
    if is_invalid.any():
        task, document = series.documents[row := int(is_invalid.argmax())]
        cure = " Pass --skip-invalid to leave it out." * bool(np.isnan(series.values[row]))
        raise InputError(f"{name} is {series.values[row]} for document {document} of {task}.{cure}")
    says = series.is_higher_better
    better = "higher" if says == {True} else "lower" if says == {False} else None
    return DirectedMean(better=better, nan_policy="omit" if series.skips_nan or skip_invalid else "raise")


def passed_over(logs: harness.Logs) -> list[str]:
    return [f"These are no means over documents, and are left out: {listed(logs.left_out)}."] * bool(
        logs.left_out
    )


def measure(
    args: Namespace, files: list[Path], link: Link, unit: str | None, wrap: Callable[[Metric], Metric]
) -> tuple[Scope, harness.Logs, str]:
    """Give this rank's share, which is all the rows on rank 0, and what was read."""
    switches = {name for name in ("any_scale", "exact", "from_logits", "per_class") if getattr(args, name)}
    for flag in sorted(getattr(args, "given", {}).keys() - {"task"} | switches):
        args.parser.error(f"--{flag.replace('_', '-')} is not for the logs of lm-evaluation-harness")
    slicings = {by: by.split(",") for by in args.by or ["task"]}
    columns = [column for each in slicings.values() for column in each] + ([unit] if unit else [])
    read: list[tuple[Scope, harness.Logs]] = []

    def feed() -> None:
        logs, metrics = harness.read(files, args.value or (), columns), {}
        # With its hash, a document that has changed is another unit, even in a stat file.
        units = {each: f"{each[0]}/{each[1]}/{str(own[0])[:16]}" for each, own in logs.hashes.items()}
        for name, series in logs.series.items():
            each = {
                by: wrap(Sliced(_mean(name, series, args.skip_invalid), macro=args.macro)) for by in slicings
            }
            for by, metric in each.items() if link.rank == 0 else ():
                keys = {
                    column: [logs.keys[column][row] for row in series.documents] for column in slicings[by]
                }
                ids = [(logs.keys[unit] if unit else units)[row] for row in series.documents]
                metric.update(
                    np.array(series.values, float),
                    by=keys if len(keys) > 1 else keys[by],
                    **({} if isinstance(metric, Sliced) else {"unit": ids}),
                )
            metrics[name.replace("/", "_")] = under_names(each)
        read.append((Scope(metrics), logs))

    together(link, feed)
    scope, logs = read[0]
    description = (
        f"logs of lm-evaluation-harness; {len(logs.hashes):,} documents; tasks {listed(logs.tasks)}; "
        f"metrics {listed(map(repr, logs.series))}; by {listed(map(repr, slicings))}"
        + (f"; unit {unit!r}" if unit else "")
    )
    if link.rank == 0:
        say("read", description)
        for warning in passed_over(logs):
            warn(warning)
    return scope, logs, description
