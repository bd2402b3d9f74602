"""Several writers of one folder: each keeps its rows, or hears why not."""

import errno
import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._statfile import drafts, locks

from ..launching import run, run_alone
from .holding import another_job, on_another_host
from .test_aggregate import refused, rewrite
from .test_dumps import mean_of

pytestmark = pytest.mark.filterwarnings("error")
WHAT_TO_PASS = "directory of its own.*pass rank= and world_size="


def as_if_by(path, ago=0.0, lived=1.0, **writer):
    """Make the file that of another process, which wrote it so many seconds ago."""
    with np.load(path) as file:
        manifest = json.loads(file["manifest"].item())
    written = time.time() - ago
    other = {"process": "other", "started": written - lived, **writer}
    return rewrite(path, time=written, writer={**manifest["writer"], **other})


LONG_AGO = 10**6


@pytest.mark.parametrize(
    ("array", "task"),
    [("SLURM_ARRAY_JOB_ID=7", "SLURM_ARRAY_TASK_ID"), ("PBS_JOBID=7[{}].server", "PBS_ARRAY_INDEX")],
)
def test_tasks_of_an_array_do_not_replace_each_other_but_a_new_array_does(tmp_path, monkeypatch, array, task):
    def dump(number, metric, job=array):
        monkeypatch.setenv(*job.format(number).split("="))
        monkeypatch.setenv(task, str(number))
        return fleet.dump(metric, tmp_path, overwrite=True, rank=0, world_size=1)

    as_if_by(dump(1, mean_of(1)), ago=LONG_AGO)
    with pytest.raises(
        fm.StatFileError, match=f"task 1 of this job array, and this is task 2.*{WHAT_TO_PASS}"
    ):
        dump(2, mean_of(2))
    assert fm.aggregate(tmp_path)["mean"] == 1
    as_if_by(dump(1, mean_of(3)), ago=LONG_AGO)  # It was requeued.
    dump(2, mean_of(4), array.replace("7", "8"))
    assert fm.aggregate(tmp_path)["mean"] == 4


def test_an_array_may_be_a_chain_of_tasks_that_resume(tmp_path, monkeypatch):
    for task in (1, 2, 3, 4):
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", str(task))
        metric, place = fm.Mean(), {"rank": 0, "world_size": 1}
        assert fleet.resume(metric, tmp_path / "ckpt", **place) == (task - 1 or None)
        if task > 1:
            fleet.restore(fm.Mean(), tmp_path / "dump", **place)
        metric.update(task)
        fleet.checkpoint(metric, tmp_path / "ckpt", step=task, **place)
        fleet.dump(mean_of(task), tmp_path / "dump", overwrite=True, **place)
    assert metric.compute_local()["count"] == 4


def test_a_tasks_id_in_the_place_of_its_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "16")
    with pytest.raises(fm.InputError, match=r"rank is 16.*position and not its id"):
        fleet.dump(mean_of(1), tmp_path, rank=16, world_size=16)


def dump_at(metric, directory, step):
    return fleet.dump(metric, directory, step=step, overwrite=True)


def checkpoint_at(metric, directory, step):
    return fleet.checkpoint(metric, directory, step=step, keep=1)


def record_at(metric, directory, step):
    return fleet.record(metric, directory, step=step).result()


every_writer = pytest.mark.parametrize("save", [dump_at, checkpoint_at, record_at])


def means(directory):
    return [row["mean"] for row in fm.history(directory)]


@every_writer
def test_a_live_job_is_never_replaced_and_a_killed_one_locks_nobody_out(tmp_path, save):
    def work():
        save(mean_of(1), tmp_path / "d", 5)
        shutil.copytree(tmp_path / "d", tmp_path / "copy")  # Closing a file would drop a POSIX lock on it.

    with another_job(work) as pid:
        for step in (4, 5, 6):
            with pytest.raises(
                fm.StatFileError, match=f"held by process {pid} on .*still running.*of its own"
            ):
                save(mean_of(2), tmp_path / "d", step)
        assert means(tmp_path / "d") == [1]
    save(mean_of(3), tmp_path / "d", 5)
    assert means(tmp_path / "d") == [3]


