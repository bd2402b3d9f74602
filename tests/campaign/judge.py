"""Runs one schedule, and holds what its ranks saw against brute force and the guarantees."""

import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from ..launching import run
from .schedule import REPLACE_THE_CALL, RESETS, Schedule, numbers, rows

ROOT = Path(__file__).parents[2]
#: The ranks keep the default time-out of 30 minutes, so a job that waits for it counts as hung.
LIMIT_SECONDS = 45
GIVEN_RANKS = 3

ALL_RIGHT, RECOVERED = "every call gave the right value", "errors were caught, and the last call was right"
CAUGHT, ENDED = "errors were caught, up to the last call", "the job ended non-zero"
LEFT = "a rank left with status 0, and nobody crashed"
GOOD = (ALL_RIGHT, RECOVERED, CAUGHT, ENDED, LEFT)
HANG, WRONG, BROKEN = "HANG", "WRONG VALUE", "BROKEN GUARANTEE"


class Verdict(NamedTuple):
    plan: Schedule
    outcome: str
    #: Whether the fault came inside a call, and not just before or after it.
    is_inside: bool
    detail: str = ""


def area(score, label):
    pairs = np.sign(score[label == 1][:, None] - score[label == 0])
    return (pairs.mean() + 1) / 2 if pairs.size else math.nan


def figures(plan, positions, ranks):
    batches = [rows(plan.seed, at, rank) for at in positions for rank in ranks]
    value, score, label, key = map(np.concatenate, zip(*batches, strict=True))
    expected = {f"{name}/count": len(value) for name in ("mean", "exact", "sliced", "ctr")}
    expected["exact/auc"] = expected["ctr/auc"] = area(score, label)
    expected["mean/mean"] = value.mean() if len(value) else math.nan
    for each in np.unique(key):
        expected[f"sliced/{each}/mean"] = value[key == each].mean()
    return expected


def agree(found, expected, prefix=""):
    if isinstance(expected, dict):
        return all(agree(found.get(prefix + name), value) for name, value in expected.items())
    if expected is None or found is None:
        return found is expected
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, 1e-9, 0, equal_nan=True)


