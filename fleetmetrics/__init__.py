"""True global metrics for multi-process training jobs."""

from __future__ import annotations

import typing as _typing

from . import fleet
from ._errors import FleetMetricsError, InputError, LaunchError, MismatchError, RankError, StatFileError
from ._metrics.averages import Mean, Regression
from ._metrics.base import Metric
from ._metrics.bucketed import AUC, CTR
from ._metrics.classification import Accuracy, PrecisionRecall
from ._metrics.ranking import ExactAUC, GroupedAUC
from ._metrics.sliced import Sliced
from ._metrics.windowed import Windowed
from ._scope import Scope, global_scope
from ._state.counter import Counter
from ._transport import world as _world
from ._version import VERSION as __version__

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from ._types import Figures

__all__ = [
    "AUC",
    "CTR",
    "Accuracy",
    "Counter",
    "ExactAUC",
    "FleetMetricsError",
    "GroupedAUC",
    "InputError",
    "LaunchError",
    "Mean",
    "Metric",
    "MismatchError",
    "PrecisionRecall",
    "RankError",
    "Regression",
    "Scope",
    "Sliced",
    "StatFileError",
    "Windowed",
    "__version__",
    "aggregate",
    "fleet",
    "global_scope",
    "history",
]


def aggregate(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]], *, allow_partial: bool = False
) -> Figures:
    """The figures of stat files, or of directories of them, as `fleet.compute` would have given them.

    `allow_partial` accepts a dump that lacks some ranks, and adds the figure `missing_ranks`.
    """
    from ._jobs.aggregate import figures

    return figures(paths, allow_partial)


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
