"""Class scores as frameworks give them: half precision on the host, and tensors on a stand-in for a device."""

import tracemalloc

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics._inputs import class_scores

from ..test_classes import every_kind
from ..test_family_kernels import numbers_by_numpy

pytestmark = pytest.mark.frameworks


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def device(torch):
    """A tensor subclass that says it is not on the host, and notes how many elements each wait brings there."""

    class OnDevice(torch.Tensor):
        crossed = []  # noqa: RUF012

        is_cpu = False

        def numpy(self, **options):
            raise TypeError("can't convert a tensor on a device to numpy")

        def cpu(self):
            self.crossed.append(self.numel())
            return self.as_subclass(torch.Tensor)

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            waits = (
                "item",
                "tolist",
                "nonzero",
                "__bool__",
                "__int__",
                "__float__",
                "__index__",
                "__array__",
            )
            assert function.__name__ not in waits
            return super().__torch_function__(function, types, args, kwargs)

    return OnDevice


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_a_device_finds_every_number_with_no_wait(torch, device, dtype, monkeypatch):
    monkeypatch.setattr(class_scores, "_DEVICE_BLOCK", 100)
    rng = np.random.default_rng(0)
    scores, label = rng.integers(-20, 20, (35, 30)) / 8, rng.integers(0, 30, 35)
    expected = numbers_by_numpy(scores, label)
    scores[4, 7] = expected[4] = np.nan
    tensor = torch.tensor(scores.reshape(5, 7, 30), dtype=getattr(torch, dtype)).as_subclass(device)
    for labels in (label, torch.tensor(label).as_subclass(device)):
        found = class_scores.reduce_scores(tensor, labels, class_scores.NUMBERS)
        assert type(found) is device and not device.crossed
        np.testing.assert_allclose(found.as_subclass(torch.Tensor), expected, rtol=2e-6)


def test_a_tensor_with_no_values_is_reduced_too(torch):
    """On the meta device, anything that waits for a value or mixes devices raises."""
    scores = torch.empty(2, 3, 50, dtype=torch.bfloat16, device="meta")
    assert class_scores.reduce_scores(scores, np.zeros(6), class_scores.NUMBERS).shape == (6, 10)


def test_only_a_few_numbers_a_row_leave_the_device(torch, device):
    def scope():
        metrics = fm.Perplexity(ignore_index=-100), fm.Classification(900, ignore_index=-100)
        return fm.Scope(
            {
                "lm": fm.Sliced(metrics[0], by="language"),
                "matrix": metrics[1],
                "top": fm.Accuracy(k=5, ignore_index=-100),
                "calibration": fm.Calibration(from_logits=True, ignore_index=-100),
            }
        )

    torch.manual_seed(0)
    logits, label = torch.randn(4, 9, 900, requires_grad=True).bfloat16()[:, :-1], torch.randint(900, (4, 8))
    label[:2], label[1:, 6:] = logits[:2].argmax(-1), -100
    there, here = scope(), scope()
    there.observe(pred=logits.as_subclass(device), label=label.as_subclass(device), language=[1, 1, 2, 2])
    here.observe(pred=logits.detach().double().numpy(), label=label.numpy(), language=[1, 1, 2, 2])
    assert there.compute_local() == pytest.approx(here.compute_local(), rel=1e-5)
    fused = fm.Accuracy()(logits[0].as_subclass(device), label[0].as_subclass(device))
    assert fused["acc"] == 1 and max(device.crossed) <= 6 * 32


@every_kind
def test_a_devices_bad_rows_are_named(make, torch, device):
    scores = torch.tensor([[0, 1, 2], [1, torch.nan, 0]]).as_subclass(device)
    with pytest.raises(fm.InputError, match="pred holds nan at row 1"):
        make().update(scores, [0, 1])
    with pytest.raises(fm.InputError, match="label holds 7 at row 0"):
        make().update(scores[:1], [7])


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_read_in_place(library, dtype, torch):
    torch.manual_seed(0)
    logits, label = torch.randn(2, 32, 20_000).to(getattr(torch, dtype)), torch.randint(20_000, (2, 32))
    label[0] = logits[0].argmax(-1)
    given = (
        logits
        if library == "torch"
        else pytest.importorskip("jax.numpy").array(logits.float().numpy(), dtype)
    )
    assert (
        np.asarray(given if library == "jax" else given.view(torch.int16)).ctypes.data
        == class_scores.in_place(given).ctypes.data
    )
    scope = fm.Scope({"lm": fm.Perplexity(), "top": fm.Accuracy()})
    tracemalloc.start()
    scope.observe(pred=given, label=label)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figures, loss = (
        scope.compute_local(),
        torch.nn.functional.cross_entropy(logits.double().movedim(-1, 1), label),
    )
    assert (figures["lm/logloss"], figures["top/acc"], figures["lm/acc"]) == (
        pytest.approx(float(loss)),
        0.5,
        0.5,
    )
    assert peak < 10**6
