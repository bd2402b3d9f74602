"""MetricsCallback with default Trainers. test_trainers.py runs these on two ranks, in one launch."""

import copy
import csv
import pickle
import signal
import warnings
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.tuner import Tuner
from lightning.pytorch.utilities import CombinedLoader
from sklearn.metrics import roc_auc_score
from torch.distributed.tensor import distribute_tensor
from torch.utils.data import DataLoader, TensorDataset

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics.lightning import MetricsCallback

#: What the callback stored after the first 40 rows. Every later release must resume from it.
STORED = Path(__file__).parents[1] / "fixtures/lightning-1.pt"
PRED = np.random.default_rng(0).random(101)
LABEL = np.random.default_rng(1).random(101) < PRED


def loader(n=101, batch=10, kind=DataLoader, **options):
    return kind(TensorDataset(torch.tensor(PRED[:n]), torch.tensor(LABEL[:n])), batch, **options)


def truth(prefix, rows):
    return {f"{prefix}/auc": roc_auc_score(LABEL[rows], PRED[rows]), f"{prefix}/count": len(PRED[rows])}


def assert_has(figures, expected):
    assert {name: float(figures[name]) for name in expected} == pytest.approx(expected, abs=1e-12)


class Model(lightning.LightningModule):
    def __init__(self, x=None, **options):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.metrics = MetricsCallback(fm.ExactAUC() if x is None else x, **options)

    def configure_callbacks(self):
        return [self.metrics]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def feed(self, pred, label):
        self.metrics.update(pred, label)

    def training_step(self, batch, index):
        self.feed(*batch)
        return self.weight.sum()

    def validation_step(self, batch, index, dataloader_idx=0):
        self.feed(*batch)

    def test_step(self, batch, index, dataloader_idx=0):
        self.metrics.observe(pred=batch[0], label=batch[1])


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    defaults = {"devices": 2, "strategy": "ddp", "enable_checkpointing": "callbacks" in options, **quiet}
    return lightning.Trainer(accelerator="cpu", **{**defaults, **options})


class Kept(Logger):
    name, version = "kept", 0

    def __init__(self):
        self.rows = []

    def log_hyperparams(self, *args, **kwargs):
        pass

    def log_metrics(self, metrics, step):
        self.rows.append(metrics)


def test_each_stage_counts_each_row_once_and_reaches_monitors_and_loggers():
    model, kept = Model(), Kept()
    best = ModelCheckpoint("monitored", monitor="val/auc", mode="max")
    stop = EarlyStopping("train/auc", mode="max", patience=2, min_delta=1e-9)
    fit = trainer(max_epochs=9, callbacks=[best, stop], logger=[CSVLogger("logs", version=0), kept])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sync_dist")
        fit.fit(model, loader(99, shuffle=True), loader())
    assert fit.current_epoch == 3
    assert float(best.best_model_score) == pytest.approx(roc_auc_score(LABEL, PRED), abs=1e-12)
    assert_has(model.metrics.figures, truth("train", slice(99)) | truth("val", slice(101)))
    assert fleet.merged(model.metrics.copies["val"]).compute_local()["count"] == 101
    if fit.is_global_zero:
        written = list(
            csv.DictReader(Path("logs/lightning_logs/version_0/metrics.csv").read_text().splitlines())
        )
        for rows in (written, kept.rows):
            assert [float(row["val/count"]) for row in rows if row.get("val/count")] == [101] * 3
            assert [float(row["train/count"]) for row in rows if row.get("train/count")] == [99] * 3
    assert_has(fit.validate(model, loader(77), ckpt_path="best", verbose=False)[0], truth("val", slice(77)))
    assert_has(fit.test(model, loader(), ckpt_path="best", verbose=False)[0], truth("test", slice(101)))


def test_several_loaders_have_their_own_figures():
    model = Model()
    trainer().validate(model, [loader(), loader(33, 4)], verbose=False)
    assert_has(model.metrics.figures, truth("val/0", slice(101)) | truth("val/1", slice(33)))
    trainer().test(model, {"near": loader(21), "far": loader(50)}, verbose=False)
    assert_has(model.metrics.figures, truth("test/near", slice(21)) | truth("test/far", slice(50)))


@pytest.mark.parametrize(("limit", "rows"), [(3, 60), (0.5, 60), (5, 100), (6, 101), (50, 101)])
def test_limit_val_batches(limit, rows):
    (figures,) = trainer(limit_val_batches=limit).validate(Model(), loader(), verbose=False)
    assert_has(figures, truth("val", slice(rows)))


def test_validating_in_mid_epoch_leaves_the_training_rows_alone():
    model = Model()
    trainer(max_epochs=2, val_check_interval=2).fit(model, loader(), loader(45))
    assert_has(model.metrics.figures, truth("train", slice(101)) | truth("val", slice(45)))


