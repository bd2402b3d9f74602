"""What release 0.1's `eval` writes adds up with what today's does. It needs git's history."""

import json
import subprocess
import sys

import numpy as np
import pytest

import fleetmetrics as fm

from ..cases import ROOT, assert_same
from ..launching import run

pytestmark = pytest.mark.heavy
RELEASE = "80588c9"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    # Without this, an editable install would lend the old package today's C kernel.
    (folder / "fleetmetrics/_kernels/native.py").write_text("raise ImportError")
    return folder


def in_old_release(folder, *arguments):
    env = {"PYTHONPATH": str(folder), "FLEETMETRICS_KERNEL": "numpy"}
    return run([sys.executable, *arguments], folder, env, seconds=300).ok()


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
