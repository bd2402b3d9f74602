import os
import shutil
import sys

import pytest

from ..cases import ROOT
from ..launching import run

CHECK = """
import os, numpy as np, fleetmetrics as fm
from fleetmetrics import _kernels
assert fm.__file__.startswith(os.getcwd()) and _kernels.tuned
scores = np.full(1000, 0.5)
scores[777] = np.nan
for dtype in (np.float32, np.float64):
    try:
        fm.CTR().update(scores.astype(dtype), np.ones(1000, int))
    except fm.InputError as error:
        print("777" in str(error))
print(np.float64(5e-324) * 2 > 0)  # False once the processor has been told to flush tiny numbers.
"""


@pytest.mark.heavy
def test_a_build_that_asks_for_fast_math_still_sees_nan(tmp_path):
    source, built = tmp_path / "source", tmp_path / "built"
    shutil.copytree(ROOT / "fleetmetrics", source / "fleetmetrics", ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", built, source]
    run(install, env={"CFLAGS": "-Ofast -ffast-math"}, seconds=400).ok()
    outcome = run([sys.executable, "-c", CHECK], built, {"PYTHONPATH": os.fspath(built)})
    assert outcome.ok().out.split() == ["True"] * 3
