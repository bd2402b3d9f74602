"""The base of every metric, ours and users'."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar
from weakref import WeakSet

import numpy as np

from .._errors import InputError, warn
from .._inputs.batch import Batch
from .._state.change import NOW, Change, atomically
from .._state.store import Branch
from .._state.undo import all_or_nothing
from .._types import Figures, Spec
from . import stray_state
from .counter import Counter
from .definition import Definition, feed, local_table
from .holder import Holder
from .options import constructor_arguments
from .own_code import OwnCode
from .parts import Parts
from .tree import Tree

M = TypeVar("M", bound="Metric")
F = TypeVar("F", bound=Callable[..., Any])
K = TypeVar("K", bound=type["Metric"])

#: The classes that a stat file may name. Nothing else is ever built from a file.
KINDS: dict[str, type[Metric]] = {}
ENGINE_UPDATES: set[Callable[..., Any]] = set()
_OWN_UPDATES: WeakSet[Callable[..., Any]] = WeakSet()
_OWN_ATTRIBUTES = ("_live_store", "_parts", "_options", "_argument_texts", "_watched_runs")


def built_in(kind: K) -> K:
    """Let stat files name this class, and build it again from its options."""
    KINDS[kind.__name__] = kind
    return kind


def engine_update(update: F) -> F:
    """Mark an `update` that only hands its columns to the engine, and so is all or nothing already."""
    ENGINE_UPDATES.add(update)
    return update


class _NoCompute:
    """Makes `metric.compute` say what to call. A `__getattr__` would slow every attribute of every update."""

    def __get__(self, metric: object, kind: type) -> NoReturn:
        raise AttributeError(
            "A metric has no compute(): call compute_local() for this rank's figures, or fleet.compute(metric) "
            "for the global ones."
        )


class Metric(Tree):
    """What every metric is. To write one, extend `RowMetric`.

    For a metric made of other metrics, or one that no sum over rows can give, extend this class: assign metrics
    and `self.counter(...)` to attributes, and write `update` and `calculate`.
    """

    #: Whether users may extend it. No stat file could be read back as a subclass of one that keeps rows.
    _is_final: ClassVar[bool] = False
    _options: Spec
    _argument_texts: Spec
    _nan_policy = "raise"
    #: Set where a user's update was given a policy, until something has looked at it.
    _nan_policy_is_unread = False
    _watched_runs = 0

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
        if cls.update not in ENGINE_UPDATES and cls.update not in _OWN_UPDATES:
            cls.update = _undone_on_error(cls.update)  # type: ignore[method-assign]

    def __new__(cls: type[M], *args: Any, **kwargs: Any) -> M:
        # Here, so that a subclass that never calls super().__init__() still works.
        self = object.__new__(cls)
        options, arguments = ({}, {}) if self._is_built_in() else constructor_arguments(cls, args, kwargs)
        self.__dict__.update(_live_store=Branch(), _parts={}, _options=options, _argument_texts=arguments)
        return self

    def __init__(self, *, nan_policy: str = "raise") -> None:
        self._choose_nan_policy(nan_policy)

    def _is_built_in(self) -> bool:
        return KINDS.get(type(self).__name__) is type(self)

    def _choose_nan_policy(self, policy: str) -> None:
        if policy not in ("raise", "omit"):
            raise InputError(f"nan_policy is {policy!r}. It must be 'raise' or 'omit'.")
        self._nan_policy = self._options["nan_policy"] = policy
        self._nan_policy_is_unread = True

    @property
    def nan_policy(self) -> str:
        self.__dict__["_nan_policy_is_unread"] = False
        return self._nan_policy

    @nan_policy.setter
    def nan_policy(self, policy: str) -> None:
        if policy != self._nan_policy and not self._applies_own_nan_policy():
            raise InputError(f"nan_policy shapes this metric's state. Build a new one with {policy!r}.")
        self._choose_nan_policy(policy)

    def _has_own_code(self) -> bool:
        return not self._is_built_in()

    def _applies_own_nan_policy(self) -> bool:
        return not self._is_built_in()

    def counter(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: Any = "float64", reduce: str = "sum"
    ) -> Counter:
        """Get or declare a field of this metric's state."""
        if self._is_built_in() and name not in self._parts:
            raise InputError(
                f"{type(self).__name__} has no counter {name!r}. Add it to a Scope, or subclass."
            )
        return self._counter(name, shape, dtype, reduce)

    @engine_update
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch of this rank's rows."""
        raise NotImplementedError(f"{type(self).__name__} must define update().")

    def calculate(self) -> Mapping[str, Any]:
        """Turn the state into figures. Call `compute_local` or `fleet.compute`, which call this."""
        if not self._is_built_in():
            raise NotImplementedError(f"{type(self).__name__} must define calculate().")
        return self.compute_local()

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give the reasons that this figure may be NaN, each with a bool for every slot, or one for all.

        A person who reads the figure is shown the first that holds. That there are no rows needs no code.
        """
        return {}

    def __call__(self, *args: Any, **kwargs: Any) -> Figures:
        """Update, and give the figures of this batch alone."""
        definition = self._engine_definition()
        batch = Batch(definition.signature().bind(args, kwargs))
        delta, alone = definition.read(batch), self._live_store.empty()
        delta.stage(alone, None, NOW)
        figures = local_table(definition, alone).flat()

        def append(change: Change) -> None:
            both = atomically(self._live_store.copy).followed_by(alone)
            both.lent = self._live_store.lent
            self._live_store.become(both, change)

        if definition.runs_own_update:  # It may consume its arguments, or have other effects.
            atomically(append)
        else:
            feed(definition, self._live_store, batch, delta)
        return figures

    def _feed_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], definition: Definition) -> None:
        feed(definition, self._live_store, Batch(definition.signature().bind(args, kwargs)))

    def __setattr__(self, name: str, value: Any) -> None:
        held = self.__dict__.get(name)
        if isinstance(held, Holder) and value is not held:
            raise InputError(
                f"{type(self).__name__}.{name} is state, and replacing it would hide it from the other ranks. "
                "Change it with += or update(x)."
            )
        is_new_part = isinstance(value, Holder) and all(value is not part for part in self._parts.values())
        if is_new_part and not self._is_built_in():
            self._attach_part(name, value)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._options.items())})"

    def _describe(self, fields: Callable[[], Spec] = dict) -> Spec:
        """`fields` gives the specs of the declared fields that are no counters."""
        if self._is_built_in():
            return {"kind": type(self).__name__, "options": self._options}
        parts = dict(sorted({**fields(), **Parts(self._parts).specs()}.items()))
        spec = {"kind": "Custom", "name": type(self).__qualname__, "options": self._options, "parts": parts}
        return {**spec, "arguments": self._argument_texts} if self._argument_texts else spec

    def _engine_definition(self) -> Definition:
        return OwnCode(self, self._describe, None, own_update=True, own_calculate=True)

    def _watched(self, work: Callable[[], Any]) -> Any:
        """Run a user's code, and at its 1st, 2nd, 4th... run, see whether it keeps results outside the state."""
        self.__dict__["_watched_runs"] = updates = self._watched_runs + 1
        if updates & (updates - 1):
            return work()

        def plain_attributes() -> dict[str, Any]:
            return {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}

        before = stray_state.fingerprints(plain_attributes())
        result = work()
        stray_state.warn_of_changes(type(self), before, plain_attributes())
        return result

    def _run_own_update(
        self, update: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        def run() -> Any:
            result = self._watched(lambda: update(self, *args, **kwargs))
            if self._nan_policy_is_unread and self._applies_own_nan_policy():
                self._warn_of_nan([*args, *kwargs.values()])
            return result

        return all_or_nothing([self._live_store], run)[0]

    def _warn_of_nan(self, values: list[Any]) -> None:
        if all(isinstance(part, Counter) for part in self._parts.values()) and any(map(_holds_nan, values)):
            self.__dict__["_nan_policy_is_unread"] = False
            warn(
                f"{type(self).__name__}.update took a NaN, and never read its nan_policy={self._nan_policy!r}. "
                "Applying that is the job of a metric's own update. Extend fm.RowMetric to have it done for you."
            )


def _holds_nan(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(isinstance(item, float) and item != item for item in value)
    is_on_host = isinstance(value, (float, np.ndarray, np.generic)) or getattr(value, "is_cpu", False) is True
    return is_on_host and bool(np.any(np.asarray(value != value)))


def _undone_on_error(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def guarded(self: Metric, *args: Any, **kwargs: Any) -> Any:
        return self._run_own_update(update, args, kwargs)

    _OWN_UPDATES.add(guarded)
    return guarded
