"""Starts real processes, always under a time-out."""

import logging
import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

STARTED_IN = os.getcwd()  # Some tests move, and the launcher's path may be relative.
PRELUDE = """
import os, sys, time
import numpy as np
import fleetmetrics as fm
from fleetmetrics import fleet

rank, size = fleet.worker_index(), fleet.worker_num()

def say(*words):
    os.write(1, (" ".join(map(str, [f"[{rank}]", *words])).replace("\\n", " ") + "\\n").encode())

def attempt(call):
    try:
        say(call())
    except fm.FleetMetricsError as error:
        say(f"{type(error).__name__}:", error)

def signal_that(event):
    open(event, "w").close()

def wait_for(*events):
    while not all(map(os.path.exists, events)):
        time.sleep(0.005)

def start_clock():
    say("clock", time.time())
"""


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    ended: float

    def said(self, rank):
        return [
            line for line in re.findall(rf"^\[{rank}\] (.*)$", self.out, re.M) if not line.startswith("clock")
        ]

    @property
    def seconds_since_clock(self):
        return self.ended - float(re.search(r"clock (\S+)", self.out)[1])

    def ok(self):
        assert self.status == 0, self.out + self.err
        return self

    def quiet(self):
        # On a busy machine, srun says that it waits for the job before.
        assert re.sub(r"srun: job \d+ (queued|has been allocated).*\n", "", self.ok().err) == ""
        return self


def run(command, cwd=None, env=None, seconds=60):
    # PYTHONUNBUFFERED would hide lost output. Open MPI's mpirun can outlive SIGTERM, hence -k.
    unwanted = ("PYTHONUNBUFFERED", "FLEETMETRICS_OWNER")
    inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    start = time.time()
    done = subprocess.run(
        ["timeout", "-k", "5", str(seconds), *map(str, command)],
        cwd=cwd,
        env={**inherited, **as_root, "OMP_NUM_THREADS": "1", **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    # pytest shows this beside any failure.
    logging.getLogger(__name__).info(
        "%s ended with %s:\n%s%s", command, done.returncode, done.stdout, done.stderr
    )
    assert time.time() - start < seconds, f"hung:\n{done.stdout}{done.stderr}"
    return Outcome(done.returncode, done.stdout, done.stderr, time.time())


def isolated(command):
    """Give the command a network of its own, for launchers that listen on every address."""
    set_up = 'ip link set lo up && ip addr add 127.0.0.2/8 dev lo && hostname localhost && exec "$@"'
    return ["unshare", "--map-root-user", "--net", "--uts", "sh", "-c", set_up, "sh", *command]


def write_job(directory, source, before=""):
    script = directory / "job.py"
    script.write_text(textwrap.dedent(before) + PRELUDE + textwrap.dedent(source))
    return script


def run_alone(directory, source, before="", **options):
    return run([sys.executable, write_job(directory, source, before)], directory, **options)


class Launcher:
    def __init__(self, command, directory):
        self.command, self.directory = shlex.split(command), directory
        if os.sep in self.command[0]:
            self.command[0] = os.path.join(STARTED_IN, self.command[0])

    def __call__(self, ranks, source, before="", python=(), **options):
        return self.python(ranks, *python, write_job(self.directory, source, before), **options)

    def python(self, ranks, *arguments, **options):
        return run([*self.command, "-n", ranks, sys.executable, *arguments], self.directory, **options)
