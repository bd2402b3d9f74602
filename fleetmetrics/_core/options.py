"""The constructor's arguments of a user's metric, on which ranks and files must agree."""

from __future__ import annotations

import enum
import inspect
import math
import numbers
from collections.abc import Mapping
from hashlib import blake2b

import numpy as np

from .._base.errors import InputError
from .._base.types import Spec
from .._inputs.arrays import to_array

#: These may well differ between ranks, as arguments or within a dict of settings.
_OF_THE_RANK = ("device", "rank", "local_rank", "global_rank")


def _plain(value: object) -> object:
    """Give `value` as JSON that is equal wherever the value is, or ... if it has no such form."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        number = float(value)
        return int(number) if number.is_integer() else number if math.isfinite(number) else str(number)
    if isinstance(value, (list, tuple)):
        items = [_plain(item) for item in value]
        return ... if ... in items else items
    return ...


def _text(value: object) -> str | None:
    """Give text that is equal wherever an array or a container is, or None for any other object."""
    if (plain := _plain(value)) is not ...:
        return ascii(plain)
    if isinstance(value, (enum.Enum, bytes, range, np.bool_)):
        return str(value)
    if isinstance(value, Mapping):
        return str(sorted(f"{_text(k)}: {_text(v)}" for k, v in value.items() if k not in _OF_THE_RANK))
    if isinstance(value, (list, tuple, set, frozenset)):
        texts = [str(_text(item)) for item in value]
        return str(texts if isinstance(value, (list, tuple)) else sorted(texts))
    if not hasattr(type(value), "__array__"):
        return None
    try:
        array = to_array(value, "An argument")
    except InputError:
        return None
    if array.dtype.kind not in "biuf":
        return _text(array.tolist())
    digest = blake2b((array + 0.0).astype("<f8").tobytes(), digest_size=6).hexdigest()
    return f"an array of shape {array.shape} with the digest {digest}"


def _short(text: str) -> str:
    return text if len(text) < 80 else f"{text[:50]}... {blake2b(text.encode(), digest_size=6).hexdigest()}"


def constructor_arguments(
    kind: type, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[Spec, Spec]:
    """Give the arguments that are plain JSON, and a short text for each array or container among the others."""
    try:
        bound = inspect.signature(kind.__init__).bind_partial(None, *args, **kwargs)  # type: ignore[misc]
    except TypeError:  # __init__ is about to say so itself.
        return {}, {}
    bound.apply_defaults()
    given = {name: value for name, value in list(bound.arguments.items())[1:] if name != "device"}
    options = {name: plain for name, value in given.items() if (plain := _plain(value)) is not ...}
    texts = {name: _text(value) for name, value in given.items() if name not in options}
    return options, {name: _short(text) for name, text in texts.items() if text not in (None, "[]")}  # type: ignore[arg-type]
