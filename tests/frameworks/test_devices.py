"""What waits for a device, and what crosses from it, on a stand-in."""

import os
import threading
from collections import defaultdict

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._inputs import cuda

from ..cases import Spread, assert_same, every_case
from ..test_background import idle, wait_for_thread  # noqa: F401 (idle is a fixture.)

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch")

from .stand_in import Device, on_device  # noqa: E402

VOCABULARY = 1000
REDUCING = {
    "perplexity": fm.Perplexity,
    "accuracy": fm.Accuracy,
    "top-5": lambda: fm.Accuracy(k=5),
    "precision": lambda: fm.PrecisionRecall(num_classes=VOCABULARY),
    "classification": lambda: fm.Classification(VOCABULARY),
    "calibration": lambda: fm.Calibration(from_logits=True),
    "wrapped": lambda: fm.Windowed(fm.ErrorBars(fm.Perplexity(ignore_index=0), folds=4), 3),
}


@pytest.fixture
def device(monkeypatch, request):
    torch.manual_seed(0)
    monkeypatch.setattr(cuda, "_free", defaultdict(list))
    cuda._mode_exchange.cache_clear()
    request.addfinalizer(cuda._mode_exchange.cache_clear)
    yield Device(monkeypatch)
    if "idle" not in request.fixturenames:
        wait_for_thread()


def tokens(seed=0, dtype=torch.float32, shape=(4, 16)):
    """Each label is among the best guesses."""
    scores = torch.randn(*shape, VOCABULARY, generator=torch.Generator().manual_seed(seed)).to(dtype)
    return scores, scores.float().topk(8).indices[..., seed % 8].where(scores[..., 0] > 0, scores.argmax(-1))


@every_case
def test_an_update_makes_one_copy_and_no_wait_and_the_job_may_overwrite_at_once(case, device):
    direct, behind = case.make(), fm.Background(case.make())
    with device.stalled():
        for seed in range(3):
            rows = case.rows(seed, 40)
            direct.update(**rows)
            given = {name: each if each.dtype.kind == "U" else on_device(each) for name, each in rows.items()}
            behind.update(**given)
            for each in given.values():
                each[...] = 0
        assert (device.own_waits, len(device.copies)) == (0, 3)
    assert_same(behind.compute_local(), direct.compute_local(), rel=1e-6)


def test_a_column_crosses_once_however_many_tasks_take_it(device):
    tasks = {name: fm.Scope({"ctr": fm.CTR(), "slices": fm.Sliced(fm.CTR())}) for name in "ab"}
    behind = fm.Background(fm.Scope(tasks))
    label, pred = on_device(torch.arange(50) % 3 == 0), {name: on_device(torch.rand(50)) for name in "ab"}
    behind.observe(pred, {"a": label, "b": label}, by=on_device(torch.arange(50) % 2))
    assert (device.own_waits, device.copies) == (0, [50 * (4 + 4 + 1 + 8)])
    assert behind.compute_local()["b/slices/1/count"] == 25


def test_pinned_buffers_are_reused_and_a_full_backlog_waits_for_the_thread(device):
    behind = fm.Background(fm.Mean(), max_pending=4)
    steps = threading.Thread(
        target=lambda: [behind.update(on_device([float(n)] * (9 + n))) for n in range(60)]
    )
    with device.stalled():
        steps.start()
        steps.join(0.3)
        assert steps.is_alive() and len(device.copies) <= 4
        fm.Windowed(fm.Mean(), 2).update(1.0)  # The thread holds no lock while it waits.
    steps.join()
    assert behind.compute_local()["mean"] == pytest.approx(np.average(range(60), weights=range(9, 69)))
    assert len(device.pinned) <= 4 and steps.name not in device.waits


@pytest.mark.parametrize("shape", [(4, 16), (64,)])
@pytest.mark.parametrize("in_background", [False, True])
@pytest.mark.parametrize("make", REDUCING.values(), ids=REDUCING.keys())
def test_class_scores_never_cross(make, in_background, shape, device, kernel):
    (scores, label), on_host = tokens(1, torch.bfloat16, shape), make()
    on_host.update(scores, label)
    metric = fm.Background(make()) if in_background else make()
    metric.update(on_device(scores).requires_grad_(), on_device(label))
    assert sum(device.copies) <= 64 * (6 * 4 + 8)
    assert (device.own_waits, len(device.copies)) == ((0, 1) if in_background else (2, 2))
    assert metric.compute_local() == pytest.approx(on_host.compute_local(), rel=1e-4, nan_ok=True)


@pytest.mark.parametrize("labels_on_device", [False, True])
def test_a_scope_reduces_its_scores_once_and_agrees_with_torch(labels_on_device, device):
    behind = fm.Background(fm.Scope({name: make() for name, make in REDUCING.items()}))
    scores, label = tokens(3)
    loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), label.flatten()).item()
    given = on_device(scores), on_device(label) if labels_on_device else label.clone()
    behind.observe(*given)
    given[0].zero_(), given[1].zero_()
    assert (device.own_waits, device.copies) == (0, [64 * (7 * 4 + 8 * labels_on_device)])
    figures = behind.compute_local()
    assert figures["perplexity/logloss"] == pytest.approx(loss, rel=1e-5)
    assert figures["accuracy/acc"] == (scores.argmax(-1) == label).double().mean()


