"""The base of every metric, ours and users'."""

from __future__ import annotations

import copy
import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from .._errors import InputError
from .._inputs.arrays import to_numbers
from .._state.counter import Counter
from .._state.part import LOCK, Field, Part, all_or_nothing, export, join, walk
from .._state.tree import Tree
from .._types import Figures, Spec

M = TypeVar("M", bound="Metric")


class _NoCompute:
    """Makes `metric.compute` say what to call. A `__getattr__` would slow every attribute of every update."""

    def __get__(self, metric: object, kind: type) -> NoReturn:
        raise AttributeError(
            "A metric has no compute(): call compute_local() for this rank's figures, or fleet.compute(metric) "
            "for the global ones."
        )


class Metric(Tree):
    """Subclass this, declare state with `self.counter(...)`, and write `update` and `calculate`.

    Resetting, merging, reducing across ranks, dumping and restoring follow from the declarations.
    """

    _built_in: ClassVar[bool] = False
    _final: ClassVar[bool] = False
    _options: Spec
    _nan_policy = "raise"
    compute = _NoCompute()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._built_in = cls.__module__.startswith("fleetmetrics._")
        if not cls._built_in and cls._final:
            raise InputError(
                f"{cls.__name__} cannot extend a metric that keeps rows, slices or a window, since no stat file "
                "could be read back as it. Subclass fm.Metric, and assign that metric to an attribute."
            )
        if not cls._built_in and "update" in vars(cls):
            cls.update = _atomic(cls.update)  # type: ignore[method-assign]

    def __new__(cls: type[M], *args: Any, **kwargs: Any) -> M:
        # Here, so that a subclass that never calls super().__init__() still works.
        self = object.__new__(cls)
        self.__dict__.update(_parts={}, _options={} if cls._built_in else _plain_arguments(cls, args, kwargs))
        return self

    def __init__(self, *, nan_policy: str = "raise") -> None:
        self._choose_nan_policy(nan_policy)

    def _choose_nan_policy(self, policy: str) -> None:
        if policy not in ("raise", "omit"):
            raise InputError(f"nan_policy is {policy!r}. It must be 'raise' or 'omit'.")
        self._nan_policy = self._options["nan_policy"] = policy

    @property
    def nan_policy(self) -> str:
        return self._nan_policy

    @nan_policy.setter
    def nan_policy(self, policy: str) -> None:
        if policy != self._nan_policy and any(getattr(kind, "_built_in", False) for kind in type(self).mro()):
            raise InputError(f"nan_policy shapes this metric's state. Build a new one with {policy!r}.")
        self._choose_nan_policy(policy)

    def counter(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: Any = "float64", reduce: str = "sum"
    ) -> Counter:
        """Get or declare a field of this metric's state."""
        if self._built_in and name not in self._parts:
            raise InputError(
                f"{type(self).__name__} has no counter {name!r}. Add it to a Scope, or subclass."
            )
        return self._counter(name, shape, dtype, reduce)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch of this rank's rows."""
        raise NotImplementedError(f"{type(self).__name__} must define update().")

    def calculate(self) -> Mapping[str, Any]:
        """Turn the state into figures. Call `compute_local` or `fleet.compute`, which call this."""
        raise NotImplementedError(f"{type(self).__name__} must define calculate().")

    def __call__(self, *args: Any, **kwargs: Any) -> Figures:
        """Update, and give the figures of this batch alone."""
        batch = self._clone(empty=True)
        batch.update(*args, **kwargs)
        figures = batch._figures("")
        if self._built_in:
            self.update(*args, **kwargs)
        else:  # A user's update may consume its arguments, or have other effects.
            with all_or_nothing(self):
                self._absorb(export(batch), "")
        return figures

    def __setattr__(self, name: str, value: Any) -> None:
        held = self.__dict__.get(name)
        if isinstance(held, Part) and value is not held:
            raise InputError(
                f"{type(self).__name__}.{name} is state, and replacing it would hide it from the other ranks. "
                "Change it with += or update(x)."
            )
        is_new_part = isinstance(value, Part) and all(value is not part for part in self._parts.values())
        if is_new_part and not self._built_in:
            self._parts[name] = value
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._options.items())})"

    def _omitted_counter(self) -> Counter | None:
        """Where this metric counts the rows that it omits, if it does."""
        return None

    def _figures(self, path: str) -> Figures:
        if self._built_in:
            return {join(path, name): value for name, value in self.calculate().items()}
        with np.errstate(divide="ignore", invalid="ignore"):  # 0 / 0 is the NaN of an empty metric.
            figures = self.calculate()
        if not isinstance(figures, Mapping):
            raise InputError(f"{type(self).__name__}.calculate() gave {figures!r}. It must give a dict.")
        return {join(path, str(name)): _figure(name, value) for name, value in figures.items()}

    def _describe(self) -> Spec:
        if self._built_in:
            return {"kind": type(self).__name__, "options": self._options}
        name = type(self).__qualname__
        return {"kind": "Custom", "name": name, "options": self._options, "parts": self._describe_parts()}

    def _clone(self: M, empty: bool = False) -> M:
        if not self._built_in:
            return self._clone_deeply(empty)
        twin = object.__new__(type(self))
        attributes = twin.__dict__
        attributes.update(self.__dict__, _parts={})
        for name, part in self._parts.items():
            clone = attributes["_parts"][name] = part._clone(empty)
            for attribute in (name, "_" + name):  # The only ones by which a built-in may refer to a part.
                if attributes.get(attribute) is part:
                    attributes[attribute] = clone
        if empty:
            attributes.pop("_origins", None)
        return twin

    def _clone_deeply(self: M, empty: bool) -> M:
        """A user's metric may refer to its state from anywhere, such as a list."""
        with LOCK:
            nodes = [node for _, node in walk(self)]
            memo: dict[int, Any] = {id(node): node._clone(empty) for node in nodes if isinstance(node, Field)}
            twin = copy.deepcopy(self, memo)
        copies = [node for _, node in walk(twin)]
        declared = set(map(id, copies))
        if any(isinstance(found, Part) and id(found) not in declared for found in memo.values()):
            raise InputError(
                f"{type(self).__name__} holds a metric or a counter inside another object, where no other "
                "rank would see it. Assign it to an attribute, or put several in a Scope and assign that."
            )
        for node in copies if empty else ():
            node._origins = frozenset()
        return twin


