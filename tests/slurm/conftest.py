"""These tests cancel and requeue jobs, so they run only on the cluster that .ci/slurm.sh starts."""

import os
import sys
from pathlib import Path

import pytest

from ..launching import Launcher, run

#: The library that each of srun's plugins can join. By default mpi4py loads the mpich wheel.
LIBRARIES = {"pmi2": {}, "pmix": {"MPI4PY_LIBMPI": "libmpi.so.40"}}


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    if "THROWAWAY_SLURM" not in os.environ:
        pytest.skip("needs .ci/slurm.sh")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    yield
    run(["scancel", "--me"])


@pytest.fixture(params=LIBRARIES)
def srun(request, tmp_path, monkeypatch):
    for name, value in LIBRARIES[request.param].items():
        monkeypatch.setenv(name, value)
    return Launcher(f"srun --mpi={request.param}", tmp_path)
