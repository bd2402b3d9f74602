"""One rank of a training job that resumes, records and checkpoints. It reads no future and catches nothing."""

import json
import os
import subprocess
import sys

import fleetmetrics as fm
from fleetmetrics import fleet

from .faults import Log
from .schedule import MODULES, PARTS, Training, rows

plan, role = Training(*json.loads(sys.argv[1])), json.loads(sys.argv[2])
rank, size = fleet.worker_index(), fleet.worker_num()
log = Log(f"{role}-{rank}")
# A second job has other rows, and shares one of the folders or both.
seed = -1 - plan.seed if role == "second" else plan.seed
run, ckpt = (
    f"own-{name}" if role == "second" and name not in plan.shared else name for name in ("run", "ckpt")
)

mean, total, exact = fm.Mean(), fm.Mean(), fm.ExactAUC()
recent, so_far = fm.Scope({"recent": mean}), fm.Scope({"total": total, "exact": exact})
state = fm.Scope({"recent": mean, "total": total, "exact": exact})


def run_second_job():
    fleet.barrier_worker()  # Every rank now holds what it has written.
    if rank == plan.victim:
        env = {**os.environ, "FLEETMETRICS_WORLD": "single"}
        command = [sys.executable, "-m", __spec__.name, sys.argv[1], '"second"']
        job = subprocess.run(command, env=env, capture_output=True, text=True)
        log.note("fault", status=job.returncode, error=job.stderr[-500:])


def make(call, step):
    match call:
        case "record reset":
            fleet.record(recent, run, step=step, reset=True)
        case "record":
            fleet.record(so_far, run, step=step)
        case "checkpoint":
            fleet.checkpoint(state, ckpt, step=step)
    log.note(call, at=step)


done = fleet.resume(state, ckpt) or 0
log.note("resume", at=done)
for step in range(done + 1, plan.steps + 1):
    for part in range(rank, PARTS, size):
        value, score, label, _ = rows(seed, step, part)
        mean.update(value), total.update(value), exact.update(score, label)
    for call in plan.calls(step):
        is_due = role == "log" and (step, call) == (plan.at, plan.call)
        if not is_due or (rank != plan.victim and plan.fault != "second job"):
            make(call, step)
        elif plan.fault == "second job":
            make(call, step)
            run_second_job()
        elif plan.fault == "skip":
            log.note("fault")
        else:
            log.strike_within(lambda: make(call, step), plan.fault, plan.depth, MODULES[0])  # noqa: B023
