"""One rank of a schedule. It notes what each call gave in a file of its own, and judges nothing."""

import json
import signal
import sys
import time

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .faults import Injected, Log
from .schedule import Schedule, numbers, rows

plan, rank = Schedule(*json.loads(sys.argv[1])), fleet.worker_index()
log = Log(f"log-{rank}")
note = log.note
metrics = {"mean": fm.Mean(), "exact": fm.ExactAUC(), "sliced": fm.Sliced(fm.Mean()), "ctr": fm.CTR()}
everything = fm.Scope(metrics)
returned = set()


def make(call, at, is_bad=False):
    first, second = ("text", "text") if is_bad else numbers(plan.seed, at, rank)
    scope = None if is_bad else fm.Scope({f"at{at}": everything})
    match call:
        case "init":
            return fleet.init()
        case "sum" | "max" | "min":
            return getattr(fleet, call)(first).tolist()
        case "auc":
            return fleet.auc(first, second)
        case "acc":
            return fleet.acc(first[0], second[0])
        case "gather":
            return np.array(fleet.util.all_gather(first)).tolist()
        case "barrier":
            return fleet.barrier_worker()
        case "compute" | "reset":
            return fleet.compute(scope, reset=call == "reset")
        case "async reset":
            return fleet.compute_async(scope, reset=True).result()
        case "async beside max":
            future = fleet.compute_async(scope)
            return {f"at{at}/max": fleet.max(first).tolist(), **future.result()}
        case "record" | "record reset":
            x = None if is_bad else everything
            figures = fleet.record(x, "run", step=at, reset=call != "record").result()
            return {f"at{at}/{name}": value for name, value in figures.items()}
        case "merged":
            return fleet.merged(scope).compute_local()
        case "dump":
            return str(fleet.dump(everything, f"dump-{at}", step=at, overwrite=True).parent)
        case "checkpoint":
            return str(fleet.checkpoint(everything, "ckpt", step=at, keep=1).parent)
        case "resume":
            probe = None if is_bad else fm.Scope({f"at{at}": fm.Mean()})
            return [fleet.resume(probe, f"given-{at}"), probe.compute_local()[f"at{at}/count"]]


def make_and_note(call, at):
    note("value", at=at, value=make(call, at))
    returned.add(at)


def handler(number, frame):
    if plan.fault == "handler dumps":
        fleet.dump(everything, "by-handler", rank=0, world_size=1)
    else:
        fleet.sum(np.zeros((2, 2)))


def make_with_fault(call, at):
    if plan.fault == "bad input":
        note("fault")
        return note("value", at=at, value=make(call, at, is_bad=True))
    if plan.fault == "another call":
        note("fault")
        return note("value", at=at, value=fleet.min(np.zeros((3, 3))).tolist())
    if plan.fault == "skip":
        return note("fault")
    log.strike_within(lambda: make_and_note(call, at), plan.fault, plan.depth, plan.modules)


def attempt(work, at):
    try:
        note("start", at=at)
        work(plan.calls[at], at)
    except (Exception, KeyboardInterrupt) as error:
        is_injected = isinstance(error, (Injected, KeyboardInterrupt))
        is_expected = is_injected or isinstance(error, fm.FleetMetricsError)
        note("error", at=at, error=repr(error), is_expected=is_expected)
        if plan.policy == "crash":
            raise
        if is_injected and plan.policy == "retry" and at not in returned:
            attempt(make_and_note, at)


signal.signal(signal.SIGUSR1, handler)
if plan.fault == "handler dumps":  # docs/stat-files.md: a handler's dump must not interrupt the first one.
    fleet.dump(fm.Mean(), f"first-{rank}", rank=0, world_size=1)
for at in range(len(plan.calls)):
    value, score, label, key = rows(plan.seed, at, rank)
    metrics["mean"].update(value)
    metrics["exact"].update(score, label)
    metrics["sliced"].update(value, by=key)
    metrics["ctr"].update(score, label)
    time.sleep(0.02 * (plan.late[at] == rank))
    attempt(make_with_fault if (rank, at) == (plan.victim, plan.at) else make_and_note, at)
note("end")
