import copy
import io
import json
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import CASES, assert_same, shared
from .test_dumps import mean_of


@pytest.fixture
def job(tmp_path):
    for rank in range(4):
        fleet.dump(mean_of(rank), tmp_path / "job", step=1, rank=rank, world_size=4)
    return tmp_path / "job"


def refused(paths, message):
    for allow_partial in (False, True):
        with pytest.raises(fm.StatFileError, match=message):
            fm.aggregate(paths, allow_partial=allow_partial)


def test_directories_add_up_and_other_files_are_passed_over(job, tmp_path):
    fleet.dump(mean_of(9), tmp_path / "more", step=2)
    (job / "log.txt").write_text("hello")
    (job / "._rank-00000.npz").write_text("left by macOS")
    assert fm.aggregate([job, str(tmp_path / "more")])["mean"] == 3
    assert (
        fm.aggregate(job.glob("rank*"), allow_partial=True).items()
        >= {"count": 4, "missing_ranks": 0}.items()
    )


def test_missing_ranks(job):
    (job / "rank-00001.npz").unlink()
    (job / "rank-00003.npz").unlink()
    with pytest.raises(fm.StatFileError, match="job lacks ranks 1, 3"):
        fm.aggregate(job)
    assert fm.aggregate(job, allow_partial=True).items() >= {"mean": 1, "missing_ranks": 2}.items()


def test_paths_with_no_stat_files(job):
    refused(job / "nowhere", "nowhere cannot be read")
    refused(job.parent, "holds no .npz.*job")
    with pytest.raises(fm.InputError):
        fm.aggregate([])


def test_duplicates(job, tmp_path):
    refused([job, job / "rank-00002.npz"], "rank-00002.npz is given twice")
    shutil.copytree(job, tmp_path / "backup")
    refused([job, tmp_path / "backup"], "backup/rank-00000.npz hold the same rows")
    fleet.dump(mean_of(1), tmp_path, step=1, rank=2, world_size=4).rename(job / "retry.npz")
    refused(job, "rank-00002.npz and .*retry.npz are both rank 2")


def test_two_dumps_with_no_reset_between_them(tmp_path):
    scope = fm.Scope({"pass": fm.Mean(), "lifetime": fm.Mean()})
    for name in ("empty", "a", "b", "c"):
        fleet.dump(scope, tmp_path / name)
        (scope if name == "b" else scope["pass"]).reset()
        for metric in scope.values():
            metric.update(1)
    refused(
        [tmp_path / "a", tmp_path / "b"], "a/rank-00000.npz and .*b/rank-00000.npz share rows of 'lifetime'"
    )
    assert fm.aggregate([tmp_path / name for name in ("empty", "b", "c")])["lifetime/count"] == 3


def test_a_merge_shares_rows_with_its_parts_but_copies_of_an_empty_metric_share_none(tmp_path):
    template = fm.Mean()
    parts = [copy.deepcopy(template) for _ in range(2)]
    for part in parts:
        part.update(1)
    for name, metric in zip(("sum", "a", "b"), [parts[0] + parts[1], *parts], strict=True):
        fleet.dump(metric, tmp_path / name)
    assert fm.aggregate([tmp_path / "a", tmp_path / "b"])["count"] == 2
    refused([tmp_path / "sum", tmp_path / "b"], "share rows")


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (fm.Mean(), {"step": 2, "world_size": 4}, "step 1.*rank-00003.npz has step 2"),
        (fm.Mean(), {"step": 1, "world_size": 5}, "world size 4.*rank-00003.npz has world size 5"),
        (fm.AUC(), {"step": 1, "world_size": 4}, "rank-00003.npz hold different"),
    ],
)
def test_mixed_dumps(job, metric, options, message):
    fleet.dump(metric, job, rank=3, overwrite=True, **options)
    refused(job, message)


def test_mixed_grids(tmp_path):
    for rank, thresholds in enumerate((None, 16383)):
        fleet.dump(fm.AUC(num_thresholds=thresholds), tmp_path, rank=rank, world_size=2)
    refused(tmp_path, "num_thresholds: None in .*00000.npz, 16383 in .*00001.npz")


@pytest.mark.parametrize(("keep", "message"), [(0, "00002.npz is empty"), (700, "00002.npz is truncated")])
def test_cut_files(job, keep, message):
    path = job / "rank-00002.npz"
    path.write_bytes(path.read_bytes()[:keep])
    refused(job, message)


def rewrite(path, arrays=None, **changes):
    with np.load(path) as file:
        members = dict(file)
    members["manifest"] = np.array(json.dumps({**json.loads(members["manifest"].item()), **changes}).encode())
    np.savez(path, **{**members, **(arrays or {})})
    return path