class Trial:
    def __init__(self, plan, logs, directory):
        self.plan, self.logs, self.directory = plan, logs, directory
        self.events = [{**event, "rank": rank} for rank, log in enumerate(logs) for event in log]

    def of(self, kind, at=None):
        return [each for each in self.events if each["event"] == kind and at in (None, each.get("at"))]

    def since_reset(self, at):
        """A reset counts once any rank has been given its figures."""
        resets = [n for n in range(at) if self.plan.calls[n] in RESETS and self.of("value", n)]
        return range(max(resets, default=-1) + 1, at + 1)

    def expected(self, at, rank):
        plan = self.plan
        first, second = np.stack([numbers(plan.seed, at, each) for each in range(plan.size)], axis=1)
        match plan.calls[at]:
            case "sum" | "max" | "min" as call:
                return getattr(first, call)(axis=0)
            case "auc":
                pairs, buckets = np.outer(first.sum(0), second.sum(0)), np.arange(at + 2)
                return (pairs * (np.sign(buckets[:, None] - buckets) + 1) / 2).sum() / pairs.sum()
            case "acc":
                return first[:, 0].sum() / second[:, 0].sum()
            case "gather":
                return first
            case "compute" | "reset" | "async reset" | "merged":
                return figures(plan, self.since_reset(at), range(plan.size))
            case "async beside max":
                return {"max": first.max(axis=0), **figures(plan, self.since_reset(at), range(plan.size))}
            case "resume":
                return [at, sum(10**given for given in range(rank, GIVEN_RANKS, plan.size))]

    def wrong_values(self):
        for event in self.of("value"):
            at, rank, call = event["at"], event["rank"], self.plan.calls[event["at"]]
            if call not in ("dump", "checkpoint"):
                if not agree(event["value"], expected := self.expected(at, rank), f"at{at}/"):
                    yield f"{call} at {at} gave rank {rank} {event['value']}, and not {expected}"
                if call != "init" and len({each["rank"] for each in self.of("start", at)}) < self.plan.size:
                    yield f"{call} at {at} returned on rank {rank}, though some rank never made it"
        yield from self.wrong_files()

    def is_torn(self, at):
        """A rank that was interrupted in a reset cannot tell its files whether the others finished that."""
        resets = (n for n in range(at) if self.plan.calls[n] in RESETS)
        return any(0 < len(self.of("value", n)) < self.plan.size for n in resets)

    def wrong_files(self):
        plan, everyone = self.plan, range(self.plan.size)
        for at, call in enumerate(plan.calls):
            if call == "dump" and not self.is_torn(at):
                try:
                    found = fm.aggregate(self.directory / f"dump-{at}")
                except fm.StatFileError as error:
                    if len(self.of("value", at)) == plan.size:
                        yield f"every rank dumped at {at}, but {error}"
                    continue
                if not agree(found, figures(plan, self.since_reset(at), everyone)):
                    yield f"the dump at {at} holds {found}"

        saves = [at for at, call in enumerate(plan.calls) if call == "checkpoint"]
        by_all = max((at for at in saves if len(self.of("value", at)) == plan.size), default=-1)
        parts = {"mean": fm.Mean(), "exact": fm.ExactAUC(), "sliced": fm.Sliced(fm.Mean()), "ctr": fm.CTR()}
        step = fleet.resume(scope := fm.Scope(parts), self.directory / "ckpt")
        if (-1 if step is None else step) < by_all:
            yield f"every rank saved step {by_all}, and resume gave {step}"
        elif step is not None and not self.is_torn(step):
            found = scope.compute_local()
            if not agree(found, figures(plan, self.since_reset(step), everyone)):
                yield f"the checkpoint of step {step} holds {found}"

        if plan.fault == "handler dumps" and (self.directory / "by-handler/rank-00000.npz").exists():
            found = fm.aggregate(self.directory / "by-handler")
            # The rows may be gone only if every rank had come to the reset when the handler ran.
            all_came = all(each["time"] < self.of("fault")[0]["time"] for each in self.of("start", plan.at))
            is_reset = plan.calls[plan.at] in RESETS and found["mean/count"] == 0 and all_came
            if not is_reset and not agree(found, figures(plan, self.since_reset(plan.at), [plan.victim])):
                yield f"the handler's dump holds {found}"

    def broken_guarantees(self, status):
        plan, errors = self.plan, self.of("error")
        for error in errors:
            if not error["is_expected"]:
                yield f"rank {error['rank']} raised {error['error']}"
        if not self.of("fault"):
            yield "the job never reached its fault"
        is_fatal = plan.fault in ("sys.exit(3)", "os._exit(1)", "SIGKILL", "SIGTERM")
        if status == 0 and (is_fatal or (errors and plan.policy == "crash")):
            yield "a rank died, and the job's status is 0"
        if plan.fault == "handler dumps" and (errors or status):
            yield "a handler's dump disturbed the job"
        if plan.fault in REPLACE_THE_CALL and plan.policy != "crash":
            failed_calls = [each["at"] for each in errors]
            if status or failed_calls != [plan.at] * plan.size:
                yield "that call must raise on every rank, and the next ones must work"

    def verdict(self, status):
        for outcome, problems in ((WRONG, self.wrong_values()), (BROKEN, self.broken_guarantees(status))):
            if problem := next(problems, None):
                return outcome, problem
        if status:
            return ENDED, ""
        if len(self.of("end")) < self.plan.size:
            return LEFT, ""
        if not self.of("error"):
            return ALL_RIGHT, ""
        return RECOVERED if self.of("value", len(self.plan.calls) - 1) else CAUGHT, ""


def give_checkpoints(plan, directory):
    for at in (at for at, call in enumerate(plan.calls) if call == "resume"):
        for rank in range(GIVEN_RANKS):
            scope = fm.Scope({f"at{at}": fm.Mean()})
            scope[f"at{at}"].update(np.ones(10**rank))
            fleet.checkpoint(scope, directory / f"given-{at}", step=at, rank=rank, world_size=GIVEN_RANKS)


def play(plan, launcher, directory):
    """Gives what happened, and the job's outcome, which is None if it hung."""
    give_checkpoints(plan, directory)
    command = [*launcher, "-n", plan.size, sys.executable, "-m", "tests.campaign.rank", json.dumps(plan)]
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    try:
        outcome = run(command, directory, {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}, LIMIT_SECONDS)
    except AssertionError:
        outcome = None
    files = [directory / f"log-{rank}" for rank in range(plan.size)]
    logs = [list(map(json.loads, file.read_text().splitlines())) if file.exists() else [] for file in files]
    return Trial(plan, logs, directory), outcome


def judge(plan, launcher):
    with tempfile.TemporaryDirectory() as directory:
        trial, job = play(plan, launcher, Path(directory))
        outcome, problem = trial.verdict(job.status) if job else (HANG, f"no end within {LIMIT_SECONDS} s")
    is_inside = any(each.get("is_inside") for each in trial.of("fault"))
    if outcome in GOOD:
        return Verdict(plan, outcome, is_inside)
    stories = [
        f"rank {rank}: "
        + ", ".join(f"{e['event']} {e.get('at', '')} {e.get('error', '')}".strip() for e in log[-7:])
        for rank, log in enumerate(trial.logs)
    ]
    detail = "\n  ".join([problem, str(plan), *stories, job.err[-2000:] if job else ""])
    return Verdict(plan, outcome, is_inside, detail)
