"""Calls in flight over torch, and the manual's recipes for loggers."""

import importlib.util
import re
import textwrap

import pytest

import fleetmetrics as fm

from ..cases import ROOT
from ..jobs.test_calls_in_flight import LATE, METRIC
from ..launching import write_job
from .test_torch_jobs import JOIN, torchrun

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch"),
]


def test_over_torch_the_first_call_waits_for_nobody_and_calls_outlive_the_group(tmp_path):
    source = f"""
        comm = None
        {LATE}
        for step in range(5, 50):
            fleet.record(metric, "run", step=step)
            dist.all_reduce(own := torch.ones(1))
            assert own.item() == 2
        dist.destroy_process_group()
    """
    outcome = torchrun(2, write_job(tmp_path, source, METRIC + JOIN), cwd=tmp_path).ok()
    assert "fleetmetrics" not in outcome.err
    assert [row["count"] for row in fm.history(tmp_path / "run")] == [2] * 50


def test_over_torch_a_rank_that_crashes_waits_for_no_call_and_ends_the_others(tmp_path):
    source = """
        fleet.init()
        if rank == 1:
            time.sleep(100)
        fleet.record(metric, "run", step=0)
        start_clock()
        1 / 0
    """
    outcome = torchrun(2, write_job(tmp_path, source, METRIC + JOIN), cwd=tmp_path)
    assert outcome.status != 0 and "ZeroDivisionError" in outcome.err and outcome.seconds_since_clock < 30


def recipe(name):
    blocks = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/runs.md").read_text(), re.M | re.S)
    (block,) = (block for block in blocks if name in block)
    assert block.count("\n") == 3
    return block


def log_with(mpirun, start, name, end):
    source = f"""
if rank == 0:
    {start}
scope = fm.Scope({{"loss": fm.Mean()}})
for step in range(3):
    scope["loss"].update([10 * step + rank])
{textwrap.indent(recipe(name), "    ")}
fleet.barrier_worker()
if rank == 0:
    {end}
"""
    mpirun(
        2, source, seconds=120, env={"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    ).ok()


def test_tensorboard(mpirun, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    start = "import torch.utils.tensorboard; writer = torch.utils.tensorboard.SummaryWriter('logs')"
    log_with(mpirun, start, "add_scalar", "writer.close()")
    logged = events.EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("loss/mean")
    assert [(each.step, each.value) for each in logged] == [(0, 0.5), (1, 10.5), (2, 20.5)]


def test_mlflow(mpirun, tmp_path):
    if not importlib.util.find_spec("mlflow"):
        pytest.skip("needs MLflow")
    store = (tmp_path / "mlruns").as_uri()
    start = f"import mlflow; mlflow.set_tracking_uri({store!r}); run_id = mlflow.start_run().info.run_id"
    log_with(mpirun, start, "log_metrics", "mlflow.end_run()")
    (logged,) = (tmp_path / "mlruns").glob("*/*/metrics/loss/mean")
    assert [line.split()[1:3] for line in logged.read_text().splitlines()] == [
        ["0.5", "0"],
        ["10.5", "1"],
        ["20.5", "2"],
    ]
