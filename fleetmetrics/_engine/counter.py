"""An array of fixed shape with a merge rule."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._errors import InputError
from .._figures.selection import Selection
from .._figures.table import Block, columns_of
from .._inputs.arrays import to_array, to_wide, whole_number
from .._state.change import LOCK, NOW
from .._state.counts import RULES, Dense, identity
from .._state.pending import take_in
from .._state.snapshots import replace, snapshot
from .._state.store import Store
from .._types import INT64_MIN, Array, Spec
from .definition import Definition, is_unwanted, unwanted
from .holder import Holder

#: A float64 sum of more elements than this keeps only the touched ones for each slice.
_SPARSE_IN_SLICES_FROM = 256


def _reading(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others, **options: method(self.value, *others, **options)


class Counter(Holder, NDArrayOperatorsMixin):
    """A number or an array that merges by "sum", "max" or "min". Get one from `Scope.counter`.

    `update`, `+=` and `-=` change it. Otherwise it reads like the array that it holds.
    """

    def __init__(
        self, shape: int | tuple[int, ...] = (), dtype: Any = "float64", reduce: str = "sum"
    ) -> None:
        lengths, wide = check_declaration(shape, dtype, reduce)
        is_large = reduce == "sum" and wide.kind == "f" and math.prod(lengths) > _SPARSE_IN_SLICES_FROM
        self._live_store, self._parts = Dense.untouched((1, *lengths), wide, reduce, is_large), {}

    @property
    def _array(self) -> Array:
        return self._live_store.array[0, ...]

    def _current(self) -> Array:
        take_in(self._live_store)
        return self._array

    def _engine_definition(self) -> Definition:
        return _CounterDefinition(self._live_store)

    @property
    def value(self) -> Array:
        """A copy of the array."""
        with LOCK:
            return self._current().copy()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def reduce(self) -> str:
        return str(self._live_store.rule)

    def update(self, x: Any, *, at: Any = None) -> None:
        """Fold `x` in by the counter's rule: everywhere, or at the index or indices `at`, which may repeat."""
        values = self._accept(x)
        with LOCK:  # Either takes one step, which no signal can split.
            if at is None:
                self._live_store.fold(self._shaped(values), NOW)
            else:
                self._fold_at(at, values)

    def reset(self) -> None:
        replace(self._live_store, self._live_store.empty())

    def _accept(self, x: Any) -> Array:
        values = to_wide(x, "The counter's new value")
        if self.dtype.kind == "i" and values.dtype.kind == "f":
            whole = (values == np.trunc(values)) & (np.abs(values) < 2.0**63)
            if not whole.all():
                raise InputError(
                    f"An integer counter cannot take {values[~whole].flat[0]}. Declare it with dtype='float64'."
                )
        return values.astype(self.dtype, copy=False)

    def _shaped(self, values: Array) -> Array:
        if values.ndim == 0 or values.shape == self.shape:
            return values
        if values.size == self._array.size == 1:
            return values.reshape(self.shape)
        raise InputError(
            f"A counter of shape {self.shape} cannot take a value of shape {values.shape}. "
            f"Reduce the value first, as with .{self.reduce}()."
        )

    def _fold_at(self, at: Any, values: Array) -> None:
        index = tuple(to_array(axis, "at") for axis in (at if isinstance(at, tuple) else (at,)))
        if any(axis.size == 0 for axis in index):
            return
        if any(axis.dtype.kind == "i" and axis.min() < 0 for axis in index):
            raise InputError("at holds a negative index, which would count from the end.")
        try:
            touched = self._array[index]
            values = np.broadcast_to(values, touched.shape)
        except (IndexError, ValueError) as error:
            raise InputError(f"at does not fit a counter of shape {self.shape}: {error}") from None
        if self.reduce == "sum" and self.dtype.kind == "i":
            reach = np.abs(touched, dtype=float).max(initial=0) + np.abs(values, dtype=float).sum()
            if reach >= 2.0**63:
                raise InputError(
                    "The counter could pass the range of int64. Declare it with dtype='float64'."
                )
        RULES[self.reduce].at(self._array, index, values)

    def __iadd__(self, x: Any) -> Counter:  # type: ignore[misc]
        self._require_sum("+=")
        self.update(x)
        return self

    def __isub__(self, x: Any) -> Counter:  # type: ignore[misc]
        self._require_sum("-=")
        values = self._accept(x)
        if values.dtype.kind == "i" and (values == INT64_MIN).any():
            raise InputError(f"Subtracting {INT64_MIN} passes the range of int64.")
        self.update(-values)
        return self

    def _require_sum(self, sign: str) -> None:
        if self.reduce != "sum":
            raise InputError(
                f"{sign} is for sum counters, and this is a {self.reduce} counter. Use update(x)."
            )

    def _refuse_change(self, *_: Any) -> NoReturn:
        # Python would otherwise rebind the name to a plain array, which no rank would ever see.
        raise InputError("A counter changes only through +=, -=, update(x) and update(x, at=index).")

    __setitem__ = _refuse_change

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(
            isinstance(each, Counter) for each in (inputs[:1] if method == "at" else options.get("out", ()))
        ):
            self._refuse_change()
        arrays = (each.value if isinstance(each, Counter) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    astype, reshape, copy = (
        _reading(np.ndarray.astype),
        _reading(np.ndarray.reshape),
        _reading(np.ndarray.copy),
    )
    sum, mean, item = _reading(np.ndarray.sum), _reading(np.ndarray.mean), _reading(np.ndarray.item)
    max, min, tolist = _reading(np.ndarray.max), _reading(np.ndarray.min), _reading(np.ndarray.tolist)

    def __float__(self) -> float:
        return float(self._current().item())

    def __int__(self) -> int:
        return int(self._current().item())

    def __index__(self) -> int:
        return operator.index(self._current())

    def __bool__(self) -> bool:
        return bool(self._current())

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        with LOCK:
            return self._current()[index].copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.value, dtype)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return f"Counter({self.value}, dtype={self.dtype.name!r}, reduce={self.reduce!r})"

    def __copy__(self) -> Counter:
        return counter_over(snapshot(self._live_store))


