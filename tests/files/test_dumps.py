import errno
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._statfile.format import FORMAT_VERSION

from ..cases import assert_same, whole_scope
from ..launching import run, run_alone

FIXTURES = Path(__file__).parents[1] / "fixtures"


def mean_of(*values):
    metric = fm.Mean()
    metric.update(values)
    return metric


def test_numpy_alone_opens_a_dump(tmp_path):
    with np.load(fleet.dump(whole_scope(), tmp_path, step=4), allow_pickle=False) as file:
        arrays = dict(file)
    assert json.loads(arrays["manifest"].item()).items() >= {"version": 2, "rank": 0, "step": 4}.items()
    assert arrays["state/inner/seen"] == 60


def without_intervals(figures):
    """Later releases may improve those. Standard errors stay."""
    return {name: value for name, value in figures.items() if not name.endswith(("_low", "_high"))}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_version_open_whole(version):
    expected = json.loads((FIXTURES / f"format-{version}/figures.json").read_text())
    assert_same(without_intervals(fm.aggregate(FIXTURES / f"format-{version}")), without_intervals(expected))
    for name in ("eval", "paddle", *(("run", "pass", "harness") if version > 1 else ())):
        expected = json.loads((FIXTURES / f"format-{version}/{name}/figures.json").read_text())
        assert_same(fm.aggregate(FIXTURES / f"format-{version}/{name}"), expected)


def test_the_default_grids_never_change():
    scores = np.r_[0, 2.0 ** -np.arange(0.3, 60, 0.7), 0.5]
    probabilities, logits = fm.AUC(), fm.AUC(from_logits=True)
    probabilities.update(np.r_[scores, 1 - scores, 0.5 + scores / 2], np.ones(3 * len(scores)))
    logits.update(np.r_[scores, -1 / scores[1:]], np.ones(2 * len(scores) - 1))
    found = [np.flatnonzero(metric.stat_pos).tolist() for metric in (probabilities, logits)]
    assert found == json.loads((FIXTURES / "format-1/buckets.json").read_text())


@pytest.mark.parametrize("hard_links", [True, False])
def test_nothing_is_overwritten_unless_asked(tmp_path, monkeypatch, hard_links):
    def no_links(*paths):
        raise OSError(errno.EPERM, "no hard links")

    if not hard_links:
        monkeypatch.setattr(os, "link", no_links)
    fleet.dump(mean_of(1), tmp_path)
    with pytest.raises(fm.StatFileError, match="exists"):
        fleet.dump(mean_of(2), tmp_path)
    assert fm.aggregate(tmp_path)["mean"] == 1
    path = fleet.dump(mean_of(3), tmp_path, overwrite=True)
    assert fm.aggregate(tmp_path)["mean"] == 3
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    path = fleet.dump(mean_of(1), tmp_path / "d")
    fleet.finish(path.parent)
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        attempt(lambda: fleet.dump(fm.AUC(), "d", overwrite=True))
    """
    assert (
        run_alone(tmp_path, source)
        .quiet()
        .said(0)[0]
        .startswith("StatFileError: d/rank-00000.npz could not be")
    )
    assert list(path.parent.iterdir()) == [path]
    assert fm.aggregate(path)["mean"] == 1


def test_the_file_is_synced_before_its_name_and_the_directory_after(tmp_path, monkeypatch):
    events, fsync = [], os.fsync

    def noting(handle):
        events.append((os.path.isdir(handle), (tmp_path / "rank-00000.npz").exists()))
        fsync(handle)

    monkeypatch.setattr(os, "fsync", noting)
    fleet.dump(mean_of(1), tmp_path)
    assert events == [(False, False), (True, True)]


@pytest.mark.heavy
def test_200_kills_leave_no_unreadable_dump_and_their_drafts_are_cleared(tmp_path):
    code = """