def test_a_scope_with_keys_weights_and_a_column_for_each_task():
    class Tasks(Model):
        def feed(self, pred, label):
            shop = ["north" if each > 0.5 else "south" for each in pred]
            self.metrics.observe({"up": pred, "down": 1 - pred}, label, 2.0, shop=shop)

    model = Tasks(fm.Scope({"up": fm.Sliced(fm.ExactAUC(), by="shop"), "down": fm.ExactAUC()}))
    (figures,) = trainer().validate(model, loader(batch=7), verbose=False)
    assert_has(figures, truth("val/up/north", PRED > 0.5) | {"val/down/auc": roc_auc_score(LABEL, 1 - PRED)})


class Resumable(DataLoader):
    """Goes on from where it was saved, as torchdata's loader does."""

    given = skipped = 0

    def _get_iterator(self):
        skipped, self.skipped = self.skipped, 0
        for self.given, batch in enumerate(super()._get_iterator(), 1):
            if self.given > skipped:
                yield batch

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.skipped = state["given"]


def save_steps(folder, model, rows):
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=2, save_top_k=-1)
    trainer(max_epochs=1, callbacks=[saver]).fit(model, rows, loader(33))


def test_a_resume_in_mid_epoch_counts_each_row_once():
    save_steps("resumable", Model(), loader(kind=Resumable))
    assert "fleetmetrics/0/train" in torch.load("resumable/step=2.ckpt", weights_only=True)
    model = Model()
    trainer(max_epochs=1).fit(model, loader(kind=Resumable), loader(33), ckpt_path="resumable/step=2.ckpt")
    assert_has(model.metrics.figures, truth("train", slice(101)))
    (figures,) = trainer().validate(model, loader(), ckpt_path="resumable/step=2.ckpt", verbose=False)
    assert_has(figures, truth("val", slice(101)))


def test_a_resume_from_what_an_earlier_release_stored(tmp_path):
    save_steps("stored", Model(), loader(kind=Resumable))
    fresh = torch.load("stored/step=2.ckpt", weights_only=True)
    lightnings = {key: value for key, value in fresh.items() if "fleetmetrics" not in key}
    torch.save(lightnings | torch.load(STORED, weights_only=True), tmp_path / "old.ckpt")
    model = Model()
    trainer(max_epochs=1).fit(model, loader(kind=Resumable), loader(33), ckpt_path=tmp_path / "old.ckpt")
    assert_has(model.metrics.figures, truth("train", slice(101)))


@pytest.mark.parametrize("n", [101, 99])
def test_resumes_from_within_a_step_still_find_the_padding(n):
    """Lightning then gives that step's number again, though the loader goes on."""

    class Requeued(Model):
        def on_before_optimizer_step(self, optimizer):
            if self.global_step == first_step:
                self.trainer.save_checkpoint(f"within-{n}-{attempt}.ckpt")

    for attempt, first_step in enumerate([0, 1, None]):  # noqa: B007
        model, path = Requeued(), f"within-{n}-{attempt - 1}.ckpt" if attempt else None
        trainer(max_epochs=1).fit(model, loader(n, kind=Resumable), loader(3), ckpt_path=path)
        assert_has(model.metrics.figures, truth("train", slice(n)))


def test_a_resume_with_another_metric_says_how_to_go_on():
    class Forgetting(Model):
        def on_load_checkpoint(self, checkpoint):
            del checkpoint["fleetmetrics/0/train"]

    save_steps("other", Model(), loader(kind=Resumable))
    arguments = {"val_dataloaders": loader(3), "ckpt_path": "other/step=2.ckpt"}
    with pytest.raises(fm.MismatchError, match=r"del checkpoint\['fleetmetrics/0/train'\]"):
        trainer(max_epochs=1).fit(Model(fm.AUC()), loader(kind=Resumable), **arguments)
    trainer(max_epochs=1).fit(model := Forgetting(fm.AUC()), loader(kind=Resumable), **arguments)
    assert model.metrics.figures["train/count"] == 61


def test_the_tuners_trial_steps_do_not_count():
    model = Model()
    model.lr = 0.1
    fit = trainer(max_epochs=1)
    Tuner(fit).lr_find(model, loader(), loader(45), num_training=4, update_attr=False)
    assert model.metrics.figures == {}
    fit.fit(model, loader(), loader(45))
    assert_has(model.metrics.figures, truth("train", slice(101)) | truth("val", slice(45)))


def test_a_resume_with_a_loader_that_starts_again_counts_what_was_trained_on():
    class Noting(Model):
        def training_step(self, batch, index):
            seen.extend(batch[0].tolist())
            return super().training_step(batch, index)

    seen = []
    save_steps("plain", Noting(), loader())
    seen, model = seen[:20], Noting()
    trainer(max_epochs=1).fit(model, loader(), loader(33), ckpt_path="plain/step=2.ckpt")
    times = fleet.sum([seen.count(each) for each in PRED])  # The epoch ends before it gets to the padding.
    assert_has(model.metrics.figures, truth("train", np.repeat(range(101), times)))
    for step in (2, 6):  # The next epoch starts empty, also after a checkpoint of an epoch's last batch.
        model = Model()
        trainer(max_epochs=2).fit(model, loader(), loader(33), ckpt_path=f"plain/step={step}.ckpt")
        assert_has(model.metrics.figures, truth("train", slice(101)) | truth("val", slice(33)))


