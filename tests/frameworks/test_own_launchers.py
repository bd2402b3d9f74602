"""Frameworks that start or join their processes by themselves."""

import importlib.util
import sys

import pytest

from ..launching import isolated, run, write_job

pytestmark = pytest.mark.frameworks


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs JAX")
def test_jaxs_processes_are_not_each_a_world(tmp_path):
    before = "import sys, jax; jax.distributed.initialize('127.0.0.1:7000', 2, int(sys.argv[1]))"
    source = """
        mean = fm.Mean()
        mean.update(rank)
        attempt(lambda: fleet.compute(mean))
        fleet.dump(mean, "stats")
    """
    both = [
        "sh",
        "-c",
        '"$@" 0 & "$@" 1 && wait $!',
        "sh",
        sys.executable,
        write_job(tmp_path, source, before),
    ]
    outcome = run(isolated(both), tmp_path, seconds=120).ok()
    for rank in (0, 1):
        (line,) = outcome.said(rank)
        assert line.startswith("LaunchError") and "jax.distributed" in line and "fleet.dump" in line
    table = run([sys.executable, "-m", "fleetmetrics", "aggregate", "stats", "--format", "csv"], tmp_path)
    assert "mean,0.5" in table.ok().out


@pytest.mark.skipif(not importlib.util.find_spec("lightning"), reason="needs Lightning")
def test_the_script_that_lightning_runs_again_is_not_the_first_worker(tmp_path):
    source = """
        import lightning, torch

        class Model(lightning.LightningModule):
            def validation_step(self, batch):
                say(self.global_rank, fleet.sum(1))

        fleet.init(timeout=60)
        say(fleet.is_first_worker())
        fleet.barrier_worker()
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False
        )
        trainer.validate(Model(), torch.utils.data.DataLoader([0, 1]), verbose=False)
        say(fleet.is_first_worker(), fleet.sum(1))
    """
    outcome = run(isolated([sys.executable, write_job(tmp_path, source)]), tmp_path, seconds=180).ok()
    assert outcome.said(0) == ["True", "0 2", "True 2"]
    assert outcome.said(1) == ["False", "1 2", "False 2"]
