"""Real jobs that are stopped, killed or share a folder."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._statfile import checkpoints

from ..cases import ROOT, assert_same
from ..launching import run, write_job

SCRIPT = ROOT / "scripts/train_preemptible.py"


def uninterrupted(steps):
    """The script's scores and clicks, a row of each for each step, with none of our code."""
    weights, scores, clicks = np.zeros(8), [], []
    for step in range(1, steps + 1):
        rng = np.random.default_rng(step)
        features = rng.normal(size=(256, 8))
        clicks.append(rng.random(256) < 1 / (1 + np.exp(-features @ np.linspace(-1, 1, 8))))
        scores.append(1 / (1 + np.exp(-features @ weights)))
        weights -= 0.5 * features.T @ (scores[-1] - clicks[-1]) / 256
    return np.array(scores), np.array(clicks)


def ranks_of(job):
    """The ids of the Python processes under the job's launcher."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    family = [job.pid]
    for pid in family:
        family += [child for child, parent in parents.items() if parent == pid]
    return [pid for pid in family if pid not in parents.values()]


def has_ended(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"
    return True


@contextmanager
def training(mpirun, ranks, *flags):
    """Gives the job, its first line and its ranks once it has started or resumed, and waits for its end."""
    command = ["timeout", "-k", "5", "60", *mpirun.command, "-n", str(ranks), sys.executable, SCRIPT, *flags]
    env = {name: value for name, value in os.environ.items() if name != "FLEETMETRICS_OWNER"}
    env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=mpirun.directory, env=env, text=True, **pipes) as job:
        first = job.stdout.readline().strip()
        assert re.fullmatch(r"started|resumed at step \d+", first), first + job.stdout.read()
        pids = ranks_of(job)
        assert len(pids) == ranks
        yield job, first, pids
        job.stdout.read()
    assert job.returncode != 124, "hung"
    while not all(map(has_ended, pids)):  # A launcher may return before the last rank that it killed is gone.
        time.sleep(0.01)


def finish(mpirun, ranks, steps):
    """Gives the job's first line, having checked its figures."""
    first, figures = mpirun.python(ranks, SCRIPT, "--steps", steps, "--every", steps).quiet().out.splitlines()
    scores, clicks = (array.ravel() for array in uninterrupted(steps))
    figures, whole = json.loads(figures), fm.Scope({"click": fm.CTR()})
    assert figures["click/count"] == 256 * steps
    assert figures["click/logloss"] == pytest.approx(log_loss(clicks, scores), rel=1e-9)
    whole["click"].update(scores, clicks)
    assert_same(figures, whole.compute_local(), rel=1e-7)
    return first


def test_after_sigterm_to_one_rank_all_stop_at_one_step_and_resume_on_fewer(mpirun):
    with training(mpirun, 3, "--steps", "5000", "--every", "5000", "--step-seconds", "0.01") as (
        job,
        _,
        pids,
    ):
        time.sleep(0.1)
        os.kill(pids[-1], signal.SIGTERM)
        step = int(job.stdout.readline().removeprefix("stopped at step "))
    assert job.returncode == os.EX_TEMPFAIL
    assert finish(mpirun, 2, step + 20) == f"resumed at step {step}"


