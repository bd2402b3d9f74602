"""Accelerate's loaders and TrainerMetrics. test_trainers.py runs these on two ranks, in one launch."""

import weakref

import numpy as np
import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from sklearn.metrics import accuracy_score, roc_auc_score
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader, IterableDataset
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics.transformers import TrainerMetrics

LOGITS = np.random.default_rng(0).normal(size=(203, 3)).astype(np.float32)
LABELS = (LOGITS + np.random.default_rng(1).normal(size=(203, 3))).argmax(1)
ROWS = [{"x": torch.tensor(x), "labels": torch.tensor(y)} for x, y in zip(LOGITS, LABELS, strict=True)]


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("dispatch", [False, True])
def test_unpadded_gives_each_row_once(split, dispatch):
    settings = DataLoaderConfiguration(split_batches=split, dispatch_batches=dispatch)
    accelerator = Accelerator(cpu=True, dataloader_config=settings)
    for n in (3, 16, 17, 193, 200, 203):
        loaders = [DataLoader(range(n), 8), DataLoader(range(n), 8, shuffle=True)]
        for loader in loaders + [DataLoader(Stream(range(n)), 8)] * dispatch:
            batches = fleet.unpadded(accelerator.prepare(loader))
            real = np.concatenate([rows.numpy()[is_real] for rows, is_real in batches])
            assert fleet.sum(np.bincount(real, minlength=n)).tolist() == [1] * n


def test_fleet_compute_of_gathered_rows_names_the_cure():
    accelerator, metric = Accelerator(cpu=True), fm.Accuracy()
    for batch in accelerator.prepare(DataLoader(ROWS, 8)):
        metric.update(*accelerator.gather_for_metrics((batch["x"], batch["labels"])))
    with pytest.raises(fm.MismatchError, match="compute_local"):
        fleet.compute(metric)


