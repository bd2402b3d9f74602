"""True global metrics for multi-process training jobs."""

from __future__ import annotations

import typing as _typing

from . import _legacy, fleet
from ._base.errors import FleetMetricsError, InputError, LaunchError, MismatchError, RankError, StatFileError
from ._base.version import VERSION as __version__
from ._core.background import Background
from ._core.counter import Counter
from ._core.error_bars import ErrorBars
from ._core.fields import Counts, Max, Min, Moments, Sum
from ._core.metric import Metric
from ._core.row_fields import RankedRows, RowsBy
from ._core.row_metric import RowMetric
from ._core.scope import Scope, global_scope
from ._core.sliced import Sliced
from ._core.windowed import Windowed
from ._explain.segments import Segments
from ._figures.meanings import Meaning
from ._inputs.columns import Binary, ClassId, ClassScores, Key, Probability, Real, Score
from ._metrics.accuracy import Accuracy, PrecisionRecall
from ._metrics.averages import Mean, Regression
from ._metrics.bucketed import AUC, CTR
from ._metrics.calibration import Calibration
from ._metrics.class_aucs import MulticlassAUC, MultiLabel
from ._metrics.classification import Classification
from ._metrics.exact_auc import ExactAUC, GroupedAUC
from ._metrics.pass_at_k import PassAtK
from ._metrics.perplexity import Perplexity
from ._metrics.quantiles import Quantiles
from ._metrics.r2 import R2
from ._metrics.ranking import Ranking
from ._transport import world as _world

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from ._base.types import Figures
    from ._explain.explanation import Explanation
    from ._figures.comparison import Compared

__all__ = [
    "AUC",
    "CTR",
    "R2",
    "Accuracy",
    "Background",
    "Binary",
    "Calibration",
    "ClassId",
    "ClassScores",
    "Classification",
    "Counter",
    "Counts",
    "ErrorBars",
    "ExactAUC",
    "FleetMetricsError",
    "GroupedAUC",
    "InputError",
    "Key",
    "LaunchError",
    "Max",
    "Mean",
    "Meaning",
    "Metric",
    "Min",
    "MismatchError",
    "Moments",
    "MultiLabel",
    "MulticlassAUC",
    "PassAtK",
    "Perplexity",
    "PrecisionRecall",
    "Probability",
    "Quantiles",
    "RankError",
    "RankedRows",
    "Ranking",
    "Real",
    "Regression",
    "RowMetric",
    "RowsBy",
    "Scope",
    "Score",
    "Segments",
    "Sliced",
    "StatFileError",
    "Sum",
    "Windowed",
    "__version__",
    "aggregate",
    "compare",
    "explain",
    "fleet",
    "global_scope",
    "history",
    "load",
]


def aggregate(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    allow_partial: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
) -> Figures:
    """Give the figures of stat files, as `fleet.compute` would have given them. It never starts MPI.

    Args:
        paths: A stat file or a dump's folder, or several, which add up.
        allow_partial: Whether to accept a dump that lacks some ranks. It adds the figure `missing_ranks`.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows over all ranks.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> _ = fleet.dump(metric, "stats/day-1")
        >>> fm.aggregate("stats/day-1", only="mean")
        {'mean': 2.0}
    """
    from ._jobs.aggregate import figures

    return figures(paths, allow_partial, only, min_count)


def compare(
    baseline: str | PathLike[str] | Iterable[str | PathLike[str]],
    candidate: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    different_rows: bool = False,
) -> Compared:
    """Give what `fleet.compare` would have given, from the stat files of two runs, whatever their world sizes.

    Each figure that both have gives `<figure>/baseline`, `/candidate` and `/diff`. With `ErrorBars` it also gives
    the paired `/low`, `/high`, `/p` and `/detectable`, and a verdict in the result's `verdicts`.

    Args:
        baseline: A stat file or a dump's folder, or several, which add up.
        candidate: Those of the other model.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows over all ranks.
        different_rows: Says that the two are separate samples of one traffic, as in an A/B test. Without it, rows,
            units, labels, weights or slices that differ are a `MismatchError`.

    Example:
        >>> for name, pred in (("old", [1, 0]), ("new", [1, 1])):
        ...     metric = fm.Accuracy()
        ...     metric.update(pred, [1, 1])
        ...     _ = fleet.dump(metric, f"stats/{name}")
        >>> fm.compare("stats/old", "stats/new")["acc/diff"]
        0.5
    """
    from ._jobs.compare import compare_files

    return compare_files(baseline, candidate, only, min_count, different_rows)


def explain(
    path: str | PathLike[str] | Iterable[str | PathLike[str]],
    candidate: str | PathLike[str] | Iterable[str | PathLike[str]] | None = None,
    *,
    figure: str | None = None,
) -> Explanation:
    """What `fleet.explain` would have given, from the dumps or checkpoints of one run or two.

    Args:
        path: The stat files of a metric or a scope that holds `Segments`. With a candidate, this is the baseline.
        candidate: Those of the other side.
        figure: The figure to explain, such as `"click/logloss"`. By default it is the metric's main one.

    Example:
        >>> import tempfile
        >>> metric, shop = fm.Segments(fm.Regression(), by="shop"), np.arange(4000) % 4
        >>> metric.update(1 + 4 * (shop == 3), np.zeros(4000), shop=shop)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = fleet.dump(metric, folder)
        ...     [each["segment"] for each in fm.explain(folder)]
        [{'shop': 3}]
    """
    from ._explain.explaining import explain_files

    return explain_files(path, candidate, figure)


def load(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]], *, allow_partial: bool = False
) -> _typing.Any:
    """Give the merged metric or scope of stat files, as for its curves. It need not be declared first.

    Args:
        paths: A stat file or a dump's folder, or several, which add up.
        allow_partial: Whether to accept a dump that lacks some ranks.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> _ = fleet.dump(metric, "stats/day-1")
        >>> fm.load("stats/day-1").compute_local()["max"]
        3.0
    """
    from ._jobs import aggregate

    return aggregate.load(paths, allow_partial)


def history(run: str | PathLike[str], *, only: str | Iterable[str] | None = None) -> list[Figures]:
    """Give a dict for each step of a run, with `step`, `time` and the figures, ready for `pandas.DataFrame`.

    It may be called while the job writes. `time` is in seconds since the epoch, and a figure that is itself named
    `step` or `time` becomes `figures/step` or `figures/time`. Calls at one step join into one dict. What is damaged
    or incomplete is left out, and named in a warning.

    Args:
        run: A folder that `fleet.record` writes to, or one of dumps or checkpoints. If no dump has a step, the
            number in each folder's name serves.
        only: A glob, or a list of them. One that matches no figure of the run is an error.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> _ = fleet.record(metric, "runs/first", step=10)
        >>> fleet.finish("runs/first")
        >>> fm.history("runs/first", only="mean")
        [{'step': 10, 'time': ..., 'mean': 2.0}]
    """
    from ._jobs.history import history

    return history(run, only)


# Tracebacks and pickles then show the public names.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__

_world.WORLD.install()
_legacy.install()