@pytest.mark.heavy
def test_200_random_kills_each_resume_to_the_figures_of_an_uninterrupted_job(mpirun):
    rng, folder, saved, torn = random.Random(0), mpirun.directory / "ckpt", [], 0
    for kill in range(200):
        # It saves at every step, so most kills land in a save.
        with training(mpirun, rng.choice([1, 2, 2, 3]), "--steps", "1000000", "--every", "1") as found:
            job, first, pids = found
            assert first == (f"resumed at step {saved[-1][0]}" if saved else "started")
            # Every other job first saves a step, and shows how long that takes on this machine.
            if kill % 2 == 0:
                began, model = time.monotonic(), (folder / "model.json").read_text()
                while (folder / "model.json").read_text() == model and job.poll() is None:
                    time.sleep(0.002)
                step_seconds = time.monotonic() - began
            time.sleep(rng.uniform(0, 1.5 * step_seconds))
            for pid in rng.sample(pids, rng.choice([1, len(pids)])):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        torn += not all(each.is_whole() for each in checkpoints.scan(folder))
        scope, model_step = (
            fm.Scope({"click": fm.CTR()}),
            json.loads((folder / "model.json").read_text())["step"],
        )
        for step in (None, model_step):
            saved.append((fleet.resume(scope, folder, step=step), scope.compute_local()))

    scores, clicks = uninterrupted(max(step for step, _ in saved))
    for step, figures in saved:
        assert figures["click/count"] == 256 * step
        if step:
            errors = np.abs(scores[:step] - clicks[:step])
            assert figures["click/mae"] == pytest.approx(errors.mean(), rel=1e-10), step
    assert finish(mpirun, 4, model_step + 5) == f"resumed at step {model_step}"
    assert torn > 20 and model_step >= 100  # The kills did land between and inside the ranks' saves.
    assert len(checkpoints.scan(folder)) == 2 and not list(folder.rglob(".*"))


@pytest.mark.parametrize("module", ["mpi4py.MPI", "fleetmetrics._transport.peers"])
def test_a_handler_makes_a_call_while_its_rank_is_joining_the_others(mpirun, module):
    source = f"""
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: attempt(lambda: fleet.sum([1, 2])))
        if rank == 1:
            sys.addaudithook(
                lambda event, words: event == "import" and words[0] == "{module}" and not sent
                and (sent.append(1), signal.raise_signal(signal.SIGUSR1))
            )
        say(fleet.sum(1))
    """
    error, value = mpirun(2, source, before="sent = []").quiet().said(1)
    assert "as by a signal handler" in error and value == "2"


DUMPING = """
    metric = fm.Mean()
    metric.update(int(sys.argv[1]))
    deadline = time.time() + 20
    open(f"ready-{sys.argv[1]}-{rank}", "w").close()
    while sum(name.startswith("ready") for name in os.listdir()) < int(sys.argv[2]):
        time.sleep(0.01)
    try:
        fleet.dump(metric, "stats", overwrite=True)
    finally:
        open(f"tried-{sys.argv[1]}-{rank}", "w").close()
    while sum(name.startswith("tried") for name in os.listdir()) < int(sys.argv[2]) and time.time() < deadline:
        time.sleep(0.01)
"""


@pytest.mark.heavy
def test_two_jobs_at_once_cannot_both_dump_to_one_folder_but_a_rerun_can(mpirun, tmp_path):
    job = write_job(tmp_path, DUMPING)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda value: mpirun.python(2, job, value, 4), (1, 2)))
    failed = [outcome for outcome in outcomes if outcome.status]
    assert failed and all("pass rank= and world_size=" in outcome.err for outcome in failed)
    mpirun.python(2, job, 3, 0).quiet()
    assert fm.aggregate(tmp_path / "stats").items() >= {"count": 2, "mean": 3}.items()


def test_an_array_of_tasks_with_two_ranks_each(mpirun, tmp_path):
    job = write_job(tmp_path, DUMPING)
    first, second = (
        mpirun.python(2, job, task, 0, env={"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": str(task)})
        for task in (1, 2)
    )
    assert first.quiet() and second.status and "task 1 of this job array" in second.err
    assert fm.aggregate(tmp_path / "stats")["mean"] == 1


@pytest.mark.parametrize("tasks", [range(1, 3), range(0, 5, 4)], ids=["1-2", "0-4:4"])
def test_the_manuals_example_numbers_any_array(tmp_path, tasks):
    page = (ROOT / "docs/clusters.md").read_text(encoding="utf-8")
    code = next(block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "SLURM_ARRAY" in block)
    for task in tasks:
        values = {"ID": task, "MIN": tasks[0], "MAX": tasks[-1], "STEP": tasks.step, "COUNT": len(tasks)}
        env = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}
        run([sys.executable, "-c", code], tmp_path, env).quiet()
    assert fm.aggregate(tmp_path / "stats/day-1")["count"] == 2 * len(tasks)