def test_scores_cross_whole_for_a_metric_that_needs_them_all(device):
    def make():
        return fm.Scope({"acc": fm.Accuracy(), "auc": fm.MulticlassAUC(5, from_logits=True)})

    direct, behind, scores, label = make(), fm.Background(make()), torch.randn(30, 5), torch.arange(30) % 5
    direct.observe(scores, label), behind.observe(on_device(scores), on_device(label))
    assert (device.own_waits, device.copies) == (0, [30 * (5 * 4 + 8)])
    assert_same(behind.compute_local(), direct.compute_local())


def test_scores_of_a_wrong_shape_do_not_cross_and_give_the_usual_error(device):
    behind, (scores, label) = fm.Background(fm.Perplexity()), tokens()
    behind.update(on_device(scores.movedim(-1, 1)), on_device(label))
    with pytest.raises(fm.InputError, match=r"batch 0.*pass class_axis=1"):
        behind.compute_local()
    assert device.copies == [64 * 8]


ODD = {
    "a scalar": lambda: torch.tensor(2.5),
    "no rows": lambda: torch.empty(0),
    "one of a column": lambda: torch.rand(1, 3)[:, 1],
    "a column": lambda: torch.rand(7, 3, dtype=torch.float64)[:, 1],
    "expanded": lambda: torch.rand(1).expand(5),
    "bfloat16": lambda: torch.rand(7).bfloat16(),
    "negated": lambda: torch.rand(7, dtype=torch.complex64).conj().imag,
    "a list": lambda: [torch.tensor(1.5), torch.tensor(2)],
}


@pytest.mark.parametrize("make", ODD.values(), ids=ODD.keys())
def test_any_layout_after_an_odd_number_of_bytes(make, device):
    from .stand_in import OnDevice

    value, direct, behind = make(), fm.Mean(), fm.Background(fm.Mean())
    placed = list(map(on_device, value)) if isinstance(value, list) else value.as_subclass(OnDevice)
    direct.update(value), behind.update(weight=on_device(True), value=placed)
    assert device.own_waits == 0
    assert_same(behind.compute_local(), direct.compute_local())


def test_a_buffer_from_inference_mode_serves_outside_it(device):
    behind = fm.Background(fm.Mean())
    with torch.inference_mode():
        behind.update(on_device([1.0]))
    behind.compute_local()
    behind.update(on_device([3.0]))
    assert (behind.compute_local()["mean"], len(device.pinned)) == (2, 1)


def test_a_users_update_gets_host_tensors_that_it_may_keep(device):
    kept = []

    class Keeping(Spread):
        def update(self, value):
            kept.append(value)

    behind = fm.Background(Keeping(), max_pending=1)
    for step in range(3):
        behind.update(on_device(torch.full((2,), step, dtype=torch.bfloat16)))
    behind.reset()
    assert [(type(each), each.dtype, each[0]) for each in kept] == [
        (torch.Tensor, torch.bfloat16, step) for step in range(3)
    ]


def test_the_thread_makes_no_context_on_gpu_0_and_breaks_no_capture(device):
    behind = fm.Background(fm.Mean())
    with device.stalled():
        behind.update(on_device([1.0, 2.0]))
        device.is_capturing = True
    wait_for_thread()
    assert (device.contexts, device.broke_a_capture, device.own_waits) == ({1}, False, 0)
    assert behind.compute_local()["mean"] == 1.5


def test_a_failed_device_and_a_graph_capture_are_errors(device):
    behind = fm.Background(fm.Mean())
    device.is_capturing = True
    behind.update(on_device([1.0]))
    with pytest.raises(fm.InputError, match=r"batch 0.*CUDA graph"):
        behind.compute_local()
    device.is_capturing, device.failure = False, RuntimeError("device-side assert triggered")
    behind.update(on_device([1.0]))
    with pytest.raises(fm.InputError, match=r"batch 1.*device-side assert"):
        fleet.compute(behind)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_every_batch_and_never_calls_the_device(device, idle):  # noqa: F811
    behind = fm.Background(fm.Mean())
    behind.update(on_device([1.0, 2.0]))
    if not (child := os.fork()):
        try:
            device.failure = RuntimeError("Cannot re-initialize CUDA in forked subprocess")
            os._exit(behind.compute_local()["count"])
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@pytest.mark.parametrize("library", ["torch", "pandas", "polars", "paddle", "jax.numpy"])
def test_a_host_column_over_the_jobs_array_is_copied(library, idle):  # noqa: F811
    module, behind, values = pytest.importorskip(library), fm.Background(fm.Mean()), np.ones(4, np.float32)
    column = module.Series(values) if hasattr(module, "Series") else module.from_dlpack(values)
    behind.update(column)
    values[:] = 5
    assert behind.compute_local()["mean"] == 1
