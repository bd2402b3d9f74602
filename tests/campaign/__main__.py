"""Runs random schedules of fleet calls, each with one fault, and counts how they end."""

import argparse
import shlex
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .judge import BROKEN, GOOD, HANG, WRONG, judge
from .schedule import FAULTS, schedule


def campaign(plans, launcher, jobs):
    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(lambda plan: judge(plan, launcher), plans)


def main():
    parser = argparse.ArgumentParser("python -m tests.campaign", description=__doc__)
    parser.add_argument("--schedules", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--jobs", type=int, default=4, help="how many run at once; most of a crash is waiting"
    )
    parser.add_argument("--mpirun", default=str(Path(sys.executable).with_name("mpirun")))
    args = parser.parse_args()

    seeds, counts = range(args.first_seed, args.first_seed + args.schedules), Counter()
    inside = 0
    for verdict in campaign(map(schedule, seeds), shlex.split(args.mpirun), args.jobs):
        counts[verdict.outcome, verdict.plan.kind] += 1
        inside += verdict.is_inside
        if verdict.outcome not in GOOD:
            print(f"seed {verdict.plan.seed}: {verdict.outcome}: {verdict.detail}", flush=True)
    print(f"| outcome | {' | '.join(FAULTS)} | all |\n|{' --- |' * (len(FAULTS) + 2)}")
    for outcome in (*GOOD, HANG, WRONG, BROKEN):
        row = [counts[outcome, kind] for kind in FAULTS]
        print(f"| {outcome} | {' | '.join(map(str, row))} | {sum(row)} |")
    print(f"\n{inside} of {len(seeds)} faults came inside a call.")
    return any(outcome not in GOOD for outcome, _ in counts)


if __name__ == "__main__":
    sys.exit(main())