@every_writer
def test_a_loaders_worker_that_outlives_its_job_holds_nothing(tmp_path, save):
    wait, let_go = os.pipe()

    def work():
        save(mean_of(1), tmp_path, 1)
        started, say_started = os.pipe()
        if not os.fork():
            os.close(let_go)
            os.write(say_started, b"x")
            os.read(wait, 1)
            os._exit(0)
        os.read(started, 1)

    try:
        with another_job(work), pytest.raises(fm.StatFileError, match="still running"):
            save(mean_of(2), tmp_path, 1)
        save(mean_of(2), tmp_path, 1)
    finally:
        os.close(wait), os.close(let_go)
    assert means(tmp_path) == [2]


@every_writer
def test_the_lock_of_a_host_that_is_down_is_waited_for_or_passed_by_its_requeued_job(
    tmp_path, monkeypatch, capsys, save
):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(locks, "SECONDS_FOR_A_DEAD_HOST", 0.01)
    with another_job(
        lambda: (on_another_host(), [save(mean_of(1), tmp_path / name, 1) for name in "ab"])
    ) as pid:
        with pytest.raises(fm.StatFileError, match="on elsewhere"):
            save(mean_of(2), tmp_path / "a", 1)
        with monkeypatch.context() as requeue:
            requeue.setenv("SLURM_RESTART_COUNT", "1")
            save(mean_of(2), tmp_path / "a", 1)
        monkeypatch.setattr(locks, "SECONDS_FOR_A_DEAD_HOST", 30)
        threading.Timer(0.2, os.kill, (pid, 9)).start()  # As when the server gives up on the host.
        save(mean_of(2), tmp_path / "b", 1)
    assert means(tmp_path / "a") == means(tmp_path / "b") == [2] and "waits up to" in capsys.readouterr().err


@every_writer
def test_a_file_system_with_no_locks_is_named_and_used(tmp_path, monkeypatch, capsys, save):
    def no_locks(*arguments):
        raise OSError(errno.ENOSYS, f"no locks for {save.__name__}")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    for step in (1, 2):
        save(mean_of(step), tmp_path, step)
    assert means(tmp_path)[-1] == 2 and capsys.readouterr().err.count("cannot be locked") == 1


def test_a_lock_that_keeps_readers_out_is_given_up(tmp_path, monkeypatch, capsys):
    def as_over_smb(path, *arguments, real=open, **options):
        with real(path) if arguments == ("rb",) else nullcontext() as file:
            try:
                file and fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PermissionError(errno.EACCES, "locked over SMB") from None
        return real(path, *arguments, **options)

    monkeypatch.setattr("builtins.open", as_over_smb)
    for save in (dump_at, checkpoint_at, record_at):
        save(mean_of(1), tmp_path / save.__name__, 1)
        assert means(tmp_path / save.__name__) == [1]
    assert "cannot be locked" in capsys.readouterr().err


def test_many_folders_take_few_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda handle: None)
    before, metric = len(os.listdir("/proc/self/fd")), mean_of(1)
    for number in range(250):
        fleet.dump(metric, tmp_path / str(number % 125), overwrite=True)
    assert len(os.listdir("/proc/self/fd")) <= before + 100


def test_a_file_that_names_no_writer_is_replaced(tmp_path):
    path = fleet.dump(mean_of(1), tmp_path)
    for prepare in (lambda: rewrite(path, writer=None, time=None), lambda: path.write_text("torn")):
        prepare()
        fleet.dump(mean_of(2), tmp_path, overwrite=True)
    assert fm.aggregate(tmp_path)["mean"] == 2


def test_a_task_may_replace_rows_that_it_has_merged(tmp_path, monkeypatch):
    for task in (1, 2):
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", str(task))
        total = fm.load(tmp_path) + mean_of(3) if task == 2 else mean_of(1)
        fleet.dump(total, tmp_path, overwrite=True, rank=0, world_size=1)
    assert fm.aggregate(tmp_path)["mean"] == 2


