"""Opens the metrics, scopes and counters that releases 0.1 (80588c9) and 0.2 (7e26595) pickled.

Such a pickle holds that release's private attributes, and names its private classes. Those are unpickled as
stand-ins, which only hold attributes. From them `convert` works out the public class, its options and its arrays
as `state_dict` gives them, and builds the object with public calls. Parts are converted before what holds them.
"""

from __future__ import annotations

import copy
import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from .._base.types import Array, Arrays

# The whole package is imported by the time that a pickle is opened, and only its public names are used.
fm = import_module("fleetmetrics")

#: The private classes that old pickles name, by module. A mark says which stand-in serves: see `_STAND_INS`.
_CLASSES = {
    "_engine.counter": "_CounterDefinition",
    "_engine.declared": "Declared Kernel() Layout() _Trial()",
    "_engine.error_bars": "_ErrorBarsDefinition",
    "_engine.own_code": "OwnCode",
    "_engine.parts": "Parts",
    "_engine.signature": "Signature()",
    "_engine.sliced": "_RowCounts _SlicedDefinition",
    "_engine.stored": "Stored! _Base _FieldDefinition _StoredDefinition _StoredField",
    "_engine.windowed": "_WindowedDefinition",
    "_inputs.class_columns": "Labels ReducedScores",
    "_inputs.list_columns": "Bounded EachProbability Listed Tag",
    "_metrics.evaluation": "ClassEvaluation! Evaluation! RegressionEvaluation! _SideBySide",
    "_metrics.paddle_counters": "PaddleCounters!",
    "_metrics.ranking": "_EitherForm",
    "_metrics.windowed": "_Replay",
    "_state.cells": "Cells()",
    "_state.counts": "Dense Sparse",
    "_state.delta": "Whole",
    "_state.folds": "FoldStore",
    "_state.key_table": "KeyTable",
    "_state.keyed": "Keyed",
    "_state.moments": "MomentStore",
    "_state.rows": "GroupRows RowStore ScoreRows Table",
    "_state.slices": "Limits() SliceStore",
    "_state.store": "Branch Provenance()",
    "_state.texts": "Texts",
    "_state.window": "Window WindowStore",
}
#: The built-in metrics, with the options that 0.1 had. Those of 0.2 follow a "|".
_BUILT_INS = {
    "AUC": "num_thresholds from_logits | negative_rate soft_labels",
    "CTR": "num_thresholds from_logits | negative_rate soft_labels",
    "Accuracy": "k threshold | class_axis ignore_index",
    "PrecisionRecall": "num_classes threshold | class_axis ignore_index",
    "Regression": "",
    "Mean": "",
    "ExactAUC": "",
    "GroupedAUC": "",
    "Calibration": "| bins from_logits class_axis ignore_index",
    "Classification": "| num_classes per_class threshold class_axis ignore_index",
    "MulticlassAUC": "| num_classes from_logits per_class class_axis ignore_index",
    "MultiLabel": "| num_labels from_logits threshold per_class class_axis ignore_index",
    "Perplexity": "| class_axis ignore_index",
    "Quantiles": "| q relative_error",
    "R2": "| outputs",
    "Ranking": "| k gain",
}
#: The arguments of each column and field, which it kept as attributes of the same names.
_DECLARATIONS = {
    "ClassId": "classes ignore_index",
    "ClassScores": "class_axis",
    "Counts": "shape dense",
    "Max": "shape",
    "Min": "shape",
    "Moments": "shape variables",
    "Probability": "for_logits",
    "Real": "finite",
    "Sum": "shape dtype weighted may_be_infinite",
}
#: The attributes that every metric or scope had, and that are no user's.
_BOOKKEEPING = """_argument_texts _declared_layout _fused_kernel _is_global _kept _live_store _nan_policy
    _nan_policy_is_unread _options _origins _parts _watched_runs"""
# A wrapper of 0.2 pickled these methods of the metrics within it, and unpickling looks each one up.
for _method in ("_describe", "_list_terms", "_own_spec", "_watched_terms"):
    setattr(fm.Metric, _method, None)
#: The endings of the names in a `state_dict` that say where its rows are from.
_NOTES = (":merged", ":marks")
#: What a column holds in the rows that came without it.
_ROW_DEFAULTS = {"weight": np.float64(1), "unsigned": np.False_, "slot": np.int64(0)}


