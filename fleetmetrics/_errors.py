"""The errors that users catch, and the wording that their messages share."""

import sys
import warnings
from collections.abc import Iterable


class FleetMetricsError(Exception):
    """The base of every error that this package raises."""


class InputError(FleetMetricsError, ValueError):
    """An argument is bad. The call changed nothing."""


class MismatchError(FleetMetricsError):
    """Ranks, or states that are being merged, disagree."""


class RankError(FleetMetricsError):
    """Another rank failed, left, or did not come in time."""


class LaunchError(FleetMetricsError):
    """This process has peers that it cannot join."""


class StatFileError(FleetMetricsError):
    """A stat file cannot be written, read or added to the others."""


class StatFileMismatchError(StatFileError, MismatchError):
    """A stat file holds other metrics than those that it should join."""


def warn(message: str) -> None:
    """Warn, pointing at the first frame outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "fleetmetrics":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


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