def test_a_rerun_that_is_cut_short_leaves_no_blend(tmp_path, monkeypatch):
    def dump(rank):
        with monkeypatch.context() as launcher:
            launcher.setenv("PMI_RANK", str(rank))
            launcher.setenv("PMI_SIZE", "2")
            return fleet.dump(mean_of(rank), tmp_path, overwrite=True)

    for rank in (0, 1):
        as_if_by(dump(rank), ago=LONG_AGO - rank, lived=5)
    for _ in range(2):
        dump(0)
        refused(tmp_path, "00000.npz is of a rerun, and .*00001.npz of the job before")
    dump(1)
    refused(tmp_path, "00001.npz is its rank's dump number 1, and .*00000.npz is number 2")
    dump(1)
    assert fm.aggregate(tmp_path)["count"] == 2


@pytest.mark.parametrize("by_argument", [True, False])
def test_a_shard_that_the_user_numbers_may_be_rerun_alone(tmp_path, monkeypatch, by_argument):
    def dump(rank, value):
        if by_argument:
            return fleet.dump(mean_of(value), tmp_path, overwrite=True, rank=rank, world_size=2)
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        return fleet.dump(mean_of(value), tmp_path, overwrite=True)

    for rank in (0, 1):
        as_if_by(dump(rank, 1), ago=LONG_AGO, lived=5)
    dump(0, 3)
    assert fm.aggregate(tmp_path)["mean"] == 2


DUMP = "import fleetmetrics as fm; m = fm.Mean(); m.update({}); fm.fleet.dump(m, 'd', overwrite=True)"


def test_a_shell_may_exec_a_rerun(tmp_path):
    first, second = (shlex.join([sys.executable, "-c", DUMP.format(value)]) for value in (1, 2))
    run(["sh", "-c", f"{first} && exec {second}"], tmp_path).quiet()
    assert fm.aggregate(tmp_path / "d")["mean"] == 2


@pytest.mark.parametrize(
    "call",
    [
        "dump(metric, 'd', overwrite=True)",
        pytest.param("checkpoint(metric, 'd', step=turn + value)", marks=pytest.mark.heavy),
    ],
)
def test_of_processes_that_race_exactly_one_wins(tmp_path, call):
    source = f"""
        import multiprocessing
        context = multiprocessing.get_context("fork")

        def write(value, barrier):
            metric = fm.Mean()
            metric.update(value)
            barrier.wait()
            try:
                fleet.{call}
            except fm.StatFileError as error:
                sys.exit(3 if "still running" in str(error) or "later step" in str(error) else 4)
            finally:
                barrier.wait()

        for turn in range(0, 30, 3):  # From the second on, they race to replace the last winner's file.
            barrier = context.Barrier(3)
            writers = [context.Process(target=write, args=(value, barrier)) for value in range(3)]
            [each.start() for each in writers], [each.join() for each in writers]
            codes = [each.exitcode for each in writers]
            assert sorted(codes) == [0, 3, 3] and fm.history("d")[-1]["mean"] == codes.index(0), codes
    """
    run_alone(tmp_path, source).quiet()


