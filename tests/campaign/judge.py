"""Runs one schedule, and holds what its ranks saw against brute force and the guarantees."""

import math
import tempfile
from pathlib import Path

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .schedule import LOCAL, RECORDS, REPLACE_THE_CALL, RESETS, numbers, rows
from .verdicts import (
    ALL_RIGHT,
    BROKEN,
    CAUGHT,
    ENDED,
    HANG,
    LEFT,
    LOST,
    RECOVERED,
    WRONG,
    agree,
    area,
    history_of,
    launch,
    logs_of,
    state_of,
    verdict_of,
)

GIVEN_RANKS = 3


def figures(plan, positions, ranks):
    batches = [rows(plan.seed, at, rank) for at in positions for rank in ranks]
    value, score, label, key = map(np.concatenate, zip(*batches, strict=True))
    expected = {f"{name}/count": len(value) for name in ("mean", "exact", "sliced", "ctr")}
    expected["exact/auc"] = expected["ctr/auc"] = area(score, label)
    expected["mean/mean"] = value.mean() if len(value) else math.nan
    for each in np.unique(key):
        expected[f"sliced/{each}/mean"] = value[key == each].mean()
    return expected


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
            case "compute" | "reset" | "async reset" | "merged" | "record" | "record reset":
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
        for at, row in history_of(self.directory / "run").items():
            if self.plan.calls[at] not in RECORDS or not agree(row, self.expected(at, 0)):
                yield f"the run holds {row}"
        yield from self.wrong_files()

    def lost_entries(self):
        history = history_of(self.directory / "run")
        for event in self.of("value"):
            if self.plan.calls[event["at"]] in RECORDS and event["rank"] == 0 and event["at"] not in history:
                yield f"rank 0 got the figures of the record at {event['at']}, and the run lacks them"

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
        if early := [each for each in errors if each["time"] < self.of("fault")[0]["time"]]:
            yield f"before the fault, rank {early[0]['rank']} raised {early[0]['error']}"
        is_fatal = plan.fault in ("sys.exit(3)", "os._exit(1)", "SIGKILL", "SIGTERM")
        if status == 0 and (is_fatal or (errors and plan.policy == "crash")):
            yield "a rank died, and the job's status is 0"
        if plan.fault == "skip" and plan.calls[plan.at] not in LOCAL and not errors:
            yield "a rank skipped a call, and none raised"
        state = state_of(self.directory / "run")
        is_clean = not status and not errors and len(self.of("end")) == plan.size
        if (status and state == "finished") or (is_clean and state not in (None, "finished")):
            yield f"the job's status is {status}, and its run is {state}"
        if plan.fault == "handler dumps" and (errors or status):
            yield "a handler's dump disturbed the job"
        if plan.fault in REPLACE_THE_CALL and plan.policy != "crash":
            failed_calls = [each["at"] for each in errors]
            if status or failed_calls != [plan.at] * plan.size:
                yield "that call must raise on every rank, and the next ones must work"

    def verdict(self, status):
        checks = {
            WRONG: self.wrong_values(),
            LOST: self.lost_entries(),
            BROKEN: self.broken_guarantees(status),
        }
        for outcome, problems in checks.items():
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
            scope[f"at{at}"].update(np.arange(10**rank) + rank)
            fleet.checkpoint(scope, directory / f"given-{at}", step=at, rank=rank, world_size=GIVEN_RANKS)
        fleet.finish(directory / f"given-{at}")


def play(plan, launcher, directory):
    """Gives what happened, and the job's outcome, which is None if it hung."""
    give_checkpoints(plan, directory)
    outcome = launch(launcher, plan.size, directory, "rank", plan)
    return Trial(plan, logs_of(directory, plan.size), directory), outcome


def judge(plan, launcher):
    with tempfile.TemporaryDirectory() as directory:
        trial, job = play(plan, launcher, Path(directory))
        outcome, problem = trial.verdict(job.status) if job else (HANG, "the job did not end")
    return verdict_of(plan, outcome, problem, trial.logs, job)