class Remainder(NamedTuple):
    """What a pickle holds that no public call can set. The caller of `convert` keeps it."""

    #: For a user's class, the `options` and the `arguments` of its spec. For any other, None.
    options: dict[str, Any] | None
    arguments: dict[str, str] | None
    #: The marks by which its rows are known in stat files.
    marks: frozenset[int]
    #: Whether it holds the rows of every rank, as what `fleet.merged` gives does.
    is_merged: bool


# The stand-ins


class Attributes:
    """Stands in for an object that is only read."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Items(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *items: Any) -> Items:
        return super().__new__(cls, items)


class Loaded:
    """Stands in for a class with no public name, which only `fm.load` gave."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        convert(self, old)


_STAND_INS: dict[str, type] = {"": Attributes, "()": Items, "!": Loaded}
_MODULES = {
    f"fleetmetrics.{module}": {
        name: type(name, (_STAND_INS[mark],), {}) for name, mark in re.findall(r"(\w+)(\S*)", classes)
    }
    for module, classes in _CLASSES.items()
}
_LOADED = {
    name for classes in _MODULES.values() for name, kind in classes.items() if issubclass(kind, Loaded)
}


def is_named(module: str) -> bool:
    """Whether old pickles name this module, or one within it."""
    return any(f"{each}.".startswith(f"{module}.") for each in _MODULES)


def stand_ins(module: str) -> dict[str, type]:
    return _MODULES.get(module, {})


def fill(module: ModuleType) -> None:
    """Put the stand-ins in a module that is gone."""
    vars(module).update(stand_ins(module.__name__))
    if module.__name__ == "fleetmetrics._state":
        # A pickle of 0.2 names this first. The modules that are still there may have lost classes too.
        for name in _MODULES:
            if name.startswith(("fleetmetrics._inputs", "fleetmetrics._metrics")):
                held = vars(import_module(name))
                held.update({**stand_ins(name), **held})


# The conversion

#: The objects of 0.1 that held every rank's rows. It marked only the innermost, which are converted first.
_MERGED: WeakValueDictionary[int, object] = WeakValueDictionary()


def convert(obj: Any, old: dict[str, Any]) -> Remainder:
    """Fill a metric, scope or counter that has just been made, from the attributes that a release pickled."""
    marks, is_merged = _provenance(old)
    is_users = not type(obj).__module__.startswith("fleetmetrics")
    if is_merged:
        _MERGED[id(obj)] = obj
    if not is_users and type(obj).__name__ in _LOADED:
        _load_as_file(obj, old)
    elif isinstance(obj, fm.Counter):
        _build_counter(obj, old, is_merged)
    elif isinstance(obj, fm.Scope):
        fm.Scope.__init__(obj, old["_parts"])
        _take_attributes(obj, old, {})
    else:
        if not vars(obj):  # Protocols 0 and 1 skip `__new__`.
            vars(obj).update(vars(fm.Metric.__new__(type(obj))))
        arrays = _build_metric(obj, old, is_users)
        fm.Metric.load_state_dict(obj, {**arrays, ":merged": np.ones(1, bool)} if is_merged else arrays)
    if is_users and isinstance(obj, fm.Metric):
        return Remainder(old["_options"], old.get("_argument_texts", {}), marks, is_merged)
    return Remainder(None, None, marks, is_merged)


def _provenance(old: dict[str, Any]) -> tuple[frozenset[int], bool]:
    if "_live_store" in old:
        store = old["_live_store"]
        return getattr(store, "provenance", (frozenset(),))[0], _holds_all_ranks(store)
    parts = old.get("_parts", {}).values()
    within = any(id(part) in _MERGED or vars(part).get("_is_global", False) for part in parts)
    return old.get("_origins", frozenset()), within or old.get("_is_global", False)


def _holds_all_ranks(store: Any) -> bool:
    within = getattr(store, "children", {}).values()
    return getattr(store, "provenance", (None, False))[1] or any(map(_holds_all_ranks, within))


def _build_counter(counter: Any, old: dict[str, Any], is_merged: bool) -> None:
    store = old.get("_live_store")
    array, rule = (old["_array"], old["_reduce"]) if store is None else (store.array[0, ...], store.rule)
    fm.Counter.__init__(counter, array.shape, array.dtype, rule)
    merged = {"it:merged": np.ones(1, bool)} if is_merged else {}
    fm.Scope({"it": counter}).load_state_dict({"it": array, **merged})


