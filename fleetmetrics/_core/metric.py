"""The base of every metric, ours and users'."""

from __future__ import annotations

import copy
import functools
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from .. import _kernels
from .._base.errors import InputError
from .._base.types import Figures, Spec
from .._figures.reasons import NO_ROWS
from .._kernels.twin_sample import IS_DONE
from .._storage.change import LOCK, Change, atomically
from .._storage.pending import take_in
from .._storage.scratch import RUNNING, is_being_updated, join_update, run_apart, target
from .._storage.store import Store
from .counter import Counter
from .layout import Entry, Home, Layout, joined
from .meshes import DTENSORS, own_arguments
from .metric_or_scope import MetricOrScope
from .options import constructor_arguments
from .own_figures import may_hold_results
from .own_update import sample_of
from .part import Part, layout_of, parts_of, plan_of
from .plan import Plan
from .signature import Signature, signature_of_update
from .untraced import untraced

M = TypeVar("M", bound="Metric")
F = TypeVar("F", bound=Callable[..., Any])
K = TypeVar("K", bound=type["Metric"])

#: The classes that a stat file may name. Nothing else is ever built from a file.
KINDS: dict[str, type[Metric]] = {}
_OWN_UPDATES: weakref.WeakSet[Callable[..., object]] = weakref.WeakSet()
#: What the core keeps on a metric. A pickle holds none of these as they are.
_OF_THE_CORE = (
    "_own_store",
    "_parts",
    "_parts_version",
    "_declaration",
    "_declared_options",
    "_field_counters",
)


def built_in(kind: K) -> K:
    """Let stat files name this class, and build it again from its options."""
    KINDS[kind.__name__] = kind
    return kind


def built_in_base(kind: type) -> type[Metric] | None:
    """Give the built-in class that this one is, or extends."""
    return next((base for base in kind.__mro__ if KINDS.get(base.__name__) is base), None)  # type: ignore[return-value]


def has_own_update(kind: type[Metric]) -> bool:
    return kind.update in _OWN_UPDATES


class _NoCompute:
    """Makes `metric.compute` say what to call. A `__getattr__` would slow every attribute of every update."""

    def __get__(self, metric: object, kind: type) -> NoReturn:
        raise AttributeError(
            "A metric has no compute(): call compute_local() for this rank's figures, or fleet.compute(metric) "
            "for the global ones."
        )