class Echo(torch.nn.Module):
    """Its logits are its input. It has a second output, as many models do."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.calls_left = -1

    def forward(self, x, labels=None):
        self.calls_left -= 1
        if not self.calls_left:
            raise MemoryError
        return {"loss": self.weight.sum(), "logits": x, "hidden": x * 0}


def trainer(model, metrics, preprocess=True, collator=None, **options):
    arguments = TrainingArguments(
        "trainer", use_cpu=True, report_to=[], disable_tqdm=True, save_strategy="no", **options
    )
    return Trainer(
        model,
        arguments,
        collator,
        train_dataset=ROWS[:40],
        eval_dataset=ROWS,
        compute_metrics=metrics,
        preprocess_logits_for_metrics=getattr(metrics, "preprocess_logits_for_metrics", None)
        if preprocess
        else None,
    )


def assert_right(figures, n=203, prefix="eval"):
    assert figures[f"{prefix}_count"] == n
    assert figures[f"{prefix}_acc"] == pytest.approx(
        accuracy_score(LABELS[:n], LOGITS[:n].argmax(1)), abs=1e-12
    )


@pytest.mark.parametrize("preprocess", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_eval_metrics": True},
        {"eval_do_concat_batches": False},
        {"accelerator_config": {"split_batches": True}},
        {"accelerator_config": {"dispatch_batches": True}, "batch_eval_metrics": True},
    ],
    ids=str,
)
def test_every_evaluation_counts_each_row_once(preprocess, options):
    evaluating = trainer(Echo(), TrainerMetrics(fm.Accuracy()), preprocess, **options)
    assert_right(evaluating.evaluate())
    evaluating.model.calls_left = 4
    with pytest.raises(MemoryError):
        evaluating.evaluate()
    both = evaluating.evaluate({"all": ROWS, "few": ROWS[:3]})
    assert_right(both, prefix="eval_all")
    assert_right(both, 3, "eval_few")
    assert_right(evaluating.predict(ROWS[:77]).metrics, 77, "test")


def test_evaluations_during_training_and_of_a_stream():
    training = trainer(
        Echo(), TrainerMetrics(fm.Accuracy()), eval_strategy="steps", eval_steps=1, max_steps=4
    )
    training.train()
    evaluations = [each for each in training.state.log_history if "eval_acc" in each]
    assert len(evaluations) == 4
    for each in evaluations:
        assert_right(each)
    assert_right(training.evaluate(Stream(ROWS)))
    assert training.predict(ROWS).predictions.tolist() == LOGITS.argmax(1).tolist()


@pytest.mark.parametrize("preprocess", [False, True])
def test_columns_of_the_users_own(preprocess):
    metrics = TrainerMetrics(
        fm.Scope({"two": fm.ExactAUC()}),
        columns=lambda out, labels: {"pred": out[0][:, 2], "label": labels == 2},
    )
    auc = trainer(Echo(), metrics, preprocess).evaluate()["eval_two/auc"]
    assert auc == pytest.approx(roc_auc_score(LABELS == 2, LOGITS[:, 2]), abs=1e-12)


@pytest.mark.parametrize("preprocess", [False, True])
def test_a_stream_whose_padding_nobody_counts_is_refused(preprocess):
    options = {"accelerator_config": {"dispatch_batches": False}}
    with pytest.raises(fm.InputError, match="dispatch_batches=True"):
        trainer(Echo(), TrainerMetrics(fm.Accuracy()), preprocess, **options).evaluate(Stream(ROWS))


def language_model():
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=500, n_positions=16, n_embd=8, n_layer=1, n_head=1, initializer_range=0.5)
    texts = [torch.randint(500, (int(length),)) for length in torch.randint(2, 16, (43,))]
    return GPT2LMHeadModel(config).eval(), [{"input_ids": text} for text in texts]


def padded(rows):
    labels = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], True, -100)
    return {"input_ids": labels.clamp(min=0), "labels": labels}


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_causal_language_model_holds_one_batch_of_logits(in_batches):
    model, rows = language_model()
    with torch.no_grad():  # The model's own loss, of one text at a time.
        losses = [float(model(row["input_ids"][None], labels=row["input_ids"][None]).loss) for row in rows]
    tokens = [len(row["input_ids"]) - 1 for row in rows]
    metrics = TrainerMetrics(fm.Perplexity(ignore_index=-100), causal=True)
    evaluating = trainer(model, metrics, collator=padded, batch_eval_metrics=in_batches)
    batches, held, gathered = [], [], []

    def note(module, inputs, logits):
        batches.append(weakref.ref(logits.untyped_storage()))
        held.append(sum(each() is not None for each in batches))

    def gather(tensor, gather=evaluating.accelerator.gather):
        gathered.append(tensor.ndim)
        return gather(tensor)

    model.lm_head.register_forward_hook(note)
    evaluating.accelerator.gather = gather
    figures = evaluating.evaluate(rows)
    assert figures["eval_count"] == sum(tokens)
    assert figures["eval_logloss"] == pytest.approx(np.average(losses, weights=tokens), rel=1e-6)
    assert (held, max(gathered)) == ([1, 1, 1], 2)


def test_logits_for_each_token_need_the_word_on_shifting():
    model, rows = language_model()
    with pytest.raises(fm.InputError, match="causal=True"):
        trainer(model, TrainerMetrics(fm.Perplexity(ignore_index=-100)), collator=padded).evaluate(rows)


@pytest.mark.parametrize("rows", [ROWS, Stream(ROWS)], ids=["list", "stream"])
@pytest.mark.parametrize("in_batches", [False, True])
def test_tensor_parallelism(rows, in_batches, monkeypatch):
    def evaluate(preprocess, mesh):
        evaluating = trainer(Echo(), TrainerMetrics(fm.Accuracy()), preprocess, batch_eval_metrics=in_batches)
        # Accelerate makes no mesh of CPUs. Given one, its loaders deal rows as they do on GPUs.
        monkeypatch.setattr(evaluating.accelerator, "_prepare_device_mesh", lambda: mesh)
        return evaluating.evaluate(rows)

    if not hasattr(Accelerator, "_prepare_device_mesh"):
        pytest.skip("This release of Accelerate has no tensor parallelism.")
    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    with pytest.raises(fm.InputError, match=r"preprocess_logits_for_metrics.*replicas="):
        evaluate(False, mesh)
    fleet.init(replicas=mesh)
    try:
        assert_right(evaluate(True, mesh))
        with pytest.raises(fm.InputError, match=r"2 shares.*only 1, so rows would be lost"):
            evaluate(True, None)
    finally:
        fleet.init(replicas=False)