def test_a_newer_format(job):
    refused(rewrite(job / "rank-00000.npz", version=3), "00000.npz has format version 3.*Upgrade")


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_nothing_is_unpickled_or_imported(tmp_path):
    refused(rewrite(fleet.dump(mean_of(1), tmp_path / "a"), {"state/sum": np.array(Bomb())}), "dtype object")
    refused(
        rewrite(fleet.dump(mean_of(1), tmp_path / "b"), spec={"kind": "this.Zen", "options": {}}),
        "cannot build",
    )
    np.savez(tmp_path / "c.npz", total=np.array([Bomb()]))
    refused(tmp_path / "c.npz", "dtype object")


def test_claimed_sizes_are_refused_before_anything_is_allocated(tmp_path):
    counter = {"kind": "Counter", "shape": [2**31], "dtype": "float64", "reduce": "max"}
    wide = rewrite(fleet.dump(fm.Scope(), tmp_path / "a"), spec={"kind": "Scope", "parts": {"n": counter}})
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**40,)})
    for name, claim in (("shape.npz", None), ("size.npz", 2**40)):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as file:
            file.writestr("total.npy", header.getvalue())
            file.infolist()[0].file_size = claim or file.infolist()[0].file_size
    many = rewrite(
        fleet.dump(fm.Windowed(fm.Mean(), 3), tmp_path / "b"), {"state/window:items": np.array([2**40])}
    )
    tracemalloc.start()
    refused(wide, "claims 17,179,869,184 bytes")
    refused(tmp_path / "shape.npz", "claims the shape")
    refused(tmp_path / "size.npz", "past the limit")
    refused(many, "at most 3 fit")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["auc-even", "grouped-text", "sliced-exact", "paddle"])
def test_damage_gives_the_right_figures_or_an_error(tmp_path, name):
    path = tmp_path / "rank-00000.npz"
    if name == "paddle":
        np.savez_compressed(path, stat_pos=[[1, 5]], stat_neg=[[4, 2]], abserr=[3.5], total=[12])
    else:
        fleet.dump(CASES[name].fed(CASES[name].rows(0, 20)), tmp_path)
    whole, expected, rng, refusals = path.read_bytes(), fm.aggregate(path), np.random.default_rng(0), 0
    for trial in range(700):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial < 100 else whole)
        if trial >= 100:  # Half of the flips go to the zip directory, at the end.
            damaged[-1 - rng.integers(len(whole) if trial % 2 else 300)] ^= rng.integers(1, 256)
        path.write_bytes(damaged)
        try:
            assert_same(fm.aggregate(path), expected, rel=0)
        except fm.StatFileError as error:
            refusals += path.name in str(error)
    assert refusals > 300


@pytest.mark.heavy
def test_memory_does_not_grow_with_the_files(tmp_path):
    peaks = []
    for count in (5, 5, 200):
        directory = tmp_path / str(len(peaks))
        for rank in range(count):
            fleet.dump(fm.AUC(), directory, rank=rank, world_size=count)
        tracemalloc.start()
        fm.aggregate(directory)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 195 * 1500  # A header each, where a state is 262,144 bytes.


def test_paddles_own_files():
    figures = fm.aggregate(shared("paddle"))
    assert (figures["auc"], figures["bucket_error"]) == pytest.approx(
        (0.9393298737907617, 0.024959259327955848), 1e-14
    )
    in_float32 = {"mae": 0.18267771, "rmse": 0.32499015, "actual_ctr": 0.516, "predicted_ctr": 0.54473972}
    in_float32 |= {"copc": 0.94724138, "mean_q": 0.62799109, "count": 500}
    assert {name: figures[name] for name in in_float32} == pytest.approx(in_float32, rel=2e-7)


def test_paddles_names_give_each_figure_that_they_allow(tmp_path):
    for rank in (0, 1, 3):
        np.savez(tmp_path / f"rank{rank}.npz", correct=[9], total=np.float32([[10]]), note=np.array([Bomb()]))
    with pytest.raises(fm.StatFileError, match="lacks rank 2"):
        fm.aggregate(tmp_path)
    assert fm.aggregate(tmp_path, allow_partial=True) == {"acc": 0.9, "count": 30, "missing_ranks": 1}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": [1]}, "no stat file: it holds weights"),
        ({"stat_pos": [1, 2]}, "both stat_pos and stat_neg"),
        ({"stat_pos": [[1, 2]] * 2, "stat_neg": [[1, 2]] * 2}, r"shape \(2, 2\)"),
        ({"abserr": [np.nan], "total": [1]}, "abserr holds nan"),
        ({"abserr": [1.5], "total": [2]}, "hold the same rows"),
    ],
)
def test_bad_paddle_files(tmp_path, arrays, message):
    for name in ("a.npz", "b.npz"):
        np.savez(tmp_path / name, **arrays)
    refused(tmp_path, message)
