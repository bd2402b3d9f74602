"""The manual's Slurm commands and scripts, as they stand there."""

import json
import shlex
import sys
import time

import pytest

import fleetmetrics as fm

from ..cases import ROOT
from ..launching import run, write_job
from ..test_docs import blocks
from .conftest import LIBRARIES

CLUSTERS, CHECKPOINTS = ROOT / "docs/clusters.md", ROOT / "docs/checkpoints.md"
STEPS = 600


def await_text(path, text, seconds=90):
    deadline = time.monotonic() + seconds
    while not (path.exists() and text in path.read_text()):
        assert time.monotonic() < deadline, path.exists() and path.read_text()
        time.sleep(0.05)


def await_end(job):
    deadline = time.monotonic() + 90
    while run(["squeue", "-h", "-j", job]).ok().out:
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize("plugin", LIBRARIES)
def test_the_manuals_commands(tmp_path, plugin):
    lines = "".join(blocks(CLUSTERS, "text")).splitlines()
    doctor, train = (shlex.split(line) for line in lines if line.startswith("srun") and plugin in line)
    out = run(doctor, tmp_path, LIBRARIES[plugin]).ok().out
    facts = {name: value.strip() for name, _, value in (line.partition(":") for line in out.splitlines())}
    assert (facts["ranks"], facts["all-reduce"]) == ("4", "ok")
    assert "srun -K" in facts["advice"]
    write_job(tmp_path, "say(fleet.sum(rank))").rename(tmp_path / "train.py")
    assert run(train, tmp_path, LIBRARIES[plugin]).quiet().said(3) == ["6"]


@pytest.mark.parametrize(
    ("options", "launcher", "ranks"),
    [("--array=1-4", "", 4), ("--array=0-4:2 -n2", "srun -K --mpi=pmi2", 6)],
)
def test_the_manuals_array(tmp_path, options, launcher, ranks):
    (snippet,) = (block for block in blocks(CLUSTERS, "python") if "SLURM_ARRAY" in block)
    (tmp_path / "task.py").write_text(snippet)
    run(["sbatch", "--wait", *options.split(), "--wrap", f"{launcher} python task.py"], tmp_path).ok()
    assert fm.aggregate(tmp_path / "stats/day-1")["count"] == 2 * ranks


def test_a_crash_ends_only_its_own_step_of_an_array(tmp_path):
    """The last task has the job id of the whole array."""
    write_job(
        tmp_path,
        "assert not rank or os.environ['SLURM_ARRAY_TASK_ID'] == '0'\ntime.sleep(4); say(fleet.sum(1))",
    )
    script = "srun --mpi=pmi2 python job.py; echo status $?"
    run(["sbatch", "--wait", "--array=0-1", "-n2", "-o", "%a.log", "--wrap", script], tmp_path).ok()
    assert "[1] 2" in (tmp_path / "0.log").read_text()
    assert "status 137" in (tmp_path / "1.log").read_text()


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    command = [sys.executable, ROOT / "scripts/train_preemptible.py", "--steps", STEPS]
    return lambda: json.loads(run(command, tmp_path_factory.mktemp("whole")).ok().out.splitlines()[-1])


def submit(directory, ranks):
    (script,) = (block for block in blocks(CHECKPOINTS, "text") if "#SBATCH" in block)
    slower = f"--checkpoints ckpt --steps {STEPS} --every {STEPS} --step-seconds 0.008"
    # Rank 0 is slow to end, so that after a stop srun -K ends it with SIGTERM and gives 143.
    (directory / "slow.sh").write_text(
        'trap "" TERM; python "$@"; status=$?; trap - TERM; sleep $((SLURM_PROCID ? 0 : 2)); exit $status'
    )
    (directory / "job.sh").write_text(
        script.replace("python", "bash slow.sh")
        .replace("--checkpoints ckpt", slower)
        .replace("scripts/", f"{ROOT}/scripts/")
    )
    command = ["sbatch", "--parsable", "-n", ranks, "-o", "log", "job.sh"]
    return run(command, directory, LIBRARIES["pmix"]).ok().out.strip()


INTERRUPTIONS = {
    "scancel-and-submit-again": "scancel",
    "preempted": "scontrol requeue",
    "warned-of-the-time-limit": "scancel --signal=TERM",  # What --signal sends: the steps get it, the script not.
}


@pytest.mark.parametrize("interruption", INTERRUPTIONS.values(), ids=INTERRUPTIONS.keys())
def test_an_interrupted_job_ends_with_the_figures_of_a_whole_one(tmp_path, uninterrupted, interruption):
    job, log = submit(tmp_path, 3), tmp_path / "log"
    await_text(log, "started")
    run([*interruption.split(), job]).ok()
    if interruption == "scancel":
        await_end(job)
        job = submit(tmp_path, 2)
    await_text(log, "resumed at step")
    await_end(job)
    lines = log.read_text().splitlines()
    step = int(next(line for line in lines if line.startswith("resumed")).split()[-1])
    assert 0 < step < STEPS  # Only the signal can have caused a checkpoint there.
    figures = json.loads(next(line for line in lines if line.startswith("{")))
    assert figures["click/count"] == 256 * STEPS
    assert figures == pytest.approx(uninterrupted(), rel=1e-9, nan_ok=True)
