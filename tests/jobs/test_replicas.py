import os

import pytest

from ..cases import ROOT


@pytest.mark.parametrize("metrics", ["some", pytest.param("all", marks=pytest.mark.heavy)])
def test_each_row_counts_once_on_real_ranks(mpirun, metrics):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    outcome = mpirun.python(
        4, ROOT / "tests/jobs/replicas_job.py", metrics, env={"PYTHONPATH": paths}, seconds=180
    )
    assert outcome.ok().out.split()[-1] == "wrong_replicas_are_refused"
