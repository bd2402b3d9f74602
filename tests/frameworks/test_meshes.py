import os

import pytest

from ..cases import ROOT
from .test_torch_jobs import torchrun

pytestmark = pytest.mark.frameworks


def test_each_row_counts_once_on_every_mesh(tmp_path):
    pytest.importorskip("torch")
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    job = ROOT / "tests/frameworks/meshes_job.py"
    outcome = torchrun(4, job, cwd=tmp_path, env={"PYTHONPATH": paths}, seconds=300)
    assert outcome.ok().out.split()[-1] == "bad_batches_are_refused"
