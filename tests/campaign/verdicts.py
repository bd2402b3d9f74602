"""What the judges share: how a job is run, how figures are compared, and the outcomes."""

import json
import math
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fleetmetrics as fm
from fleetmetrics._runs.reader import Reader
from fleetmetrics._service.status import status_of

from ..launching import run

ROOT = Path(__file__).parents[2]
#: The ranks keep the default time-out of 30 minutes, so a job that waits for it counts as hung.
LIMIT_SECONDS = 45

ALL_RIGHT, RECOVERED = "every call gave the right value", "errors were caught, and the last call was right"
CAUGHT, ENDED = "errors were caught, up to the last call", "the job ended non-zero"
LEFT = "a rank left with status 0, and nobody crashed"
RESUMED, REFUSED = "a restart completed the run", "the second job was refused"
GOOD = (ALL_RIGHT, RECOVERED, CAUGHT, ENDED, LEFT, RESUMED, REFUSED)
HANG, WRONG, LOST, BROKEN = "HANG", "WRONG VALUE", "LOST ENTRY", "BROKEN GUARANTEE"
BAD = (HANG, WRONG, LOST, BROKEN)


class Verdict(NamedTuple):
    plan: tuple
    outcome: str
    #: Whether the fault came inside a call, and not just before or after it.
    is_inside: bool
    detail: str = ""


def launch(launcher, size, directory, module, *arguments):
    """Gives the job's outcome, or None if it hung."""
    # Most of a seed's time goes on starting Python. So the ranks collect no garbage while they import, keep their
    # compiled files, and look for no network.
    start = f"import gc; gc.disable(); import fleetmetrics; gc.freeze(); gc.enable(); import {__package__}.{module}"
    command = [sys.executable, "-c", start, *map(json.dumps, arguments)]
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    env = {
        "PYTHONPATH": path,
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "UCX_TLS": "self,sm",
    }
    try:
        return run([*launcher, "-n", size, *command] if size > 1 else command, directory, env, LIMIT_SECONDS)
    except AssertionError:
        return None


def logs_of(directory, size, name="log"):
    files = [directory / f"{name}-{rank}" for rank in range(size)]
    return [list(map(json.loads, file.read_text().splitlines())) if file.exists() else [] for file in files]


def verdict_of(plan, outcome, problem, logs, job):
    is_inside = any(event.get("is_inside") for log in logs for event in log)
    if outcome in GOOD:
        return Verdict(plan, outcome, is_inside)
    stories = [
        f"rank {rank}: "
        + ", ".join(f"{e['event']} {e.get('at', '')} {e.get('error', '')}".strip() for e in log[-7:])
        for rank, log in enumerate(logs)
    ]
    detail = "\n  ".join([problem, str(plan), *stories, job.err[-2000:] if job else ""])
    return Verdict(plan, outcome, is_inside, detail)


def area(score, label):
    pairs = np.sign(score[label == 1][:, None] - score[label == 0])
    return (pairs.mean() + 1) / 2 if pairs.size else math.nan


def agree(found, expected, prefix=""):
    if isinstance(expected, dict):
        return all(agree(found.get(prefix + name), value) for name, value in expected.items())
    if expected is None or found is None:
        return found is expected
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, 1e-9, 0, equal_nan=True)


def state_of(folder):
    return status_of(Reader(folder).read(), None).state if folder.exists() else None


def history_of(folder):
    """Each step's figures. A job may end before it has written any."""
    has_entries = folder.exists() and len(Reader(folder).read())
    return {row["step"]: row for row in fm.history(folder)} if has_entries else {}
