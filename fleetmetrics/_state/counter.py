"""An array of fixed shape with a merge rule."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from .._errors import InputError, MismatchError
from .._inputs.arrays import to_array, to_wide, whole_number
from .._types import INT64_MAX, INT64_MIN, Array, Arrays, Figures, Spec
from .part import LOCK, Field, join, put, take

_RULES: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def identity(reduce: str, dtype: np.dtype[Any]) -> float:
    """The value that contributes nothing."""
    if reduce == "sum":
        return 0
    least, greatest = (INT64_MIN, INT64_MAX) if dtype.kind == "i" else (-np.inf, np.inf)
    return least if reduce == "max" else greatest


def _reading(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others, **options: function(self.value, *others, **options)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: function(other, self.value)


class Counter(Field):
    """A number or an array that merges by "sum", "max" or "min". Get one from `Scope.counter`.

    `update`, `+=` and `-=` change it. Otherwise it reads like the array that it holds.
    """

    def __init__(
        self, shape: int | tuple[int, ...] = (), dtype: Any = "float64", reduce: str = "sum"
    ) -> None:
        lengths, wide = check_declaration(shape, dtype, reduce)
        self._reduce = reduce
        self._array = self._untouched(lengths, wide)

    def _untouched(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        if self._reduce == "sum":
            return np.zeros(shape, dtype)
        return np.full(shape, identity(self._reduce, dtype), dtype)

    @property
    def value(self) -> Array:
        """A copy of the array."""
        with LOCK:
            return self._array.copy()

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
        return self._reduce

    def update(self, x: Any, *, at: Any = None) -> None:
        """Fold `x` in by the counter's rule: everywhere, or at the index or indices `at`, which may repeat."""
        values = self._accept(x)
        with LOCK:
            if at is None:
                self._fold(self._shaped(values))
            else:
                self._fold_at(at, values)

    def reset(self) -> None:
        with LOCK:
            self._clear()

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
            f"Reduce the value first, as with .{self._reduce}()."
        )

    def _fold(self, values: Array) -> None:
        if self._reduce == "sum" and self.dtype.kind == "i":
            _refuse_overflow(self._array, values)
        _RULES[self._reduce](self._array, values, out=self._array)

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
        if self._reduce == "sum" and self.dtype.kind == "i":
            reach = np.abs(touched, dtype=float).max(initial=0) + np.abs(values, dtype=float).sum()
            if reach >= 2.0**63:
                raise InputError(
                    "The counter could pass the range of int64. Declare it with dtype='float64'."
                )
        _RULES[self._reduce].at(self._array, index, values)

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
        if self._reduce != "sum":
            raise InputError(
                f"{sign} is for sum counters, and this is a {self._reduce} counter. Use update(x)."
            )

    def _refuse_change(self, *_: Any) -> NoReturn:
        # Python would otherwise rebind the name to a plain array, which no rank would ever see.
        raise InputError("A counter changes only through +=, -=, update(x) and update(x, at=index).")

    __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = __setitem__ = _refuse_change

    __add__, __radd__ = _reading(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _reading(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _reading(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _reading(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _reading(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _reading(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _reading(operator.pow), _reflected(operator.pow)
    __neg__, __pos__, __abs__ = _reading(operator.neg), _reading(operator.pos), _reading(operator.abs)
    __lt__, __le__ = _reading(operator.lt), _reading(operator.le)
    __gt__, __ge__ = _reading(operator.gt), _reading(operator.ge)
    __eq__, __ne__ = _reading(operator.eq), _reading(operator.ne)

    astype, reshape, copy = (
        _reading(np.ndarray.astype),
        _reading(np.ndarray.reshape),
        _reading(np.ndarray.copy),
    )
    sum, mean, item = _reading(np.ndarray.sum), _reading(np.ndarray.mean), _reading(np.ndarray.item)
    max, min, tolist = _reading(np.ndarray.max), _reading(np.ndarray.min), _reading(np.ndarray.tolist)

    def __float__(self) -> float:
        return float(self._array.item())

    def __int__(self) -> int:
        return int(self._array.item())

    def __index__(self) -> int:
        return operator.index(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        with LOCK:
            return self._array[index].copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.value, dtype)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return f"Counter({self.value}, dtype={self.dtype.name!r}, reduce={self._reduce!r})"

    def __copy__(self) -> Counter:
        return self._clone()

    def _figures(self, path: str) -> Figures:
        values = self._array.ravel().tolist()
        if self._reduce != "sum":
            untouched = identity(self._reduce, self.dtype)
            values = [np.nan if value == untouched else value for value in values]
        if not self.shape:
            return {path: values[0]}
        names = (join(path, "/".join(map(str, index))) for index in np.ndindex(self.shape))
        return dict(zip(names, values, strict=True))

    def _describe(self) -> Spec:
        return {
            "kind": "Counter",
            "shape": list(self.shape),
            "dtype": self.dtype.name,
            "reduce": self._reduce,
        }

    def _clone(self, empty: bool = False) -> Counter:
        twin = object.__new__(Counter)
        if empty:
            twin._reduce, twin._array = self._reduce, self._untouched(self.shape, self.dtype)
        else:
            twin.__dict__ = {**self.__dict__, "_array": self._array.copy()}
        return twin

    def _adopt(self, other: Counter) -> None:
        # In place: a kernel in another thread may hold this array.
        self._array[...] = other._array
        self._origins, self._is_global = other._origins, other._is_global

    def _clear(self) -> None:
        self._array[...] = identity(self._reduce, self.dtype)
        self._origins, self._is_global = frozenset(), False

    def _is_empty(self) -> bool:
        return bool((self._array == identity(self._reduce, self.dtype)).all())

    def _nbytes(self) -> int:
        return self._array.nbytes

    def _export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        if sparse:
            flat = self._array.reshape(-1)
            at = np.flatnonzero(flat != identity(self._reduce, self.dtype))
            put(arrays, f"{path}:at", at)
            put(arrays, path, flat[at])
        else:
            put(arrays, path, self._array)

    def _absorb(self, arrays: Mapping[str, Array], path: str) -> None:
        kinds = "i" if self._array.dtype.kind == "i" else "fi"
        if f"{path}:at" not in arrays:
            self._fold(take(arrays, path, kinds, self._array.shape))
            return
        at = take(arrays, f"{path}:at", "i")
        values = take(arrays, path, kinds, at.shape)
        if not len(at):
            return
        flat = self._array.reshape(-1)
        if at[0] < 0 or at[-1] >= len(flat) or (at[1:] <= at[:-1]).any():
            raise MismatchError(f"The state's array {path!r} has places that a shape of {self.shape} lacks.")
        if self._reduce == "sum" and kinds == "i":
            _refuse_overflow(flat[at], values)
        flat[at] = _RULES[self._reduce](flat[at], values)


def _refuse_overflow(held: Array, added: Array) -> None:
    if held.ndim == 0:
        wraps = not INT64_MIN <= int(held) + int(added) <= INT64_MAX
    else:
        total = held + added
        wraps = bool((((held ^ total) & (added ^ total)) < 0).any())
    if wraps:
        raise InputError("A counter's sum passes the range of int64. Declare it with dtype='float64'.")


def check_declaration(shape: Any, dtype: Any, reduce: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Give the shape as a tuple, and the 64-bit dtype that holds `dtype`."""
    if not isinstance(reduce, str) or reduce not in _RULES:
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
