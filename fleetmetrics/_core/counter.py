"""An array of fixed shape with a merge rule."""

from __future__ import annotations

import copy
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from .._base.errors import InputError
from .._base.types import INT64_MIN, Array, Arrays
from .._inputs.arrays import to_array, to_wide
from .._storage.change import LOCK, NOW
from .._storage.counts import RULES, Dense, Sparse, identity
from .._storage.pending import take_in
from .._storage.scratch import refuse_read, target
from .._storage.snapshots import replace
from .._storage.store import Store
from .declaration import Declaration
from .fields import SPARSE_IN_SLICES_FROM, Field, check_declaration, counter_spec
from .layout import Entry, Home, Layout
from .part import Part, plan_of
from .signature import NO_COLUMNS


def _reading(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others, **options: method(self.value, *others, **options)


class Counter(Part, NDArrayOperatorsMixin):
    """A number or an array that merges by "sum", "max" or "min". Get one from `Scope.counter` or `Metric.counter`.

    `update`, `+=` and `-=` change it. Otherwise it reads like the array that it holds. An untouched max or min
    counter holds an infinity, or int64's limit, and the figure of that value is NaN.

    Args:
        shape: The shape of its array. By default it is one number.
        dtype: "float64" or "int64". An integer counter refuses a fraction or an overflow.
        reduce: How values and ranks combine: "sum", "max" or "min".

    Example:
        >>> scope = fm.Scope()
        >>> seen = scope.counter("seen", dtype="int64")
        >>> seen += 256
        >>> fleet.compute(scope), int(fleet.sum("seen", scope))
        ({'seen': 256}, 256)
    """

    #: Where it stands for a field of a metric: the field's name, and that metric.
    _field = ""
    _metric: Callable[[], Any] = type(None)

    def __init__(
        self, shape: int | tuple[int, ...] = (), dtype: DTypeLike = "float64", reduce: str = "sum"
    ) -> None:
        lengths, wide = check_declaration(shape, dtype, reduce)
        is_large = reduce == "sum" and wide.kind == "f" and math.prod(lengths) > SPARSE_IN_SLICES_FROM
        self._own_store = Store({"": Dense.untouched((1, *lengths), wide, reduce, is_large)})

    @classmethod
    def _of_field(cls, metric: Any, store: Store, name: str) -> Counter:
        counter = object.__new__(cls)
        counter._own_store, counter._field, counter._metric = store, name, weakref.ref(metric)
        return counter

    @cached_property
    def _own_store(self) -> Store:
        """A field's counter may be unpickled before its metric is."""
        metric = self.__dict__.pop("_unpickled")
        self._metric = weakref.ref(metric)
        return plan_of(metric).stores[0]

    @property
    def _held(self) -> Dense:
        return self._own_store.accumulators[self._field]

    @property
    def _array(self) -> Array:
        return self._held.array[0, ...]

    def _current(self) -> Array:
        with LOCK:
            refuse_read([self._own_store])
            take_in([self._own_store])
        return self._array

    def _own_stores(self) -> list[Store]:
        return [self._own_store]

    def _flat_layout(self) -> Layout:
        store = Store({"": self._held}) if self._field else self._own_store
        spec = counter_spec(self.shape, self.dtype, self.reduce)
        entry = counter_entry(self._held, Home(0, ""))._replace(stores=(store,), likeness=ascii(spec))
        return Layout([store], [""], [entry], NO_COLUMNS, spec, [("", range(1))], [])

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
    def dtype(self) -> np.dtype[np.generic]:
        return self._array.dtype

    @property
    def reduce(self) -> str:
        return self._held.rule

    def update(self, x: object, *, at: object = None) -> None:
        """Fold values in by the counter's rule.

        Args:
            x: One number, or an array of the counter's shape, or a number for each index of `at`.
            at: The index or the indices to change, which may repeat. By default, every element.

        Example:
            >>> lengths = fm.Counter(3, "int64")
            >>> lengths.update(1, at=[0, 2, 2])
            >>> lengths.value.tolist()
            [1, 0, 2]
        """
        values = self._accept(x)
        with LOCK:  # Either takes one step, which no signal can split.
            held = target(self._own_store).accumulators[self._field]
            if at is None:
                held.fold(self._shaped(values), NOW)
            else:
                self._fold_at(held.array[0, ...], at, values)

    def reset(self) -> None:
        """Forget every value."""
        take_in([self._own_store])
        stores = plan_of(self).stores
        replace(stores, [stores[0].empty()])

    def _accept(self, x: object) -> Array:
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

    def _fold_at(self, array: Array, at: object, values: Array) -> None:
        index = tuple(to_array(axis, "at") for axis in (at if isinstance(at, tuple) else (at,)))
        if any(axis.size == 0 for axis in index):
            return
        if any(axis.dtype.kind == "i" and axis.min() < 0 for axis in index):
            raise InputError("at holds a negative index, which would count from the end.")
        try:
            touched = array[index]
            values = np.broadcast_to(values, touched.shape)
        except (IndexError, ValueError) as error:
            raise InputError(f"at does not fit a counter of shape {self.shape}: {error}") from None
        if self.reduce == "sum" and self.dtype.kind == "i":
            reach = np.abs(touched, dtype=float).max(initial=0) + np.abs(values, dtype=float).sum()
            if reach >= 2.0**63:
                raise InputError(
                    "The counter could pass the range of int64. Declare it with dtype='float64'."
                )
        RULES[self.reduce].at(array, index, values)

    def __iadd__(self, x: object) -> Counter:  # type: ignore[misc]
        self._require_sum("+=")
        self.update(x)
        return self

    def __isub__(self, x: object) -> Counter:  # type: ignore[misc]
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

    def _refuse_change(self, *_: object) -> NoReturn:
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
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Counter:
        if not self._field:
            return super().__deepcopy__(memo)
        if id(self._own_store) not in memo or (metric := memo.get(id(self._metric()))) is None:
            twin = Counter(self.shape, self.dtype, self.reduce)
            twin.update(self.value)
            return twin
        return Counter._of_field(metric, memo[id(self._own_store)], self._field)

    def _pickled(self) -> tuple[object, ...]:
        if self._field and self._own_store and (metric := self._metric()) is not None:
            return metric, self._field
        return {"shape": self.shape, "dtype": self.dtype.name, "reduce": self.reduce}, plan_of(
            self
        ).state_dict()

    def _unpickle(self, first: Any, second: Any) -> None:
        if isinstance(second, str):
            self.__dict__.update(_unpickled=first, _field=second)
        else:
            Counter.__init__(self, **first)
            plan_of(self).load(second, "Counter")


class _CounterField(Field):
    """Reads a counter as a metric with this one field would. Its figures are named by its path and any index."""

    may_overflow = False

    def __init__(self, like: Dense) -> None:
        self._like, self._rule, self._untouched = like, like.rule, identity(like.rule, like.array.dtype)

    def accumulator(self) -> Dense | Sparse:
        return self._like.empty()

    def total(self, on_read: Callable[[], None], *held: Any) -> Array:
        if isinstance(held[0], Sparse):
            whole = Dense.untouched((held[0].slots, *held[0].shape), np.float64, "sum")
            whole.add(held[0], None, NOW)
            return whole.array
        return held[0].array

    def figures(self, totals: Arrays) -> Arrays:
        values = totals[""]
        if self._rule != "sum" and (is_untouched := values == self._untouched).any():
            values = np.where(is_untouched, math.nan, values.astype(object))
        return {"": values}

    def why_nan(self, figure: str, totals: Arrays) -> Mapping[str, bool]:
        return {"it has had no value": self._rule != "sum"}


def counter_entry(like: Dense, home: Home) -> Entry:
    field = _CounterField(like)
    return Entry(lambda: field, (), (home,), Declaration({}, {"": field}))