def counter_over(store: Store) -> Counter:
    counter = object.__new__(Counter)
    counter.__dict__.update(_live_store=store, _parts={})
    return counter


def counter_spec(store: Dense) -> Spec:
    dtype = "int64" if store.array.dtype.kind == "i" else "float64"
    return {"kind": "Counter", "shape": list(store.shape), "dtype": dtype, "reduce": store.rule}


class _CounterDefinition(Definition):
    """Its figures are named by the counter's own path, followed by any index."""

    def __init__(self, store: Dense) -> None:
        self._store = store

    def spec(self) -> Spec:
        return counter_spec(self._store)

    def for_figures(self, store: Store, wanted: Selection) -> Store:
        return store if wanted.wants("/{}" if self._store.shape else "") else unwanted(store)

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        if is_unwanted(store):
            return []
        shape, rule = self._store.shape, self._store.rule
        if not isinstance(store, Dense):
            store, sparse = Dense.untouched((store.slots, *shape), np.float64, rule), store
            store.add(sparse, None, NOW)
        columns = columns_of("", store.array)
        if rule != "sum":
            untouched = identity(rule, store.array.dtype)
            columns = {
                name: [math.nan if v == untouched else v for v in each] for name, each in columns.items()
            }
            return [Block(columns, why=lambda figure: {"it has had no value": True})]
        return [Block(columns)]


def check_declaration(shape: Any, dtype: Any, reduce: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Give the shape as a tuple, and the 64-bit dtype that holds `dtype`."""
    if not isinstance(reduce, str) or reduce not in RULES:
        raise InputError(f"reduce is {reduce!r}. It must be 'sum', 'max' or 'min'.")
    try:
        kind = np.dtype(dtype).kind
    except TypeError:
        kind = "?"
    if kind not in "iuf":
        raise InputError(f"dtype is {dtype!r}. It must be 'float64' or 'int64'.")
    lengths = shape if isinstance(shape, (tuple, list)) else (shape,)
    return (
        tuple(whole_number(length, "A length in shape", 0) for length in lengths),
        np.dtype(np.float64 if kind == "f" else np.int64),
    )
