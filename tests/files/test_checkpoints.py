"""Checkpoints of ranks that are played in turn by one process, so that each kill lands exactly."""

import builtins
import errno
import io
import os
import shutil

import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import assert_same, whole_scope
from ..launching import run_alone
from .holding import another_job
from .test_dumps import FIXTURES, mean_of


class Job:
    """At each step, the rows 100 * step to 100 * step + 11 are dealt out among the ranks."""

    def __init__(self, directory, size, resume=True, step=None, keep=2):
        self.directory, self.size, self.keep = directory, size, keep
        self.metrics = [fm.Mean() for _ in range(size)]
        self.steps = [self.resume(rank, step) if resume else None for rank in range(size)]

    def resume(self, rank, step=None):
        return fleet.resume(self.metrics[rank], self.directory, step=step, rank=rank, world_size=self.size)

    def save(self, step, ranks=None):
        for rank in range(self.size) if ranks is None else ranks:
            for each in range((self.steps[rank] or 0) + 1, step + 1):
                self.metrics[rank].update([100 * each + row for row in range(rank, 12, self.size)])
            self.steps[rank] = step
            path = fleet.checkpoint(
                self.metrics[rank], self.directory, step=step, keep=self.keep, rank=rank, world_size=self.size
            )
        return path.parent


def resumed_step(directory, step=None):
    """Also checks that the checkpoint holds each row up to its step once."""
    metric = fm.Mean()
    step = fleet.resume(metric, directory, step=step)
    if step is not None:
        figures = metric.compute_local()
        assert (figures["count"], figures["mean"]) == (12 * step, pytest.approx(50 * (step + 1) + 5.5))
    return step


def steps_kept(directory):
    return [int(path.name.split("-")[1]) for path in sorted(directory.iterdir())]


def test_with_no_checkpoint_nothing_changes(tmp_path):
    metric = mean_of(5)
    assert fleet.resume(metric, tmp_path / "none") is None and fleet.resume(metric, tmp_path) is None
    assert metric.compute_local()["mean"] == 5 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "world_size", [pytest.param(1, marks=pytest.mark.heavy), 2, pytest.param(5, marks=pytest.mark.heavy)]
)
def test_every_kind_of_metric_resumes_at_any_world_size_and_aggregates(tmp_path, world_size):
    for rank in range(3):
        fleet.checkpoint(whole_scope(slice(rank, None, 3)), tmp_path, step=0, rank=rank, world_size=3)
    for rank in range(world_size):
        scope = whole_scope()
        assert fleet.resume(scope, tmp_path, rank=rank, world_size=world_size) == 0
        path = fleet.checkpoint(scope, tmp_path, step=1, rank=rank, world_size=world_size)
    assert_same(fm.aggregate(path.parent), whole_scope().compute_local())


@pytest.mark.parametrize("keep", [1, 2, 3])
def test_a_step_goes_only_once_enough_newer_ones_are_whole(tmp_path, keep):
    job = Job(tmp_path, 2, keep=keep)
    for step in (1, 2, 3, 4):
        job.save(step)
    for step in (5, 6, 7):
        job.save(step, ranks=[0])
    assert steps_kept(tmp_path) == list(range(5 - keep, 8)) and resumed_step(tmp_path) == 4
    job.save(6, ranks=[1])
    assert steps_kept(tmp_path) == {1: [6, 7], 2: [4, 5, 6, 7], 3: [3, 4, 5, 6, 7]}[keep]
    assert resumed_step(tmp_path) == 6


@pytest.mark.parametrize("step", [3, 4], ids=["same step", "next step"])
def test_resuming_on_fewer_ranks_twice_with_a_kill_between_the_saves(tmp_path, step):
    Job(tmp_path, 4, keep=1).save(3)
    Job(tmp_path, 3, keep=1).save(step, ranks=[0, 1])
    assert resumed_step(tmp_path) == 3
    Job(tmp_path, 2, keep=1).save(step)
    assert resumed_step(tmp_path) == step and steps_kept(tmp_path) == [step]


def test_files_of_attempts_that_dealt_the_rows_differently_never_make_a_whole(tmp_path):
    Job(tmp_path, 3).save(1)
    Job(tmp_path, 2).save(5, ranks=[0])
    other = Job(tmp_path, 3)
    shutil.copytree(tmp_path, tmp_path.with_suffix(".copy"))
    other.save(2)
    shutil.copytree(
        tmp_path.with_suffix(".copy"), tmp_path, dirs_exist_ok=True
    )  # As if killed before pruning.
    Job(tmp_path, 2).save(5, ranks=[1])
    assert resumed_step(tmp_path) == 2


def test_a_fast_rank_does_not_change_what_a_slow_one_chooses(tmp_path):
    first = Job(tmp_path, 2)
    first.save(1)
    first.save(2, ranks=[0])
    second = Job(tmp_path, 2)
    second.save(2, ranks=[1])
    assert second.resume(0) == 1


