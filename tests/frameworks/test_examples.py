"""The examples for Lightning, Accelerate, Trainer, joblib, Dask and Spark, on rows that do not divide evenly."""

import io
import re
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, assert_same, assert_same_state, every_case
from ..launching import isolated, run
from .test_torch_jobs import torchrun

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch")
SCRIPTS = ROOT / "scripts"
PIXELS, DIGITS = load_digits(return_X_y=True)


def accuracy_of(weights):
    """Over the 517 test rows, in one process and without fleetmetrics."""
    first, first_bias, second, second_bias = weights.values()
    logits = (torch.tensor(PIXELS[-517:]).float() / 16 @ first.T + first_bias).relu() @ second.T + second_bias
    return float((logits.argmax(1).numpy() == DIGITS[-517:]).mean())


def printed(outcome):
    lines = re.findall(r"^acc .*", outcome.ok().out, re.M)
    return [{name: float(value) for name, value in re.findall(r"(\w+) ([\d.]+)", line)} for line in lines]


def test_lightning(tmp_path):
    pytest.importorskip("lightning")
    outcome = run(isolated([sys.executable, SCRIPTS / "train_lightning.py"]), tmp_path, seconds=240)
    epochs = printed(outcome)
    assert [(each["rows"], each["trained"]) for each in epochs] == [(517, 1279)] * 3
    assert "sync_dist" not in outcome.err
    assert "RuntimeWarning" not in outcome.err
    best = torch.load(tmp_path / "checkpoints/best.ckpt", weights_only=True)
    assert accuracy_of(best["state_dict"]) == pytest.approx(max(each["acc"] for each in epochs), abs=1e-6)
    (monitor,) = best["callbacks"].values()
    assert float(monitor["best_model_score"]) == pytest.approx(accuracy_of(best["state_dict"]))


def test_accelerate(tmp_path):
    pytest.importorskip("accelerate")
    outcome = torchrun(2, SCRIPTS / "train_accelerate.py", cwd=tmp_path, env={"ACCELERATE_USE_CPU": "true"})
    truth = accuracy_of(torch.load(tmp_path / "digits.pt"))
    assert printed(outcome) == [pytest.approx({"acc": truth, "rows": 517}, abs=1e-6)]


def test_trainer(tmp_path):
    pytest.importorskip("transformers")
    script = SCRIPTS / "train_transformers.py"
    outcome = torchrun(2, script, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"}, seconds=240)
    truth = accuracy_of(torch.load(tmp_path / "digits.pt"))
    assert printed(outcome) == [pytest.approx({"acc": truth, "rows": 517}, abs=1e-6)]


@pytest.mark.parametrize(
    ("workers", "package"), [("joblib", "joblib"), ("dask", "dask"), ("spark", "pyspark")]
)
def test_workers_return_metrics_that_add_up(workers, package, tmp_path):
    pytest.importorskip(package)
    model = GaussianNB(var_smoothing=0.1).fit(PIXELS[:1280], DIGITS[:1280])
    auc = roc_auc_score(DIGITS[1280:] == 8, model.predict_proba(PIXELS[1280:])[:, 8])
    truth = {"acc": model.score(PIXELS[1280:], DIGITS[1280:]), "auc": auc, "rows": 517}
    outcome = run(isolated([sys.executable, SCRIPTS / "score_on_workers.py", workers]), tmp_path, seconds=240)
    assert printed(outcome) == [pytest.approx(truth, abs=1e-6)]


@pytest.mark.parametrize("size", [1, 2, 3, 5])
@pytest.mark.parametrize("n", [1, 2, 7, 12, 23, 60])
def test_the_mask_leaves_each_row_once(monkeypatch, n, size):
    shard = pytest.importorskip("accelerate.data_loader").BatchSamplerShard
    data = torch.utils.data
    by_rows, by_batches, by_parts = [], [], []
    for rank in range(size):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(size))
        by_rows.extend(np.array(list(data.DistributedSampler(range(n), size, rank)))[fleet.shard_mask(n)])
        for found, batch, split in ((by_batches, 4, False), (by_parts, 4 * size, True)):
            batches = shard(data.BatchSampler(range(n), batch, False), size, rank, split_batches=split)
            found.extend(np.concatenate(list(batches))[fleet.shard_mask(n, chunk=4)])
    assert sorted(by_rows) == sorted(by_batches) == sorted(by_parts) == list(range(n))


@every_case
def test_plain_torch_load_reads_a_state_of_tensors(case):
    for metric in (case.make(), case.fed(case.rows(0, 40))):
        file, loaded = io.BytesIO(), case.make()
        torch.save({"metric": fm.Scope({"m": metric}).state_dict(tensors=True)}, file)
        file.seek(0)
        fm.Scope({"m": loaded}).load_state_dict(torch.load(file, weights_only=True)["metric"])
        assert_same_state(loaded.state_dict(), metric.state_dict())
        assert_same(loaded.compute_local(), metric.compute_local())
        assert {type(each) for each in metric.state_dict().values()} == {np.ndarray}
