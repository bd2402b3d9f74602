"""Runs a training job with one fault, starts it again, and holds its run and its checkpoint against brute force."""

import tempfile
from pathlib import Path

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .schedule import PARTS, rows
from .verdicts import (
    ALL_RIGHT,
    BROKEN,
    HANG,
    LOST,
    REFUSED,
    RESUMED,
    WRONG,
    agree,
    area,
    history_of,
    launch,
    logs_of,
    state_of,
    verdict_of,
)


def columns(plan, first, last):
    batches = [rows(plan.seed, step, part) for step in range(first, last + 1) for part in range(PARTS)]
    return map(np.concatenate, zip(*batches, strict=True))


def expected(plan, step):
    """The figures of each call that records at this step."""
    before = max((each for each in range(1, step) if "record reset" in plan.calls(each)), default=0)
    (recent, *_), (value, score, label, _) = columns(plan, before + 1, step), columns(plan, 1, step)
    figures = {
        "record reset": {"recent/mean": recent.mean(), "recent/count": len(recent)},
        "record": {"total/mean": value.mean(), "total/count": len(value), "exact/auc": area(score, label)},
    }
    return {call: figures[call] for call in plan.calls(step) if call in figures}


def problems_of_run(plan, history, whole_until):
    """Whatever it holds must be right, and it must hold every entry up to that step."""
    for step in sorted({*history, *range(1, whole_until + 1)}):
        row, calls = history.get(step, {}), expected(plan, step)
        if row and not calls:
            yield WRONG, f"step {step} was never recorded, and holds {row}"
        for call, figures in calls.items():
            if row.keys().isdisjoint(figures):
                if step <= whole_until:
                    yield LOST, f"the {call} of step {step} is not in the run"
            elif not agree(row, figures):
                yield WRONG, f"step {step} holds {row}, and not {figures}"


def problems_at_the_end(plan, directory):
    yield from problems_of_run(plan, history_of(directory / "run"), plan.steps)
    state = fm.Scope({"recent": fm.Mean(), "total": fm.Mean(), "exact": fm.ExactAUC()})
    step = fleet.resume(state, directory / "ckpt")
    if step != plan.steps or not agree(state.compute_local(), expected(plan, plan.steps)["record"]):
        yield WRONG, f"the last checkpoint is of step {step}, and holds {state.compute_local()}"
    # A restart that has no step left never names the run, which then keeps its state.
    is_idle = any(event["at"] == plan.steps for event in logs_of(directory, 1, "restart")[0][:1])
    if not is_idle and (found := state_of(directory / "run")) != "finished":
        yield BROKEN, f"the job has finished, and its run is {found}"


def problems_of_first_job(plan, directory, logs, status):
    faults = [event for log in logs for event in log if event["event"] == "fault"]
    if not faults:
        yield BROKEN, "the job never reached its fault"
    if (status == 0) != plan.survives:
        yield BROKEN, f"the job's status is {status}"
    if plan.fault == "second job" and not (faults[0]["status"] and "is still running" in faults[0]["error"]):
        yield BROKEN, "the second job was not refused"
    if status and state_of(directory / "run") == "finished":
        yield BROKEN, "the job failed, and its run is finished"
    yield from problems_of_run(plan, history_of(directory / "run"), saved_by_all(logs))


def saved_by_all(logs):
    saved = [{event["at"] for event in log if event["event"] == "checkpoint"} for log in logs]
    return max(set.intersection(*saved), default=0)


def problems(plan, launcher, directory, job, logs):
    if job is None:
        yield HANG, "the job did not end"
    yield from problems_of_first_job(plan, directory, logs, job.status)
    if job.status:
        restart = launch(launcher, plan.restart_size, directory, "trainer", plan, "restart")
        if restart is None:
            yield HANG, "the restart did not end"
        if restart.status:
            yield BROKEN, f"the restart failed: {restart.err[-1000:]}"
        if (step := logs_of(directory, 1, "restart")[0][0]["at"]) < saved_by_all(logs):
            yield LOST, f"every rank saved step {saved_by_all(logs)}, and resume gave {step}"
    yield from problems_at_the_end(plan, directory)


def judge(plan, launcher):
    with tempfile.TemporaryDirectory() as name:
        job = launch(launcher, plan.size, directory := Path(name), "trainer", plan, "log")
        logs = logs_of(directory, plan.size)
        good = REFUSED if plan.fault == "second job" else ALL_RIGHT if plan.survives else RESUMED
        outcome, problem = next(problems(plan, launcher, directory, job, logs), (good, ""))
    return verdict_of(plan, outcome, problem, logs, job)