def _atomic(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def atomic_update(self: Metric, *args: Any, **kwargs: Any) -> Any:
        with all_or_nothing(self):
            return update(self, *args, **kwargs)

    return atomic_update


def _figure(name: str, value: Any) -> int | float:
    array = to_numbers(value, f"The figure {name!r}")
    if array.size != 1:
        raise InputError(f"The figure {name!r} has shape {array.shape}. Give one number for each name.")
    return float(array.item()) if array.dtype.kind == "f" else int(array.item())


def _plain(value: Any) -> Any:
    """Give `value` as JSON that is equal wherever the value is, or ... if it has no such form."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        number = float(value)
        return int(number) if number.is_integer() else number if np.isfinite(number) else str(number)
    if isinstance(value, (list, tuple)):
        items = [_plain(item) for item in value]
        return ... if ... in items else items
    return ...


def _plain_arguments(cls: type[Metric], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Spec:
    """The options of a user's metric, on which the ranks must agree."""
    try:
        bound = inspect.signature(cls.__init__).bind_partial(None, *args, **kwargs)
    except TypeError:  # __init__ is about to say so itself.
        return {}
    bound.apply_defaults()
    options = {name: _plain(value) for name, value in list(bound.arguments.items())[1:]}
    return {name: value for name, value in options.items() if value is not ... and name != "device"}