def test_going_back_to_a_step_supersedes_the_later_ones_once_there_is_a_new_one(tmp_path):
    first = Job(tmp_path, 2, keep=3)
    for step in (1, 5, 6):
        first.save(step)
    for _ in range(2):
        again = Job(tmp_path, 2, step=1)
        assert again.steps == [1, 1]
        again.save(3, ranks=[0])
        assert resumed_step(tmp_path, step=1) == 1 and resumed_step(tmp_path) in (6, 3)
        again.save(3, ranks=[1])
        assert steps_kept(tmp_path) == [1, 3] and resumed_step(tmp_path) == 3
    with pytest.raises(fm.StatFileError, match=r"no whole checkpoint of step 5.*steps 1, 3"):
        resumed_step(tmp_path, step=5)


def test_ranks_that_cannot_be_joined_resume_each_by_itself(tmp_path):
    Job(tmp_path / "ckpt", 3).save(1)
    fleet.finish(tmp_path / "ckpt")
    source = """
        metric = fm.Mean()
        say(fleet.resume(metric, "ckpt"), list(fleet.shard(5)))
        fleet.checkpoint(metric, "ckpt", step=1, keep=1)
    """
    for rank, shard in enumerate(([0, 2, 4], [1, 3])):
        outcome = run_alone(tmp_path, source, env={"RANK": str(rank), "WORLD_SIZE": "2"})
        assert outcome.quiet().said(rank) == [f"1 {shard}"]
    (folder,) = (tmp_path / "ckpt").iterdir()
    assert "-of-2-" in folder.name and resumed_step(tmp_path / "ckpt") == 1


def test_resuming_before_the_ranks_have_joined(tmp_path, monkeypatch):
    Job(tmp_path, 2).save(1)
    fleet.resume(metric := fm.Mean(), tmp_path)
    for name, value in {
        "NODE_RANK": "0",
        "LOCAL_RANK": "1",
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "localhost",
    }.items():
        monkeypatch.setenv(name, value)  # As Lightning does for the processes that it starts.
    with pytest.raises(fm.LaunchError, match="once the trainer has started"):
        fleet.resume(fm.Mean(), tmp_path)
    with pytest.raises(fm.LaunchError, match="resumed as rank 0 of 1, and is now rank 1 of 2"):
        fleet.checkpoint(metric, tmp_path, step=2)


def test_one_rank_may_resume_just_to_look(tmp_path):
    job = Job(tmp_path, 2, resume=False)
    job.save(1)
    probe = fm.Mean()
    assert fleet.resume(probe, tmp_path, rank=0, world_size=2) == 1
    job.save(2)
    assert resumed_step(tmp_path) == 2


def test_a_job_that_forgot_to_resume_is_told_and_destroys_nothing(tmp_path):
    Job(tmp_path / "a", 1).save(9)
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(fm.StatFileError, match=r"later step than 1, so fleet\.resume would choose it"):
        Job(tmp_path / "b", 1, resume=False, keep=1).save(1)
    assert steps_kept(tmp_path / "b") == [9]


def test_ranks_that_never_save_at_one_step_are_told(tmp_path):
    job = Job(tmp_path, 2)
    for step in (1, 2, 3):
        job.save(step, ranks=[step % 2])
    with pytest.warns(RuntimeWarning, match="each lacks some ranks"):
        assert resumed_step(tmp_path) is None


def flip_a_value(path):
    data = path.read_bytes()
    at = data.index(b"\n", data.index(b"\x93NUMPY", data.index(b"state/"))) + 1
    path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


@pytest.mark.parametrize("damage", [flip_a_value, lambda path: os.truncate(path, 100)])
def test_a_damaged_checkpoint_is_passed_over_but_never_taken_for_none(tmp_path, damage):
    job = Job(tmp_path, 2)
    older, newer = job.save(1), job.save(2)
    damage(newer / "rank-00001.npz")
    with pytest.warns(RuntimeWarning, match="went back.*step-00000002.*rank-00001.npz"):
        assert resumed_step(tmp_path) == 1
    damage(older / "rank-00000.npz")
    with pytest.raises(fm.StatFileError, match="no checkpoint that can be read"):
        resumed_step(tmp_path)


def test_a_rank_that_cannot_tell_the_others_of_damage_does_not_go_back_alone(tmp_path):
    job = Job(tmp_path, 2)
    job.save(1)
    flip_a_value(job.save(2) / "rank-00001.npz")
    assert job.resume(0) == 2
    with pytest.raises(fm.StatFileError, match=r"rank-00001\.npz"):
        job.resume(1)


def test_two_metrics_cannot_share_a_folder_but_each_epoch_may_have_a_new_one(tmp_path):
    train, val = mean_of(1), mean_of(2)
    for _ in range(2):
        fleet.checkpoint(train, tmp_path, step=1)
    with pytest.raises(fm.InputError, match=r"Another metric was saved.*fm\.Scope"):
        fleet.checkpoint(val, tmp_path, step=1)
    assert fm.aggregate(next(tmp_path.iterdir()))["mean"] == 1
    fleet.checkpoint(val, tmp_path, step=2)
    with pytest.raises(fm.InputError, match="Another metric was saved"):
        fleet.checkpoint(train, tmp_path, step=3)
    for step in (3, 4):
        fleet.checkpoint(mean_of(step), tmp_path, step=step)
    assert fleet.resume(train, tmp_path) == 4 and train.compute_local()["mean"] == 4


