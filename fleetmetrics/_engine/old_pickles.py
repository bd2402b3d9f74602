"""Opens the metrics, scopes and counters that release 0.1 pickled, as in a job's checkpoint.

Such a pickle holds that release's attributes, and names some of its private classes. The parts of a metric are
unpickled, and so converted, before the metric itself.
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._inputs.keys import Keys
from .._state import rows, window
from .._state.change import NOW
from .._state.delta import Whole
from .._state.store import Branch, Provenance
from .._state.texts import Texts
from .counter import Counter
from .holder import CONVERTERS, Holder, parts_of, state_of
from .metric import KINDS
from .scope import Scope
from .sliced import Sliced
from .windowed import Windowed

#: The options of the metrics that release 0.1 had.
_OPTIONS = {
    "AUC": ("num_thresholds", "from_logits"),
    "CTR": ("num_thresholds", "from_logits"),
    "Accuracy": ("k", "threshold"),
    "PrecisionRecall": ("num_classes", "threshold"),
}
#: The attributes in which it kept what is now in a store.
_REPLACED = ("_parts", "_origins", "_is_global", "_array", "_reduce")


class Attributes(SimpleNamespace):
    """Stands in for each of the private classes."""


def install() -> None:
    for module, names in ((rows, ("ScoreRows", "GroupRows", "Table")), (window, ("Window",))):
        vars(module).update(dict.fromkeys(names, Attributes))
    gone: Any = SimpleNamespace(Keyed=Attributes, _Replay=Attributes)
    sys.modules.update(dict.fromkeys(("fleetmetrics._state.keyed", "fleetmetrics._metrics.windowed"), gone))
    CONVERTERS.append(_convert)


def _convert(holder: Any, old: dict[str, Any]) -> None:
    base = next((kind for kind in type(holder).__mro__ if KINDS.get(kind.__name__) is kind), None)
    if isinstance(holder, Counter):
        Counter.__init__(holder, old["_array"].shape, old["_array"].dtype, old["_reduce"])
        state_of(holder).add(state_of(holder).imported({"": old["_array"]}, ""), None, NOW)
    elif isinstance(holder, Scope):
        Scope.__init__(holder, old["_parts"])
    elif base is Sliced:
        _convert_slices(holder, old["_overall"], old["_slices"])
    elif base is Windowed:
        _convert_window(holder, old["_window"])
    elif base is not None:
        options = {name: old["_options"][name] for name in (*_OPTIONS.get(base.__name__, ()), "nan_policy")}
        base.__init__(holder, **options)
    store = state_of(holder)
    if base not in (Sliced, Windowed):
        for name, part in old.get("_parts", {}).items():
            _take_part(holder, name, part)
        vars(holder).update(
            {
                name: value
                for name, value in old.items()
                if name not in _REPLACED and not isinstance(value, Attributes)
            }
        )
    is_global = any(getattr(part, "_is_global", False) for part in old.get("_parts", {}).values())
    store.provenance = Provenance(old.get("_origins", frozenset()), old.get("_is_global", is_global))


def _take_part(holder: Holder, name: str, part: Any) -> None:
    store = state_of(holder)
    assert isinstance(store, Branch)
    if isinstance(part, Holder):
        parts_of(holder)[name], store.children[name] = part, state_of(part)
        return
    for side, table in part.tables.items():
        chunks = [
            {n: Texts.of(v.tolist()) if n == "text" else v for n, v in chunk.items()}
            for chunk in table.chunks
        ]
        store.children[name].children[side].append(chunks, NOW)


def _convert_slices(sliced: Any, overall: Holder, old: Attributes) -> None:
    type(sliced).__init__(sliced, old.template)
    stores = state_of(sliced).children  # type: ignore[attr-defined]
    stores["overall"].become(state_of(overall), NOW)
    numbers, inner = stores["slices"].admit(Keys(np.arange(len(old.members)), list(old.members)), NOW)
    for number, member in zip(numbers, old.members.values(), strict=True):
        inner.children[""].add(state_of(member), number[None], NOW)
    if ":rows" in inner.children:  # They were not counted, so no slice is taken for small.
        inner.children[":rows"].array[numbers] = np.inf


def _convert_window(windowed: Any, old: Attributes) -> None:
    type(windowed).__init__(windowed, old.template, old.size)
    store = state_of(windowed).children["window"]  # type: ignore[attr-defined]
    for update in old.updates:
        if isinstance(update, Attributes):
            windowed.update(*update.args, **update.kwargs)
        else:
            store.append(Whole(state_of(old.template).imported(update, "")), NOW)
