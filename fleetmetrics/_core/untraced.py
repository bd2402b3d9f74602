"""Keeps torch.compile from tracing an update, which takes it up to a minute and gains nothing."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MODULES = sys.modules


def untraced(method: F) -> F:
    @functools.wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in _MODULES:
            compiler, dynamo = _MODULES["torch.compiler"], _MODULES["torch._dynamo"]
            if (compiler if hasattr(compiler, "is_compiling") else dynamo).is_compiling():  # It moved in 2.3.
                return dynamo.disable(method)(*args, **kwargs)
        return method(*args, **kwargs)

    return cast(F, run)