def test_a_checkpoint_on_a_signal_or_an_exception_waits_for_no_rank():
    class Interrupted(Model):
        def on_train_batch_end(self, outputs, batch, index):
            if index == 1 and self.global_rank == 0:
                signal.raise_signal(signal.SIGUSR2)
            if index == 2:
                raise OverflowError

    def dump(*_):
        model.metrics.on_save_checkpoint(fit, model, checkpoint)

    # The trainer's own callbacks hear of an exception before the module's do.
    saver = LambdaCallback(on_exception=lambda fit, *_: fit.is_global_zero and dump())
    model, fit, checkpoint = Interrupted(), trainer(max_epochs=1, callbacks=[saver]), {}
    signal.signal(signal.SIGUSR2, dump)
    with pytest.raises(OverflowError):
        fit.fit(model, loader(), loader())
    if fleet.is_first_worker():
        dump()
    assert checkpoint == {}


def test_a_rank_that_feeds_nothing_and_a_stage_that_nobody_feeds():
    class Sparse(Model):
        def training_step(self, batch, index):
            return self.weight.sum()

    model = Sparse(fm.Accuracy())
    trainer(max_epochs=1).fit(model, loader(), loader(1))
    assert model.metrics.figures == {"val/acc": float((PRED[0] >= 0.5) == LABEL[0]), "val/count": 1}


def test_a_trainer_of_one_device_on_one_rank_waits_for_nobody():
    if fleet.is_first_worker():
        (figures,) = trainer(devices=1, strategy="auto").test(Model(), loader(), verbose=False)
        assert_has(figures, truth("test", slice(101)))


def test_shards_that_lightning_leaves_alone():
    shards = loader(sampler=fleet.shard(101))
    (figures,) = trainer(use_distributed_sampler=False).validate(Model(), shards, verbose=False)
    assert_has(figures, truth("val", slice(101)))


def test_a_sampler_of_the_users_own_is_wrapped_and_unpadded():
    (figures,) = trainer().validate(Model(), loader(sampler=list(range(10, 61))), verbose=False)
    assert_has(figures, truth("val", slice(10, 61)))


def test_counts_are_logged_exactly_and_the_module_still_copies():
    class Heavy(Model):
        def feed(self, pred, label):
            self.metrics.update(pred, weight=2**24 + 1)
            assert len(pickle.dumps(copy.deepcopy(self.metrics))) < PRED.nbytes * 3

    (figures,) = trainer().validate(Heavy(fm.Mean(), only="total"), loader(), verbose=False)
    assert figures == {"val/total": 101 * (2**24 + 1)}


class Unregistered(Model):
    def configure_callbacks(self):
        return []


class MeanLoss(Model):
    def feed(self, pred, label):
        self.metrics.update(pred.mean())


class Late(Model):
    def on_validation_epoch_end(self):
        self.metrics.update([0.5], [1])


class Two(Model):
    def configure_callbacks(self):
        self.other = MetricsCallback(fm.ExactAUC())
        return [self.metrics, self.other]

    def feed(self, pred, label):
        self.metrics.update(pred, label)
        self.other.update(pred, label)


class Together(Model):
    def feed(self, first, second):
        self.metrics.update(*first)


@pytest.mark.parametrize(
    ("model", "loaders", "words"),
    [
        (Unregistered, loader, "configure_callbacks"),
        (Model, lambda: loader(sampler=fleet.shard(101)), "fleet.shard.* rows are lost"),
        (lambda: MeanLoss(fm.Mean()), loader, "each row's loss and not their mean.*unpad=False"),
        (Late, loader, "only in training_step"),
        (Two, loader, "both log 'val/auc'"),
        (Together, lambda: CombinedLoader([loader(), loader()], "min_size"), "several loaders.*unpad=False"),
    ],
)
def test_what_would_give_a_wrong_figure_or_none_is_an_error(model, loaders, words):
    with pytest.raises(fm.InputError, match=words):
        trainer().validate(model(), loaders(), verbose=False)


def test_unpad_false_counts_what_it_is_given():
    assert trainer().validate(Model(unpad=False), loader(), verbose=False)[0]["val/count"] == 102


def test_tensor_parallelism():
    class Parallel(Model):
        def configure_model(self):
            mesh = self.device_mesh["tensor_parallel"]
            fleet.init(replicas=mesh)
            self.weight = torch.nn.Parameter(distribute_tensor(torch.zeros(2), mesh))

    def fit(model, saver, **options):
        parallel = trainer(
            max_epochs=1,
            strategy=ModelParallelStrategy(1, 2),
            callbacks=saver,
        )
        parallel.fit(model, loader(kind=Resumable), loader(45), **options)
        assert_has(model.metrics.figures, truth("train", slice(101)) | truth("val", slice(45)))

    try:
        fit(Parallel(), [ModelCheckpoint("parallel", "{step}", every_n_train_steps=4, save_top_k=-1)])
        fit(Parallel(), [], ckpt_path="parallel/step=4.ckpt")
        with pytest.raises(fm.InputError, match=r"2 shares.*only 1, so rows would be lost"):
            trainer().validate(Model(), loader(), verbose=False)
    finally:
        fleet.init(replicas=False)
