"""The command line and fm.aggregate. Everything here is held to one core."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fleetmetrics as fm

from .harness import added_megabytes, duration, head, in_turn, race_head, race_row, require_close, row
from .workloads import write_csv, write_dumps

PANDAS = """
import sys, pandas, sklearn.metrics
frame = pandas.read_csv(sys.argv[1])
print(sklearn.metrics.roc_auc_score(frame.label, frame.score))
"""
# A small parent, since a child's peak starts from its parent's.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def python(*arguments: object) -> Any:
    # As installed, with its bytecode cached.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return json.loads(subprocess.check_output([sys.executable, *map(str, arguments)], env=env))


def read_all(paths: list[Path]) -> None:
    room = bytearray(2**20)
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(room):
                pass


def load_unchecked(directory: Path) -> float:
    total: dict[str, Any] = {}
    for path in directory.glob("*.npz"):
        with np.load(path) as file:
            for name in file.files:
                if name != "manifest":
                    total[name] = total.get(name, 0) + file[name]
    pos, neg = total["state/stat_pos"], total["state/stat_neg"]
    return float(pos @ (np.cumsum(neg) - neg / 2) / (pos.sum() * neg.sum()))


def main(directory: Path) -> None:
    tables, dumps = [directory / "1.csv", directory / "10.csv"], [directory / "1", directory / "10"]
    for table, dump, times in zip(tables, dumps, (1, 10), strict=True):
        write_csv(table, times * 10**7)
        write_dumps(dump, times * 1000)
    os.sync()
    commands = [("-m", "fleetmetrics", "eval", table, "--format", "json") for table in tables]
    ours, theirs = partial(python, *commands[0]), partial(python, "-c", PANDAS, tables[0])
    require_close(ours()["auc"], theirs(), 1e-6)
    require_close(fm.aggregate(dumps[0])["auc"], load_unchecked(dumps[0]), 1e-12)
    race_head()
    race_row(
        "`fleetmetrics eval`, 10^7 rows", 4, in_turn(ours, theirs, partial(read_all, tables[:1]), rounds=5)
    )
    works = partial(fm.aggregate, dumps[0]), partial(load_unchecked, dumps[0])
    race_row(
        "`fm.aggregate`, 1,000 dumps",
        0.5,
        in_turn(*works, partial(read_all, [*dumps[0].iterdir()]), rounds=5),
    )

    print()
    head("work", "time", "at ten times", "memory", "at ten times")
    seconds = in_turn(*(partial(python, *command) for command in commands), rounds=1)
    peaks = (f"{python('-c', PEAK, sys.executable, *command):.0f} MB" for command in commands)
    row("`fleetmetrics eval`, 10^7 rows, whole process", *map(duration, seconds), *peaks)
    aggregates = [partial(fm.aggregate, dump) for dump in dumps]
    peaks = (f"{added_megabytes(work):.1f} MB" for work in aggregates)
    row("`fm.aggregate`, 1,000 dumps", *map(duration, in_turn(*aggregates, rounds=1)), *peaks)


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