def _build_metric(metric: Any, old: dict[str, Any], is_users: bool) -> Arrays:
    """Give it its options, parts and attributes. Gives the arrays that it is then to load."""
    if isinstance(metric, (fm.Sliced, fm.Windowed, fm.ErrorBars)):
        arrays = _build_wrapper(metric, old)
    else:
        _construct(metric, old)
        arrays = _exported(old["_live_store"]) if "_live_store" in old else _first_arrays(old["_parts"])
    if is_users:
        _take_attributes(metric, old, _take_parts(metric, old))
    else:
        _take_attributes(metric, {name: each for name, each in old.items() if name[0] != "_"}, {})
    return arrays


def _construct(metric: Any, old: dict[str, Any]) -> None:
    """Run the constructor of the public class that it is, or that it extends. A user's own is never run."""
    policy = {"nan_policy": old["_nan_policy"]} if "_nan_policy" in old else {}
    kinds = {getattr(fm, name): names for name, names in _BUILT_INS.items()}
    if base := next((kind for kind in type(metric).__mro__ if kind in kinds), None):
        names = (kinds[base] if "_live_store" in old else kinds[base].partition("|")[0]).replace("|", "")
        base.__init__(metric, **{name: _option(name, old) for name in names.split()}, **policy)  # type: ignore[misc]
    elif "_declared_layout" in old:
        columns, fields = ({n: _declared(v) for n, v in each.items()} for each in old["_declared_layout"][:2])
        fm.RowMetric.__init__(metric, columns=columns, fields=fields, options=old["_options"], **policy)
    elif policy:
        fm.Metric.__init__(metric, **policy)


def _option(name: str, old: dict[str, Any]) -> Any:
    """Four options were left out at their defaults, and a subclass may have its own argument of such a name."""
    match name:
        case "negative_rate":
            return old["_rate"] if old["_rate"] < 1 else None
        case "soft_labels":
            return old["_is_soft"]
        case "class_axis":
            return old["_declared_layout"][0]["pred"].class_axis
        case "ignore_index":
            label = vars(old["_declared_layout"][0]["label"])
            return vars(label["each"])[name] if "each" in label else label[name]
    return old["_options"][name]


def _declared(old: Any) -> Any:
    """Build a column or a field anew, since it was unpickled with the attributes of its release."""
    kind, held = type(old), vars(old)
    if kind.__module__ != "fleetmetrics":
        return old
    if kind is fm.RowsBy:
        types = {name: {"f": float, "i": int, "b": bool}[code] for name, code in held["kinds"].items()}
        return kind(held["key"], types, order=held["order"])
    return kind(**{name: held[name] for name in _DECLARATIONS.get(kind.__name__, "").split()})


def _build_wrapper(wrapper: Any, old: dict[str, Any]) -> Arrays:
    options = old["_options"]
    if "_window" in old:
        fm.Windowed.__init__(wrapper, old["_window"].template, **options)
        return _first_window(old["_window"])
    if "_slices" in old:
        fm.Sliced.__init__(wrapper, old["_slices"].template, **options)
        return _first_slices(old["_overall"], old["_slices"])
    stores = old["_live_store"].children
    if "slices" in stores:
        options = {**options, "max_bytes": stores["slices"].limits[1]}
    elif "window" in stores:
        options = {**options, "max_bytes": stores["window"].most_bytes}
    type(wrapper).__init__(wrapper, old["_wrapping"].template, **options)
    return _exported(old["_live_store"])


def _take_parts(metric: Any, old: dict[str, Any]) -> dict[int, Any]:
    """Give a user's metric its parts. Gives the counters that take the place of old ones, by the ids of those."""
    replaced = {}
    fields = set(old["_declared_layout"][1]) if "_declared_layout" in old else set()
    built = {re.split("[/:]", name)[0] for name in fm.Metric.state_dict(metric)} | fields
    for name, part in old["_parts"].items():
        if isinstance(part, fm.Counter) and (name in built or old.get(name) is not part):
            replaced[id(part)] = metric.counter(name, part.shape, part.dtype, part.reduce)
        else:
            setattr(metric, name, part)
    return replaced


class _Replacing(dict[int, Any]):
    """A memo for `copy.deepcopy`, which notes the objects that were looked for."""

    def __init__(self, known: dict[int, Any]) -> None:
        super().__init__(known)
        self.sought: set[int] = set()

    def get(self, key: int, default: Any = None) -> Any:
        self.sought.add(key)
        return super().get(key, default)