@pytest.mark.parametrize(
    "pool",
    [
        "multiprocessing.get_context('fork').Pool(1)",
        "multiprocessing.get_context('fork').Pool(3)",
        pytest.param("ProcessPoolExecutor(2, multiprocessing.get_context('spawn'))", marks=pytest.mark.heavy),
    ],
    ids=["one worker", "three workers", "spawned"],
)
def test_tasks_of_a_pool(tmp_path, pool):
    source = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        def task(arguments):
            metric = fm.Mean()
            for _ in range(2):  # A task may replace its own dump.
                metric.reset()
                metric.update(1)
                fleet.dump(metric, overwrite=True, **arguments)

        if __name__ == "__main__":
            with {pool} as pool:
                for _ in range(2):
                    list(pool.map(task, [dict(directory="a", rank=n, world_size=6) for n in range(6)]))
                say(fm.aggregate("a")["count"])
                attempt(lambda: list(pool.map(task, [dict(directory="b")] * 6)))
    """
    count, error = run_alone(tmp_path, source).ok().said(0)
    assert (
        count == "6"
        and ("of this pool" in error or "still running" in error)
        and "pass rank= and world_size=" in error
    )


def test_only_dead_writers_drafts_are_cleared(tmp_path):
    path = tmp_path / "rank-00000.npz"
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead:
        pass
    alive, end = drafts.new_draft(path).name, "0123456789ab.tmp"
    stay = [alive, f".rank-00001.npz.00000000-1-{end}", f".notes.{end}", ".rank-00000.npz.tmp"]
    idle = f".rank-00002.npz.00000000-1-{end}"
    go = [alive.replace(f"-{os.getpid()}-", f"-{dead.pid}-").replace("00000.", "00007."), idle]
    for name in [*stay, *go, f".rank-00000.npz.{end}"]:
        (tmp_path / name).touch()
    os.utime(tmp_path / idle, (0, time.time() - 601))
    fleet.dump(mean_of(1), tmp_path)
    assert sorted(os.listdir(tmp_path)) == sorted([*stay, path.name])


@pytest.mark.parametrize(
    ("call", "code"), [("link", errno.EEXIST), ("link", errno.EIO), ("replace", errno.ENOENT)]
)
def test_nfs_may_report_as_failed_what_it_has_done(tmp_path, monkeypatch, call, code):
    real = getattr(os, call)

    def with_a_lost_reply(draft, path, works=True):
        if works:
            real(draft, path)
        raise OSError(code, os.strerror(code))

    if overwrite := call == "replace":
        fleet.dump(mean_of(0), tmp_path)
    monkeypatch.setattr(os, call, with_a_lost_reply)
    path = fleet.dump(mean_of(1), tmp_path, overwrite=overwrite)
    monkeypatch.setattr(os, call, lambda *paths: with_a_lost_reply(*paths, works=False))
    with pytest.raises(fm.StatFileError):
        fleet.dump(mean_of(2), tmp_path, overwrite=overwrite)
    assert fm.aggregate(tmp_path)["mean"] == 1 and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("steps", [(1, 2), (None, None)])
def test_windows_of_two_steps(tmp_path, steps):
    scope = fm.Scope({"inner": fm.Scope({"recent": fm.Windowed(fm.Mean(), 2)})})
    for name, step in zip("ab", steps, strict=True):
        for rank in (0, 1):
            scope.reset()
            scope["inner"]["recent"].update(1)
            fleet.dump(scope, tmp_path / name, step=step, rank=rank, world_size=2)
    assert fm.aggregate(tmp_path / "b")["inner/recent/count"] == 2
    with pytest.raises(fm.StatFileError, match=r"each holds a Windowed.*last dump alone"):
        fm.aggregate([tmp_path / "a", tmp_path / "b"])
    assert (fm.load(tmp_path / "a") + fm.load(tmp_path / "b")).compute_local()["inner/recent/count"] == 4


def test_windows_of_one_step_add_up_in_silence(tmp_path):
    for name in "ab":
        recent = fm.Windowed(fm.Mean(), 2)
        recent.update(1)
        fleet.dump(recent, tmp_path / name, step=3)
    assert fm.aggregate([tmp_path / "a", tmp_path / "b"])["count"] == 2


@pytest.mark.parametrize("size", [1, 2, 4])
def test_overwriting_with_fewer_ranks_leaves_the_new_dump_whole(tmp_path, size):
    for rank in (0, 1, 2, 4):  # Rank 3 had crashed.
        as_if_by(fleet.dump(mean_of(100), tmp_path, rank=rank, world_size=5), LONG_AGO)
    fleet.finish(tmp_path)
    (tmp_path / "rank-00009.npz.txt").write_text("notes")
    for rank in reversed(range(size)):
        fleet.dump(mean_of(rank), tmp_path, overwrite=True, rank=rank, world_size=size)
    figures = fm.aggregate(tmp_path)
    assert (figures["count"], figures["mean"]) == (size, np.mean(range(size)))
    assert len(os.listdir(tmp_path)) == size + 1


def test_fewer_ranks_remove_no_file_unasked_nor_one_that_a_live_job_holds(tmp_path):
    with another_job(lambda: fleet.dump(mean_of(100), tmp_path, rank=1, world_size=2)) as pid:
        with pytest.raises(fm.StatFileError, match=f"rank-00001.npz is held by process {pid}"):
            fleet.dump(mean_of(1), tmp_path, overwrite=True)
        assert os.listdir(tmp_path) == ["rank-00001.npz"]
    fleet.dump(mean_of(1), tmp_path)
    assert fm.aggregate(tmp_path / "rank-00001.npz", allow_partial=True)["mean"] == 100
