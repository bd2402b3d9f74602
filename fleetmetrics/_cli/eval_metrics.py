"""The metrics that `eval`'s flags ask for."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from typing import TypedDict

from .. import ExactAUC, GroupedAUC, Mean, Metric, Ranking, Scope
from .._core.metric_or_scope import MetricOrScope
from .._metrics.evaluation import (
    ClassEvaluation,
    Evaluation,
    PassEvaluation,
    RegressionEvaluation,
    RunEvaluation,
)
from .eval_flags import is_judged


class RankingOptions(TypedDict):
    k: list[int]
    gain: str
    min_grade: float | None


def ranking_options(args: Namespace) -> RankingOptions:
    return {"k": args.k or [10], "gain": args.gain or "linear", "min_grade": args.min_grade}


def build(args: Namespace, classes: tuple[str, ...] | None) -> Metric:
    nan_policy = "omit" if args.skip_invalid else "raise"
    if args.task == "regression":
        return RegressionEvaluation(nan_policy=nan_policy)
    if args.task == "mean":
        return (
            PassEvaluation(k=args.pass_at, nan_policy=nan_policy)
            if args.pass_at
            else Mean(nan_policy=nan_policy)
        )
    if args.task == "ranking":
        return (RunEvaluation if is_judged(args) else Ranking)(**ranking_options(args), nan_policy=nan_policy)
    if args.task == "multiclass" and classes is not None:
        return ClassEvaluation(
            classes=list(classes),
            scored=args.predicted is None,
            from_logits=args.from_logits,
            per_class=args.per_class,
            nan_policy=nan_policy,
        )
    if args.any_scale:
        return (ExactAUC if args.group is None else GroupedAUC)(nan_policy=nan_policy)
    return Evaluation(
        num_thresholds=args.num_thresholds,
        from_logits=args.from_logits,
        exact=args.exact,
        grouped=args.group is not None,
        negative_rate=args.negative_rate or 1,
        nan_policy=nan_policy,
    )


def under_names(metrics: Mapping[str | None, MetricOrScope] | Mapping[str, MetricOrScope]) -> MetricOrScope:
    """One metric needs no name."""
    if len(metrics) == 1:
        return next(iter(metrics.values()))
    return Scope({str(name): metric for name, metric in metrics.items()})