def _take_attributes(obj: Any, old: dict[str, Any], replaced: dict[int, Any]) -> None:
    """Give it the attributes that are the user's. One that leads to a replaced counter is copied to lead to the new."""
    kept = {id(each): each for each in (obj, *old.get("_parts", {}).values())}
    for name, value in old.items():
        if name in _BOOKKEEPING.split() or name in vars(obj):
            continue
        if replaced:
            moved = copy.deepcopy(value, memo := _Replacing({**kept, **replaced}))
            value = value if memo.sought.isdisjoint(replaced) else moved
        vars(obj)[name] = value


def _load_as_file(obj: Any, old: dict[str, Any]) -> None:
    """Make it what `fm.load` gives for its state."""
    kind = type(obj).__name__
    spec = old.get("_stored_spec") or {"kind": kind, "options": old["_options"]}
    if kind == "RegressionEvaluation":
        spec.update(kind="Regression", extended_by=kind)
    arrays: dict[str, Any] = {f"state/{name}": each for name, each in _exported(old["_live_store"]).items()}
    manifest = {
        **{
            "format": "fleetmetrics",
            "version": 1,
            "written_by": "0.2.0",
            "spec": spec,
            "arrays": len(arrays),
        },
        **{"rank": None, "world_size": None, "step": None, "missing_ranks": 0, "ids": [os.urandom(8).hex()]},
        "origins": {"": [f"{mark:016x}" for mark in _provenance(old)[0]]},
    }
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file, manifest=np.array(json.dumps(manifest).encode()), **arrays)
        file.flush()
        loaded = fm.load(file.name)
    object.__setattr__(obj, "__class__", type(loaded))
    vars(obj).clear()
    vars(obj).update(vars(loaded))


# The arrays of format 1, which docs/stat-files.md describes


def _join(path: str, name: str) -> str:
    return f"{path}/{name}" if path and name else path or name


def _texts(texts: Iterable[str]) -> Array:
    return np.frombuffer(
        b"".join(text.encode("utf-8", "surrogatepass") + b"\xff" for text in texts), np.uint8
    )


def _stack(path: str, items: list[Arrays]) -> Arrays:
    arrays = {f"{path}:items": np.array([len(items)], np.int64)}
    for name in sorted({name for item in items for name in item}):
        arrays[f"{path}:data/{name}"] = np.concatenate([item[name] for item in items if name in item])
        lengths = [len(item[name]) if name in item else -1 for item in items]
        arrays[f"{path}:lengths/{name}"] = np.array(lengths, np.int64)
    return arrays


def _keys(path: str, keys: list[Any], columns: Iterable[str] = ()) -> Arrays:
    parts = [key if type(key) is tuple else (key,) for key in keys]
    kinds = [type(part) is int for part in parts[0]] if parts else [False]
    return {
        f"{path}:keys": _texts(str(part) for key in parts for part in key),
        f"{path}:integer_keys": np.array(kinds),
        **({f"{path}:columns": _texts(columns)} if len(kinds) > 1 else {}),
    }


def _rows(chunks: list[dict[str, Any]], first_column: str, path: str, slots: int) -> list[Arrays]:
    """Give the kept rows of each slot."""

    def column(chunk: dict[str, Any], name: str) -> Array:
        values = chunk[name] if name in chunk else np.full(len(chunk[first_column]), _ROW_DEFAULTS[name])
        return values if isinstance(values, np.ndarray) else np.array(values.distinct, object)[values.codes]

    chunks = chunks or [{first_column: np.empty(0, np.float32)}]
    names = {name: None for chunk in chunks for name in (*chunk, "slot")}
    table = {name: np.concatenate([column(chunk, name) for chunk in chunks]) for name in names}
    slot = table.pop("slot")
    order = np.argsort(slot, kind="stable")
    return [
        {_join(path, n): _texts(v[order[a:b]]) if n == "text" else v[order[a:b]] for n, v in table.items()}
        for a, b in pairwise(slot[order].searchsorted(np.arange(slots + 1)))
    ]


# The stores of 0.2. Each had a leading axis of slots, one for each key and fold.


def _exported(store: Any, path: str = "", is_in_stack: bool = False) -> Arrays:
    """Give the arrays of a store of one slot."""
    match type(store).__name__:
        case "Branch":
            within = (
                _exported(each, _join(path, name), is_in_stack) for name, each in store.children.items()
            )
            return {name: array for arrays in within for name, array in arrays.items()}
        case "Dense" if not is_in_stack:
            return {path: store.array[0, ...]}
        case "WindowStore":
            return _stack(path, [_exported(update.store, "", True) for update in store.updates])
        case "FoldStore":
            return {**_stack(path, _slots(store.inner, "", store.folds)), **_slices(store.inner, path)}
        case "SliceStore":
            return _slices(store, path)
    return _slots(store, path, 1)[0]


