"""A progress bar on standard error, if that is a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WIDTH, _REDRAW_SECONDS = 30, 0.1


@contextmanager
def progress_bar(title: str, wanted: bool) -> Iterator[Callable[[float], None]]:
    """Give a function that takes the share of the work that is done."""
    visible, drawn_at = wanted and sys.stderr.isatty(), -_REDRAW_SECONDS

    def show(share: float) -> None:
        nonlocal drawn_at
        if visible and time.monotonic() - drawn_at >= _REDRAW_SECONDS:
            drawn_at = time.monotonic()
            bar = "#" * round(_WIDTH * share)
            print(f"\r{title} [{bar:<{_WIDTH}}] {share:4.0%}", end="", file=sys.stderr, flush=True)

    show(0)
    try:
        yield show
    finally:
        if visible:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