def test_of_two_jobs_that_resume_one_folder_the_second_to_save_is_refused(tmp_path):
    with another_job(lambda: Job(tmp_path, 1).save(1)):
        pass
    early = Job(tmp_path, 1)
    with another_job(lambda: Job(tmp_path, 1).save(3)):
        for job in (early, Job(tmp_path, 1), Job(tmp_path, 2)):
            with pytest.raises(fm.StatFileError, match="still running"):
                job.save(4)
    fleet.resume(stale := fm.Mean(), tmp_path)
    with another_job(lambda: Job(tmp_path, 2).save(5)):
        pass
    with pytest.raises(fm.StatFileError, match=r"Another job has saved .*00005.* since this one resumed"):
        fleet.checkpoint(stale, tmp_path, step=4)
    assert steps_kept(tmp_path) == [3, 5] and resumed_step(tmp_path) == 5
    Job(tmp_path, 1).save(6)


@pytest.mark.parametrize("where", ["open", "read", "list"])
def test_a_stale_handle_is_tried_again_or_raised_and_never_taken_for_damage(tmp_path, monkeypatch, where):
    job, real_open, real_list = Job(tmp_path, 1), open, os.listdir
    job.save(1)
    newest, faults = job.save(2).name, []

    def falter(here, path):
        if here == where and newest in str(path) and faults:
            raise OSError(faults.pop(), "Stale file handle")

    class Faltering(io.FileIO):
        def read(self, size=-1):
            return falter("read", self.name) or super().read(size)

    def opening(path, *arguments, **options):
        if str(path).endswith(".npz"):
            return falter("open", path) or Faltering(path)
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(builtins, "open", opening)
    monkeypatch.setattr(os, "listdir", lambda path: falter("list", path) or real_list(path))
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    faults[:] = [errno.ESTALE]
    assert resumed_step(tmp_path) == 2 and not faults
    faults[:] = [errno.ESTALE] * 100
    with pytest.raises(fm.StatFileError, match="cannot be read: Stale file handle"):
        resumed_step(tmp_path)


def test_resuming_opens_files_in_proportion_to_the_ranks(tmp_path, monkeypatch):
    Job(tmp_path, 12).save(1)
    opened, real = [], open
    monkeypatch.setattr(builtins, "open", lambda path, *more: opened.append(path) or real(path, *more))
    assert Job(tmp_path, 12).steps == [1] * 12 and 12 <= len(opened) <= 5 * 12


def test_what_is_not_ours_is_left_in_place(tmp_path):
    job = Job(tmp_path, 1, keep=1)
    model = job.save(1) / "model.pt"
    for path in (model, tmp_path / "step-1.log"):
        path.write_text("weights")
    job.save(2)
    assert os.listdir(model.parent) == ["model.pt"] and (tmp_path / "step-1.log").exists()
    assert resumed_step(tmp_path) == 2


def test_refusals_change_nothing(tmp_path):
    Job(tmp_path / "mean", 1).save(1)
    fleet.dump(mean_of(1), tmp_path / "dump")
    metric = fm.AUC()
    metric.update([0.5], [1])
    with pytest.raises(fm.MismatchError, match="Mean in"):
        fleet.resume(metric, tmp_path / "mean")
    with pytest.raises(fm.StatFileError, match=r"Use fleet\.restore"):
        fleet.resume(metric, tmp_path / "dump")
    with pytest.raises(fm.InputError, match="takes a metric or a scope"):
        fleet.resume({}, tmp_path / "none")
    for options in ({"step": None}, {"step": 1.5}, {"keep": 0, "step": 1}, {"rank": 0, "step": 1}):
        with pytest.raises(fm.InputError, match=next(iter(options))):
            fleet.checkpoint(metric, tmp_path / "none", **options)
    assert metric.compute_local()["count"] == 1 and not (tmp_path / "none").exists()


def test_a_folder_of_the_first_layout_resumes_and_goes_on(tmp_path):
    """Two ranks saved 1 and 2. Three resumed and added 10, 20 and 30. One of those went on to step 30."""
    folder = shutil.copytree(FIXTURES / "checkpoints-1", tmp_path / "ckpt")
    metric = fm.Mean()
    assert fleet.resume(metric, folder, step=10) == 10 and metric.compute_local()["mean"] == 1.5
    assert fleet.resume(metric, folder) == 20 and metric.compute_local()["mean"] == 63 / 5
    fleet.checkpoint(metric, folder, step=25)
    assert steps_kept(folder) == [20, 25]


@pytest.mark.parametrize("n", [-1, 2.0, [1, 2]])
def test_shard_takes_a_count(n):
    with pytest.raises(fm.InputError, match="n is"):
        fleet.shard(n)
