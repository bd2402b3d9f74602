"""Finds out whether the ranks' threads may have come to one link in different orders.

Two threads' calls on the same layout look alike, so one rank's first could pair with another rank's second.
Threads that take turns are fine, whatever their names.
"""

from __future__ import annotations

import re
import sys
import threading
from types import FrameType
from typing import Any, NamedTuple

from .._base.errors import MismatchError

_POOLS = ("concurrent.futures.", "multiprocessing.pool")
_PLUMBING = (*_POOLS, "threading", "queue")


def _label(thread: threading.Thread, frame: FrameType | None) -> str:
    """A thread's name. A pool's threads take any task, so theirs also says which one they run."""
    in_pool, task = False, "nothing"
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        in_pool = in_pool or module.startswith(_POOLS)
        if not module.startswith(_PLUMBING):
            in_pool, task = False, f"{module}.{frame.f_code.co_name}"
        frame = frame.f_back
    return f"{thread.name}, running {task}" if in_pool else thread.name


def _labels() -> dict[threading.Thread, str]:
    frames = sys._current_frames()
    return {each: _label(each, frames.get(each.ident or 0)) for each in threading.enumerate()}


class Caller(NamedTuple):
    """The thread that made a call, and the labels that the threads had then. It may end while its call is in flight."""

    thread: threading.Thread
    labels: dict[threading.Thread, str]

    @property
    def is_main(self) -> bool:
        return self.thread is threading.main_thread()


def this_caller() -> Caller:
    thread = threading.current_thread()
    return Caller(thread, {thread: thread.name} if thread is threading.main_thread() else _labels())


def report(callers: list[Caller], waiting: set[int], has_other_links: bool) -> dict[str, object]:
    """Describe this rank's threads: the caller, the others that live, and those that wait for this link.

    `callers` are those of this call and of the calls in flight behind it, which all count as alive.
    """
    caller, labels = callers[0].thread, _labels()
    for each in callers[1:]:
        labels[each.thread] = each.labels[each.thread]
    labels.update(callers[0].labels)
    return {
        "caller": labels[caller],
        "waiting": [label for each, label in labels.items() if each.ident in waiting],
        "alive": [
            label
            for each, label in labels.items()
            if each not in (caller, threading.main_thread())
            # A pool's thread may as well be busy with another communicator.
            and (label == each.name or not has_other_links)
        ],
    }


def _kind(label: str) -> str:
    return re.sub(r"\d+", "", label)


def may_be_crossed(reports: list[dict[str, Any]]) -> bool:
    callers = {each["caller"] for each in reports}
    for each in reports:
        # The thread that calls on another rank lives here too, and is not the one that calls here.
        if (callers - {each["caller"]}).intersection(each["alive"]):
            return True
        # Two threads have come at once, and their names do not prove that all ranks let the same one in.
        if any(len(callers) > 1 or _kind(other) == _kind(each["caller"]) for other in each["waiting"]):
            return True
    return False


def crossed(call: str) -> MismatchError:
    return MismatchError(
        f"Several threads make fleet calls on one communicator at once, so {call} could pair one thread's "
        "values with another's. From now on only the main thread may use it. Let the threads call one after "
        "another, in the same order on every rank, or give each its own communicator (comm=, or util=)."
    )
