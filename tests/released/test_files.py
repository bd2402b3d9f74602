"""Files that release 0.1 writes give the same figures today, restore, and add up with today's."""

import importlib
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, assert_same
from ..launching import run

pytestmark = pytest.mark.heavy
RELEASE = "80588c9"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    shutil.copy(folder / "tests/cases.py", folder / "released_cases.py")
    shutil.copy(ROOT / "tests/released/kinds.py", folder)
    # Without this, an editable install would lend the old package today's C kernel.
    (folder / "fleetmetrics/_kernels/native.py").write_text("raise ImportError")
    in_old_release(folder, "-c", "import kinds; kinds.write()")
    return folder


def in_old_release(folder, *arguments):
    env = {"PYTHONPATH": str(folder), "FLEETMETRICS_KERNEL": "numpy"}
    return run([sys.executable, *arguments], folder, env, seconds=300).ok()


def test_every_kind_of_dump_state_dict_and_pickle(old, tmp_path, monkeypatch):
    for module in ("kinds.py", "released_cases.py"):
        shutil.copy(old / module, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    kinds = importlib.import_module("kinds")
    assert len(kinds.NAMES) > 30
    for name in kinds.NAMES:
        print(name)
        expected = json.loads((old / f"{name}.json").read_text())
        figures = fm.aggregate(old / name)
        if "subclass" in name:  # AUC's figures have taken the place of a figure for each bucket.
            expected["files"] = {n: v for n, v in expected["files"].items() if "stat_" not in n}
            assert figures["auc"] == pytest.approx((expected["three"]["gini"] + 1) / 2)
            figures = {n: figures[n] for n in expected["files"]}
        assert_same(figures, expected["files"])

        restored, loaded = kinds.shard(name, 3), kinds.shard(name, 3)
        assert fleet.restore(restored, old / name) == 5
        with np.load(old / f"{name}.state") as state:
            loaded.load_state_dict(state)
        first, *others = pickle.loads((old / f"{name}.pickle").read_bytes())
        for metric in (restored, loaded, first.merge(others[0]).merge(others[1])):
            assert_same(metric.compute_local(), expected["three"])
            assert_same(metric.merge(kinds.shard(name, 3)).compute_local(), expected["four"])

        fleet.dump(kinds.shard(name, 3), tmp_path / name, step=5)
        fleet.dump(restored, tmp_path / f"{name}-all")
        for paths in ([old / name, tmp_path / name], [tmp_path / name, old / name]):
            assert_same(fm.aggregate(paths), fm.aggregate(tmp_path / f"{name}-all"))


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--exact", "--group", "user", "--by", "land", "--skip-invalid"],
        ["--task", "regression", "--by", "user"],
    ],
    ids=" ".join,
)
def test_what_eval_wrote(old, tmp_path, flags):
    rng = np.random.default_rng(0)
    for name in ("a.csv", "b.csv"):
        lines = (
            f"{p:.3f},{int(rng.random() < p)},{rng.integers(9)},{rng.choice(['de', 'us'])}\n"
            for p in rng.random(200)
        )
        (tmp_path / name).write_text("score,label,user,land\n" + "".join(lines))
    a, b, command = tmp_path / "a.csv", tmp_path / "b.csv", ["-m", "fleetmetrics", "eval", *flags]
    in_old_release(old, *command, a, "--output", tmp_path / "a.npz")
    expected = json.loads(in_old_release(old, *command, a, b, "--format", "json").out)
    run([sys.executable, *command, b, "--output", "b.npz"], tmp_path).ok()
    figures = fm.aggregate([tmp_path / "a.npz", tmp_path / "b.npz"])
    assert_same(
        {name: figures[name] for name in expected},
        {n: np.nan if v is None else v for n, v in expected.items()},
    )
