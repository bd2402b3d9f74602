"""The errors that users catch, and the wording that their messages share."""

import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress


class FleetMetricsError(Exception):
    """The base of every error that this package raises.

    Example:
        >>> try:
        ...     fm.Mean().update(float("nan"))
        ... except fm.FleetMetricsError as error:
        ...     print(type(error).__name__)
        InputError
    """


class InputError(FleetMetricsError, ValueError):
    """An argument is bad, and the call changed nothing. The message gives its name, the row from 0, and the value.

    Example:
        >>> fm.AUC().update([0.5, 1.5], [0, 1])
        Traceback (most recent call last):
        fleetmetrics.InputError: pred ... row 1...
    """


class MismatchError(FleetMetricsError):
    """Ranks or states disagree, or hold the same rows. A collective call raises it on every rank.

    Example:
        >>> fm.AUC() + fm.Mean()
        Traceback (most recent call last):
        fleetmetrics.MismatchError: These states cannot be merged. ...
    """


class RankError(FleetMetricsError):
    """Another rank failed, left, or did not come in time. The message names it.

    After another rank's bad input the next call works, and otherwise every later one raises. Files can still be
    written.

    Example:
        >>> metric = fm.Mean()
        >>> try:
        ...     figures = fleet.compute(metric)
        ... except fm.RankError:
        ...     fleet.dump(metric, "stats/rescued")
        ...     raise
    """


class LaunchError(FleetMetricsError):
    """This process has peers that it cannot join. The message gives the cure, and so does `fleetmetrics doctor`.

    Example:
        >>> metric = fm.Mean()
        >>> try:
        ...     figures = fleet.compute(metric)
        ... except fm.LaunchError:
        ...     fleet.dump(metric, "stats/apart")  # Each process can still dump, for fm.aggregate.
    """


class StatFileError(FleetMetricsError):
    """A stat file, a checkpoint or a run cannot be written, read or added to the others.

    Example:
        >>> fm.aggregate("nowhere")
        Traceback (most recent call last):
        fleetmetrics.StatFileError: ...nowhere...
    """


class StatFileMismatchError(StatFileError, MismatchError):
    """A stat file holds other metrics than those that it should join."""


def warn(message: str) -> None:
    """Warn, pointing at the first frame outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "fleetmetrics":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def tell(message: str) -> None:
    """Not a warning: a filter could hide that, or raise it in a thread where nothing catches it."""
    with suppress(OSError, ValueError):  # The log may be on the disk that is full.
        sys.stderr.write(f"fleetmetrics: {message}\n")
        sys.stderr.flush()


def listed(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def name_spans(spans: list[tuple[int, int]]) -> str:
    """Give "rank 3" or "ranks 0-2, 5" for spans of first and last ranks."""
    one = len(spans) == 1 and spans[0][0] == spans[0][1]
    texts = (str(a) if a == b else f"{a}, {b}" if b == a + 1 else f"{a}-{b}" for a, b in spans)
    return ("rank " if one else "ranks ") + listed(texts)


def name_ranks(ranks: Iterable[int]) -> str:
    spans: list[tuple[int, int]] = []
    for rank in sorted(ranks):
        if spans and spans[-1][1] == rank - 1:
            spans[-1] = (spans[-1][0], rank)
        else:
            spans.append((rank, rank))
    return name_spans(spans)
