"""Nothing that was recorded is hidden, but by a restart. Any other collision is an error at the call."""

import errno
import os
import shutil

import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..files.holding import another_job
from ..files.test_dumps import mean_of


def column(run, name):
    return {row["step"]: row[name] for row in fm.history(run) if name in row}


def recording(run, make, steps):
    return lambda: [fleet.record(make(), run, step=step).result() for step in steps]


def scope_of(*names, value=1):
    return lambda: fm.Scope({name: mean_of(value) for name in names})


def test_an_auc_cannot_hide_a_mean_that_shares_its_count(tmp_path):
    recording(tmp_path, lambda: mean_of(1), range(30))()
    auc = fm.AUC()
    auc.update([0.5], [1])
    for step in (0, 29):
        with pytest.raises(fm.InputError, match=r"has count at step 29 already.*fm\.Scope"):
            fleet.record(auc, tmp_path, step=step, reset=True)
    assert auc.compute_local()["count"] == 1 and len(column(tmp_path, "mean")) == 30
    fleet.record(fm.Scope({"val": auc}), tmp_path, step=0)
    assert column(tmp_path, "val/count") == {0: 1} and len(column(tmp_path, "count")) == 30


def test_nor_can_that_of_a_later_process(tmp_path):
    with another_job(recording(tmp_path, fm.Mean, range(3))):
        pass
    with pytest.raises(fm.StatFileError, match="count of another kind of metric"):
        fleet.record(fm.AUC(), tmp_path, step=0)
    assert len(column(tmp_path, "mean")) == 3 and len(os.listdir(tmp_path)) == 1


def test_steps_go_upwards_whichever_object_gives_the_figures(tmp_path):
    for step in (0, 1, 2):
        fleet.record(mean_of(step), tmp_path, step=step)  # They are still in flight.
    for step in (2, 0):
        with pytest.raises(fm.InputError, match="Count steps upwards"):
            fleet.record(mean_of(9), tmp_path / ".." / tmp_path.name, step=step)
    assert column(tmp_path, "mean") == {0: 0, 1: 1, 2: 2}


def test_parts_of_one_scope_share_a_step_and_a_failed_call_uses_none_up(tmp_path):
    scope = scope_of("a", "b")()
    assert isinstance(fleet.record(scope, tmp_path, step=1, min_count=-1).exception(), fm.InputError)
    for only in ("a/*", "b/mean", "b/count"):
        fleet.record(scope, tmp_path, step=1, only=only)
    assert fm.history(tmp_path)[0].items() >= {"a/mean": 1, "b/mean": 1, "b/count": 1}.items()


def test_figures_that_only_rows_bring_are_checked_too(tmp_path):
    sliced = fm.Sliced(fm.Mean())
    sliced.update([1], by=["de"])
    fleet.record(sliced, tmp_path, step=1, only="de/mean")
    sliced.update([3], by=["de"])
    with pytest.raises(fm.InputError, match="at step 1 already"):
        fleet.record(sliced, tmp_path, step=1, only="de/mean", reset=True).result()
    assert column(tmp_path, "de/mean") == {1: 1} and sliced.compute_local()["de/mean"] == 2


@pytest.mark.parametrize("again", [2, 4])
def test_a_resume_or_a_removal_lets_steps_be_done_again(tmp_path, again):
    run = tmp_path / "run"
    recording(run, lambda: mean_of(1), range(5))()
    fleet.resume(fm.Mean(), tmp_path / "ckpt")
    fleet.record(mean_of(2), run, step=again)
    assert column(run, "mean") == {**dict.fromkeys(range(again), 1), again: 2}
    shutil.rmtree(run)
    fleet.record(mean_of(3), run, step=0)
    assert column(run, "mean") == {0: 3}


def test_a_live_job_keeps_its_figures_and_leaves_others_to_an_evaluator(tmp_path):
    with another_job(recording(tmp_path, scope_of("loss", "click"), range(3))) as pid:
        for step in (0, 50):
            with pytest.raises(fm.StatFileError, match=f"held by process {pid}.*click/count"):
                fleet.record(scope_of("click")(), tmp_path, step=step)
        recording(tmp_path, scope_of("val"), [1])()
    recording(tmp_path, scope_of("click", value=2), [1])()
    assert column(tmp_path, "loss/mean") == {0: 1, 1: 1, 2: 1}
    assert (column(tmp_path, "click/mean"), column(tmp_path, "val/mean")) == ({0: 1, 1: 2}, {1: 1})


def test_figures_that_a_job_takes_over_follow_those_of_the_evaluator(tmp_path):
    recording(tmp_path, scope_of("loss"), [0])()
    with another_job(recording(tmp_path, scope_of("val"), [0])):
        pass
    recording(tmp_path, scope_of("loss", "val", value=2), [5])()
    assert column(tmp_path, "loss/mean") == column(tmp_path, "val/mean") == {0: 1, 5: 2}


def test_a_finished_run_is_free_for_another_process(tmp_path):
    def work():
        fleet.record(mean_of(1), tmp_path, step=0)
        fleet.finish(tmp_path)

    with another_job(work):
        fleet.record(mean_of(2), tmp_path, step=1)
        assert column(tmp_path, "mean") == {0: 1, 1: 2}


@pytest.mark.parametrize("code", [errno.EPERM, errno.EINVAL])
def test_a_mount_that_cannot_add_to_a_file_is_refused_at_the_first_call(tmp_path, monkeypatch, code):
    real = os.open

    def only_new_files(path, flags, *mode):
        if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_CREAT:
            raise OSError(code, os.strerror(code))
        return real(path, flags, *mode)

    monkeypatch.setattr(os, "open", only_new_files)
    with pytest.raises(fm.StatFileError, match=r"cannot be written.*object store"):
        fleet.record(mean_of(1), tmp_path, step=0)
    assert not os.listdir(tmp_path)