def _slices(store: Any, path: str) -> Arrays:
    """Give the keys and the stack of each store of slices within this one."""
    if type(store).__name__ != "SliceStore":
        within = (_slices(each, _join(path, name)) for name, each in getattr(store, "children", {}).items())
        return {name: array for arrays in within for name, array in arrays.items()}
    numbers, folds = store.table.slots, store.slots
    keys, slots = sorted(numbers), _slots(store.inner, "", len(numbers) * folds)
    items = [slots[numbers[key] * folds + fold] for key in keys for fold in range(folds)]
    return {**_keys(path, keys, store.table.columns), **_stack(path, items)}


def _slots(store: Any, path: str, slots: int) -> list[Arrays]:
    """Give each slot as the item of a stack."""
    match type(store).__name__:
        case "Branch":
            within = [_slots(each, _join(path, name), slots) for name, each in store.children.items()]
            return [{n: v for each in within for n, v in each[slot].items()} for slot in range(slots)]
        case "SliceStore":  # It has a stack of its own.
            return [{}] * slots
        case "RowStore":
            return _rows(store.chunks, next(iter(store.columns)), path, slots)
        case "MomentStore":
            return [{path: record.reshape(-1)} for record in store.records[:slots]]
    at, values, size = _cells(store)
    return [
        {f"{path}:at": at[a:b] - slot * size, path: values[a:b]}
        for slot, (a, b) in enumerate(pairwise(at.searchsorted(np.arange(slots + 1) * size)))
    ]


def _cells(store: Any) -> tuple[Array, Array, int]:
    """Give the sorted places of the touched cells, their values, and the number of cells in a slot."""
    held = vars(store)
    if "array" in held:
        flat, size = store.array.reshape(-1), int(np.prod(store.array.shape[1:]))
        least, greatest = (-(2**63), 2**63 - 1) if flat.dtype.kind == "i" else (-np.inf, np.inf)
        at = np.flatnonzero(flat != {"sum": 0, "max": least, "min": greatest}[store.rule])
        return at, flat[at], size
    if held["_table"] is not None:
        at = np.flatnonzero(held["_table"])
        return at, held["_table"][at], store.size
    pieces = [held["_sorted"], *held["_loose"]]
    at, place = np.unique(np.concatenate([at.astype(np.int64) for at, _ in pieces]), return_inverse=True)
    counts = np.concatenate([np.ones(len(at)) if counts is None else counts for at, counts in pieces])
    return at, np.bincount(place, counts, len(at)).astype(np.float64), store.size


# The parts of 0.1. Each key and each update had a whole state of its own.


def _first_arrays(parts: Mapping[str, Any]) -> Arrays:
    arrays = _state_of(
        fm.Scope({name: part for name, part in parts.items() if not isinstance(part, Attributes)})
    )
    for name, part in parts.items():
        for side, table in part.tables.items() if isinstance(part, Attributes) else ():
            arrays.update(_rows(table.chunks, "score", f"{name}/{side}", 1)[0])
    return arrays


def _state_of(metric: Any) -> Arrays:
    """Give its arrays, less those that say where its rows are from."""
    return {name: array for name, array in metric.state_dict().items() if not name.endswith(_NOTES)}


def _as_item(state: Arrays, empty: Arrays) -> Arrays:
    """In a stack, a counter keeps only the elements that differ from those of the empty state."""
    item = dict(state)
    for name, untouched in empty.items():
        if untouched.size and not re.search(r":(items|integer_keys)$", name) and f"{name}:at" not in state:
            item[f"{name}:at"] = at = np.flatnonzero(state[name] != untouched)
            item[name] = state[name].reshape(-1)[at]
    return item


def _first_slices(overall: Any, keyed: Any) -> Arrays:
    keys, empty = sorted(keyed.members), _state_of(keyed.template)
    return {
        **{f"overall/{name}": array for name, array in _state_of(overall).items()},
        **_keys("slices", keys),
        **_stack("slices", [_as_item(_state_of(keyed.members[key]), empty) for key in keys]),
    }


def _first_window(window: Any) -> Arrays:
    """An update was kept as its state, or as the arguments of its call."""
    empty, items = _state_of(window.template), []
    for update in window.updates:
        if isinstance(update, Attributes):
            alone = copy.copy(window.template)
            alone.update(*update.args, **update.kwargs)
            update = _state_of(alone)
        items.append(_as_item(update, empty))
    return _stack("window", items)
