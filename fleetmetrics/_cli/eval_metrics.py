"""The metrics that `eval`'s flags ask for."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from .._engine.scope import Scope
from .._metrics.evaluation import ClassEvaluation, Evaluation, RegressionEvaluation
from .._metrics.ranking import Ranking


def build(args: Namespace, classes: tuple[str, ...] | None) -> Any:
    nan_policy = "omit" if args.skip_invalid else "raise"
    if args.task == "regression":
        return RegressionEvaluation(nan_policy=nan_policy)
    if args.task == "ranking":
        return Ranking(k=args.k or 10, gain=args.gain or "linear", nan_policy=nan_policy)
    if classes is not None:
        return ClassEvaluation(
            classes=list(classes),
            scored=args.predicted is None,
            from_logits=args.from_logits,
            per_class=args.per_class,
            nan_policy=nan_policy,
        )
    return Evaluation(
        num_thresholds=args.num_thresholds,
        from_logits=args.from_logits,
        exact=args.exact,
        grouped=args.group is not None,
        negative_rate=args.negative_rate or 1,
        nan_policy=nan_policy,
    )


def under_names(metrics: Mapping[str | None, Any]) -> Any:
    """One metric needs no name."""
    if len(metrics) == 1:
        return next(iter(metrics.values()))
    return Scope({str(name): metric for name, metric in metrics.items()})