class Metric(MetricOrScope):
    """What every metric is. To write one whose figures come from sums over rows, extend `RowMetric`.

    For a metric made of other metrics, extend this class: assign metrics and `self.counter(...)` to attributes, and
    write `update` and `calculate`. `update` may only add to them, and within `calculate` all of them are global.

    Args:
        nan_policy: `"raise"` or `"omit"`, which your `update` reads as `self.nan_policy`.

    Example:
        >>> class Lift(fm.Metric):
        ...     def __init__(self):
        ...         self.model, self.baseline = fm.ExactAUC(), fm.ExactAUC()
        ...
        ...     def update(self, pred, baseline, label):
        ...         self.model.update(pred, label)
        ...         self.baseline.update(baseline, label)
        ...
        ...     def calculate(self):
        ...         return {"lift": self.model.compute_local()["auc"] - self.baseline.compute_local()["auc"]}
        >>> Lift()([0.1, 0.9], [0.5, 0.5], [0, 1])
        {'lift': 0.5}
    """

    #: Whether users may extend it. No stat file could be read back as a subclass of one that keeps rows.
    _is_final: ClassVar[bool] = False
    #: That of its fields. It is empty in a metric that declares none, and still carries the metric's marks.
    _own_store: Store
    _options: Spec
    _argument_texts: Spec
    _nan_policy = "raise"
    #: Set where a user's update was given a policy, until something has looked at it.
    _nan_policy_is_unread = False
    #: The plain attributes in which an update might keep its results, as they were before the first.
    _before_updates: dict[str, object] | None = None

    if not TYPE_CHECKING:
        compute = _NoCompute()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if any(vars(base).get("_is_final") for base in cls.__mro__[1:]):
            raise InputError(
                f"{cls.__name__} cannot extend a metric that keeps rows, slices or a window, since no stat file "
                "could be read back as it. Subclass fm.Metric, and assign that metric to an attribute."
            )
        # It may come from a mixin, so look it up as a call would.
        if cls.update not in _COMMON_UPDATES and not has_own_update(cls):
            cls.update = _all_or_nothing(cls.update)  # type: ignore[method-assign]

    def __new__(cls: type[M], *args: Any, **kwargs: Any) -> M:
        # Here, so that a subclass that never calls super().__init__() still works.
        self = object.__new__(cls)
        # Our own constructors name their options, and leave out newer ones that are not used.
        is_ours = (
            cls.__init__ is (built_in_base(cls) or Metric).__init__ or cls.__init__ in _BASE_CONSTRUCTORS
        )
        options, arguments = ({}, {}) if is_ours else constructor_arguments(cls, args, kwargs)
        vars(self).update(
            _own_store=Store({}), _parts={}, _parts_version=[0], _options=options, _argument_texts=arguments
        )
        return self

    def __init__(self, *, nan_policy: str = "raise") -> None:
        self._choose_nan_policy(nan_policy)

    def _is_built_in(self) -> bool:
        return KINDS.get(type(self).__name__) is type(self)

    def _has_own_code(self) -> bool:
        return not self._is_built_in()

    def _choose_nan_policy(self, policy: str) -> None:
        if policy not in ("raise", "omit"):
            raise InputError(f"nan_policy is {policy!r}. It must be 'raise' or 'omit'.")
        self._nan_policy = self._options["nan_policy"] = policy
        self._nan_policy_is_unread = True
        self._outdate_plan()

    @property
    def nan_policy(self) -> str:
        """What a NaN does: with "raise" it is an error, and with "omit" its row is skipped."""
        vars(self)["_nan_policy_is_unread"] = False
        return self._nan_policy

    @nan_policy.setter
    def nan_policy(self, policy: str) -> None:
        if policy != self._nan_policy and not self._applies_own_nan_policy():
            raise InputError(f"nan_policy shapes this metric's state. Build a new one with {policy!r}.")
        self._choose_nan_policy(policy)

    def _applies_own_nan_policy(self) -> bool:
        return not self._is_built_in()

    def counter(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: DTypeLike = "float64", reduce: str = "sum"
    ) -> Counter:
        """Get or declare a `Counter` of this metric's state.

        Args:
            name: Its name in this metric.
            shape: The shape of its array. By default it is one number.
            dtype: "float64" or "int64". An integer counter refuses a fraction or an overflow.
            reduce: How values and ranks combine: "sum", "max" or "min".
        """
        if self._is_built_in() and name not in self._named_parts():
            raise InputError(
                f"{type(self).__name__} has no counter {name!r}. Add it to a Scope, or subclass."
            )
        return self._counter(name, shape, dtype, reduce)

    @untraced
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch of this rank's rows. Calling the metric itself does so too, and gives that batch's own figures.

        All of the batch is added or none, whether it is refused, interrupted by a signal, or runs out of memory.
        Threads may share a metric. A wrapper takes the columns of what it wraps, and its own keys or units by name.

        Example:
            >>> fm.Accuracy()([1, 0], [1, 1], weight=[3, 1])
            {'acc': 0.75, 'count': 2}
        """
        plan = self._update_plan()
        if not plan.direct(args, kwargs):
            plan.add(plan.signature.bind(args, kwargs))

    def _update_plan(self) -> Plan:
        if not self._is_built_in():
            raise NotImplementedError(f"{type(self).__name__} must define update().")
        return plan_of(self)

    def calculate(self) -> Mapping[str, Any]:
        """Turn the state into figures. Call `compute_local` or `fleet.compute`, which call this."""
        if not self._is_built_in():
            raise NotImplementedError(f"{type(self).__name__} must define calculate().")
        return self.compute_local()

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give the reasons that a figure may be NaN, as a dict of each reason and a bool for every slot, or one for
        all.

        A person who reads the figure is shown the first that holds. That there are no rows needs no code.

        Args:
            figure: The figure's name.
            totals: As `RowMetric.figures` gets them.
        """
        return {}

    def _nan_reasons(self, figure: str) -> dict[str, bool]:
        totals = {name: part.value[None] for name, part in self._parts.items() if isinstance(part, Counter)}
        is_empty = bool(self._parts) and all(store.is_empty() for store in plan_of(self).stores)
        return {
            NO_ROWS: is_empty,
            **{why: bool(np.all(v)) for why, v in self.why_nan(figure, totals).items()},
        }

    @untraced
    def __call__(self, *args: Any, **kwargs: Any) -> Figures:
        """Update, and give the figures of this batch alone."""
        plan = plan_of(self)
        return plan.add_and_compute(plan.signature.bind(args, kwargs))

    def __setattr__(self, name: str, value: object) -> None:
        held = vars(self).get(name)
        if isinstance(held, Part):
            if value is not held:
                raise InputError(
                    f"{type(self).__name__}.{name} is state, and replacing it would hide it from the other ranks. "
                    "Change it with += or update(x)."
                )
        elif isinstance(value, Part):
            if not self._is_built_in() and not self._holds_part(value):
                self._set_part(name, value)
        elif name in (self._before_updates or ()) and not is_being_updated([self._own_store]):
            vars(self)["_before_updates"] = {**(self._before_updates or {}), name: copy.copy(value)}
        super().__setattr__(name, value)

    def _holds_part(self, part: Part) -> bool:
        own = [self._own_store, *(store for each in self._parts.values() for store in plan_of(each).stores)]
        is_field = isinstance(part, Counter) and part._own_stores()[0] in own  # noqa: SLF001
        return is_field or any(part is each for each in self._parts.values())

    def _set_part(self, name: str, part: Part | None) -> None:
        with LOCK:
            if RUNNING and part is not None:
                join_update(self._own_store, plan_of(part).stores)
            super()._set_part(name, part)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._options.items())})"

    def _own_stores(self) -> list[Store]:
        return [self._own_store]

    def _merge_spec(self, parts: Spec) -> Spec:
        if self._is_built_in():
            return {"kind": type(self).__name__, "options": self._options}
        spec = {"kind": "Custom", "name": type(self).__qualname__, "options": self._options, "parts": parts}
        return {**spec, "arguments": self._argument_texts} if self._argument_texts else spec

    def _own_entry(self) -> Entry:
        """Its own entry, as if it had no parts."""
        kind: type = type(self)
        signature = signature_of_update(kind)
        return Entry(weakref.ref(self), (), (), None, signature, True, self._is_built_in(), True, True)

    def _flat_layout(self) -> Layout:
        """Only the metric's own code feeds and reads its parts. Their entries just say what they keep."""
        layout = joined({name: layout_of(part) for name, part in list(self._parts.items())}, self._own_store)
        homes = tuple(Home(index, "") for index in range(len(layout.stores)))
        entry = self._own_entry()._replace(stores=tuple(layout.stores), homes=homes)
        parts = [each._replace(signature=None, has_figures=False, likeness=None) for each in layout.entries]
        assert isinstance(entry.signature, Signature)
        return layout._replace(
            entries=[entry, *parts], versions=[self._parts_version, *layout.versions]
        ).as_one(self._merge_spec(layout.spec["parts"]), entry.signature)

    def _run_apart(
        self, update: Callable[..., Any], args: Any, kwargs: dict[str, object]
    ) -> tuple[Any, dict[Store, Store]]:
        if self._before_updates is None:
            own = {
                n: v for n, v in vars(self).items() if n not in (*_OF_THE_CORE, "_options", "_argument_texts")
            }
            vars(self)["_before_updates"] = {n: copy.copy(v) for n, v in own.items() if may_hold_results(v)}
        found = run_apart(plan_of(self).stores, lambda: update(self, *args, **kwargs))
        if self._nan_policy_is_unread and self._applies_own_nan_policy():
            is_only_counters = all(isinstance(part, Counter) for part in parts_of(self).values())
            if is_only_counters and any(map(_holds_nan, [*args, *kwargs.values()])):
                raise InputError(
                    f"{type(self).__name__}.update took a NaN, and never read its nan_policy={self._nan_policy!r}. "
                    "Applying that is the job of a metric's own update. Extend fm.RowMetric to have it done for you."
                )
        return found

    def _constructor_options(self) -> dict[str, object]:
        """What builds a built-in metric again."""
        return self._options

    def _pickled(self) -> tuple[dict[str, object] | None, dict[str, Any]]:
        if self._is_built_in():
            return self._constructor_options(), plan_of(self).state_dict()
        attributes = {
            name: value for name, value in self._copied_attributes().items() if name not in _OF_THE_CORE
        }
        marks = sorted(plan_of(self).saved()[0].origin.marks)
        return None, {"attributes": attributes, "parts": self._parts, "marks": marks}

    def _unpickle(self, first: dict[str, Any] | None, second: dict[str, Any]) -> None:
        if self._is_built_in():
            type(self).__init__(self, **(first or {}))
            plan_of(self).load(second, type(self).__name__, stays_global=True)
        else:
            vars(self).update(second["attributes"], _parts=dict(second["parts"]))
            self._own_store.origin.marks |= frozenset(second["marks"])
            self._outdate_plan()


