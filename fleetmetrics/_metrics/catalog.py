"""Builds an empty state from a stat file's spec. Only the classes named here can come of it."""

from __future__ import annotations

from .._scope import Scope
from .._state.counter import Counter
from .._state.part import Part
from .._types import Figures, Spec
from .averages import Mean, Regression
from .base import Metric
from .bucketed import AUC, CTR
from .classification import Accuracy, PrecisionRecall
from .evaluation import Evaluation
from .paddle_counters import PaddleCounters
from .ranking import ExactAUC, GroupedAUC
from .sliced import Sliced
from .windowed import Windowed

_PLAIN = (
    AUC,
    CTR,
    Accuracy,
    PrecisionRecall,
    Regression,
    Mean,
    ExactAUC,
    GroupedAUC,
    Evaluation,
    PaddleCounters,
)
_KINDS: dict[str, type[Metric]] = {kind.__name__: kind for kind in (*_PLAIN, Sliced, Windowed)}


class Stored(Metric):
    """A user's metric without its code. Its figures are its counters."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._parts.update({name: build(inner) for name, inner in spec["parts"].items()})

    def calculate(self) -> Figures:
        return self._figures_of_parts("")

    def _describe(self) -> Spec:
        return self._spec


def build(spec: Spec) -> Part:
    kind = spec["kind"]
    if kind == "Counter":
        return Counter(spec["shape"], spec["dtype"], spec["reduce"])
    if kind == "Scope":
        return Scope({name: build(inner) for name, inner in spec["parts"].items()})
    if kind == "Custom":
        return Stored(spec)
    return _KINDS[kind](*([build(spec["metric"])] if "metric" in spec else []), **spec["options"])