import os, random, time, fleetmetrics as fm
from fleetmetrics import fleet
random.seed(0)
metric, counts, drafts = fm.CTR(), set(), set()
fleet.dump(metric, "d")
fleet.finish("d")
for _ in range(200):
    writer = os.fork()
    while not writer:
        metric.update([0.2, 0.7], [0, 1])
        fleet.dump(metric, "d", overwrite=True)
    time.sleep(random.uniform(0, 0.03))
    os.kill(writer, 9)
    os.wait()
    figures = fm.aggregate("d")
    assert figures["count"] == 0 or (figures["auc"], figures["actual_ctr"]) == (1, 0.5)
    counts.add(figures["count"])
    drafts |= set(os.listdir("d")) - {"rank-00000.npz"}
    assert len(os.listdir("d")) <= 2
fleet.dump(metric, "d", overwrite=True)
print(len(counts), len(drafts))
"""
    states, drafts = map(int, run([sys.executable, "-c", code], tmp_path, seconds=120).ok().out.split())
    assert states > 1 and drafts > 10  # The kills did land inside writes.
    assert os.listdir(tmp_path / "d") == ["rank-00000.npz"]


@pytest.mark.parametrize("world_size", [1, 2, 7])
def test_restore_at_another_world_size(tmp_path, world_size):
    for rank in range(3):
        fleet.dump(whole_scope(slice(rank, None, 3)), tmp_path / "old", step=11, rank=rank, world_size=3)
    for rank in range(world_size):
        scope = whole_scope()
        assert fleet.restore(scope, tmp_path / "old", rank=rank, world_size=world_size) == 11
        fleet.dump(scope, tmp_path / "new", rank=rank, world_size=world_size)
    assert_same(fm.aggregate(tmp_path / "new"), whole_scope().compute_local())
    with pytest.raises(fm.StatFileError, match="count twice"):
        fm.aggregate([tmp_path / "old", tmp_path / "new"])


def test_a_refused_restore_changes_nothing(tmp_path):
    fleet.dump(fm.AUC(), tmp_path / "other")
    fleet.dump(mean_of(1), tmp_path / "partial", rank=0, world_size=2)
    metric = mean_of(5)
    with pytest.raises(fm.MismatchError, match=r"AUC in .*Mean in this Mean"):
        fleet.restore(metric, tmp_path / "other")
    with pytest.raises(fm.StatFileError, match="lacks rank 1"):
        fleet.restore(metric, tmp_path / "partial")
    assert metric.compute_local()["mean"] == 5


def test_a_job_may_resume_with_a_higher_limit_on_keys(tmp_path):
    small, large = fm.Sliced(fm.Mean(), max_keys=1), fm.Sliced(fm.Mean())
    small.update([3], by=["a"])
    fleet.dump(small, tmp_path)
    fleet.restore(large, tmp_path)
    assert large.compute_local()["a/mean"] == 3


@pytest.mark.parametrize(
    "options", [{"rank": 2, "world_size": 2}, {"rank": -1, "world_size": 2}, {"rank": 0}, {"step": 1.5}]
)
def test_bad_arguments(tmp_path, options):
    with pytest.raises(fm.InputError, match=next(iter(options))):
        fleet.dump(fm.Mean(), tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("url", ["s3://bucket/x", Path("gs://bucket/x"), "hdfs:///x"])
def test_a_url_is_no_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for call in (fleet.dump, fleet.checkpoint, fleet.record, fleet.resume):
        with pytest.raises(fm.InputError, match="is a URL"):
            call(fm.Mean(), url, step=1)
    for call in (lambda url: fleet.restore(fm.Mean(), url), fm.aggregate, fm.history):
        with pytest.raises(fm.InputError, match="is a URL"):
            call(url)
    assert not os.listdir()


def test_a_mount_that_cannot_rename_is_refused_at_the_first_call(tmp_path, monkeypatch):
    def unsupported(*paths):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(os, "link", unsupported)
    monkeypatch.setattr(os, "replace", unsupported)
    for save in (fleet.dump, fleet.checkpoint):
        with pytest.raises(fm.StatFileError, match="object store"):
            save(mean_of(1), tmp_path, step=1)
