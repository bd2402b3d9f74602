"""True global metrics for multi-process training jobs."""

from __future__ import annotations

import typing as _typing

from . import fleet
from ._engine import old_pickles as _old_pickles
from ._engine.background import Background
from ._engine.counter import Counter
from ._engine.error_bars import ErrorBars
from ._engine.fields import Counts, Max, Min, Moments, Sum
from ._engine.metric import Metric
from ._engine.row_fields import RankedRows, RowsBy
from ._engine.row_metric import RowMetric
from ._engine.scope import Scope, global_scope
from ._engine.sliced import Sliced
from ._engine.windowed import Windowed
from ._errors import FleetMetricsError, InputError, LaunchError, MismatchError, RankError, StatFileError
from ._figures.meanings import Meaning
from ._inputs.columns import Binary, ClassId, ClassScores, Key, Probability, Real, Score
from ._metrics.accuracy import Accuracy, PrecisionRecall
from ._metrics.averages import Mean, Regression
from ._metrics.bucketed import AUC, CTR
from ._metrics.calibration import Calibration
from ._metrics.class_aucs import MulticlassAUC, MultiLabel
from ._metrics.classification import Classification
from ._metrics.exact_auc import ExactAUC, GroupedAUC
from ._metrics.perplexity import Perplexity
from ._metrics.quantiles import Quantiles
from ._metrics.r2 import R2
from ._metrics.ranking import Ranking
from ._transport import world as _world
from ._version import VERSION as __version__

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from ._figures.comparison import Compared
    from ._types import Figures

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
    "Sliced",
    "StatFileError",
    "Sum",
    "Windowed",
    "__version__",
    "aggregate",
    "compare",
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
    """The figures of stat files, or of directories of them, as `fleet.compute` would have given them.

    `allow_partial` accepts a dump that lacks some ranks, and adds the figure `missing_ranks`.
    """
    from ._jobs.aggregate import figures

    return figures(paths, allow_partial, only, min_count)


def compare(
    baseline: str | PathLike[str] | Iterable[str | PathLike[str]],
    candidate: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
) -> Compared:
    """What `fleet.compare` would have given, from the stat files of two runs, whatever their world sizes."""
    from ._jobs.compare import compare_files

    return compare_files(baseline, candidate, only, min_count)


def load(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]], *, allow_partial: bool = False
) -> _typing.Any:
    """The merged metric or scope of stat files, as for its curves. It need not be declared first."""
    from ._jobs import aggregate

    return aggregate.load(paths, allow_partial)


def history(run: str | PathLike[str], *, only: str | Iterable[str] | None = None) -> list[Figures]:
    """One dict for each step of a run, with `step`, `time` and the figures. `only` is a glob, or several.

    `run` is a folder that `fleet.record` writes to, or one of dumps or checkpoints. What is damaged or
    incomplete is left out, and named in a warning.
    """
    from ._jobs.history import history

    return history(run, only)


# Tracebacks and pickles then show the public names.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__

_world.WORLD.install()
_old_pickles.install()