_COMMON_UPDATES: set[Callable[..., object]] = {Metric.update}
#: Constructors of base classes, whose arguments are no settings.
_BASE_CONSTRUCTORS: set[Callable[..., None]] = set()


def base_class(kind: K) -> K:
    _BASE_CONSTRUCTORS.add(kind.__init__)
    return kind


def describes_update(description: F) -> F:
    """Give the common `update` a built-in metric's own signature and docstring, for help() and type checkers."""
    update = functools.wraps(description)(untraced(Metric.update.__wrapped__))  # type: ignore[attr-defined]
    _COMMON_UPDATES.add(update)
    return cast(F, update)


def _holds_nan(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(isinstance(item, float) and item != item for item in value)
    is_on_host = isinstance(value, (float, np.ndarray, np.generic)) or getattr(value, "is_cpu", False) is True
    return is_on_host and bool(np.any(np.asarray(value != value)))


def _all_or_nothing(update: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an update that a user wrote, so that it runs apart and is then added in one commit."""

    @functools.wraps(update)
    def guarded(self: Metric, *args: Any, **kwargs: Any) -> Any:
        def stage(change: Change) -> None:
            for store, added in scratch.items():
                target(store).follow(added, change)

        if DTENSORS in sys.modules and (
            own := own_arguments(plan_of(self).signature.positional, args, kwargs)
        ):
            args, kwargs, counts = own
            if not counts:
                return None
        with LOCK:
            take_in(plan_of(self).stores, to_read=False)
            result, scratch = self._run_apart(update, args, kwargs)
            atomically(stage)
            if not (RUNNING or (sample := self._own_store.origin.sample).item(IS_DONE)):
                given = {**dict(zip(plan_of(self).signature.positional, args, strict=False)), **kwargs}
                _kernels.active.sample_rows(sample, *sample_of(given))
        return result

    wrapped = untraced(guarded)
    wrapped.__wrapped__ = update  # type: ignore[attr-defined]
    _OWN_UPDATES.add(wrapped)
    return wrapped
