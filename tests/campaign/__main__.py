"""Runs seeded jobs on 2 to 4 MPI ranks, each with one fault on one rank, and counts how they end.

The fault is an exception, an exit, a signal, a handler that dumps or makes a call, bad input, another call than
the others', or a skipped call. It comes just before or after a call, or at a point inside one where Python
could run a signal handler.

Two seeds in three make 6 to 14 random calls, of nearly every kind. After an exception their ranks crash, go on,
or try again. The third is a training job that records, checkpoints and reads no future. It is killed, perhaps
between a record and a checkpoint, and restarted on 1 to 3 ranks. Or a second job starts on its folders, and
must be refused.

Every value that a rank gets, the dumps, the checkpoint and the run's history are compared with brute force, and
the run's state with the job's status. A job that has not ended after 45 s counts as hung. The seeds stay clear
of the limits in docs/failing-ranks.md: no rank exits cleanly before the ranks have joined, and each call has a
layout of its own. Files written after a reset that only some ranks finished are not compared.
"""

import argparse
import shlex
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import judge, judge_training
from .schedule import FAULTS, Training, plan_of
from .verdicts import BAD, GOOD


def campaign(plans, launcher, jobs):
    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(
            lambda plan: (judge_training if isinstance(plan, Training) else judge).judge(plan, launcher),
            plans,
        )


def main():
    parser = argparse.ArgumentParser("python -m tests.campaign", description=__doc__)
    parser.add_argument("--schedules", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--jobs", type=int, default=6, help="how many run at once; most of a crash is waiting"
    )
    parser.add_argument("--mpirun", default=str(Path(sys.executable).with_name("mpirun")))
    args = parser.parse_args()

    seeds, counts = range(args.first_seed, args.first_seed + args.schedules), Counter()
    inside = 0
    for verdict in campaign(map(plan_of, seeds), shlex.split(args.mpirun), args.jobs):
        counts[verdict.outcome, verdict.plan.kind] += 1
        inside += verdict.is_inside
        if verdict.outcome not in GOOD:
            print(f"seed {verdict.plan.seed}: {verdict.outcome}: {verdict.detail}", flush=True)
    print(f"| outcome | {' | '.join(FAULTS)} | all |\n|{' --- |' * (len(FAULTS) + 2)}")
    for outcome in (*GOOD, *BAD):
        row = [counts[outcome, kind] for kind in FAULTS]
        print(f"| {outcome} | {' | '.join(map(str, row))} | {sum(row)} |")
    print(f"\n{inside} of {len(seeds)} faults came inside a call.")
    return any(outcome not in GOOD for outcome, _ in counts)


if __name__ == "__main__":
    sys.exit(main())
